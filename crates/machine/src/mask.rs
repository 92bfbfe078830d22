//! Shuffles as masks of bytes, which a target matches its instructions against.

use cranelift_codegen::ir::Type;

/// A byte whose value does not matter.
pub const ANY: u8 = 0xff;
/// The index of the first byte of the second source.
pub const SECOND: u8 = 32;

/// For each byte of a result, the byte of two 32-byte sources that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask(pub [u8; 32]);

impl Mask {
    /// The mask of a `shuffle` with these lane indices. An index past both sources gives an unspecified lane.
    pub fn of_lanes(ty: Type, lanes: &[u8], same_sources: bool) -> Self {
        let (size, count) = (ty.lane_type().bytes() as usize, ty.lane_count() as usize);
        Self(std::array::from_fn(|byte| match lanes.get(byte / size).map(|&lane| usize::from(lane)) {
            Some(lane) if byte / size < count && lane < 2 * count => {
                (lane % count * size + byte % size) as u8
                    + if lane < count || same_sources { 0 } else { SECOND }
            }
            _ => ANY,
        }))
    }

    /// The mask that rotates each lane left by `bytes`, which are fewer than a lane has.
    pub fn rotating_lanes(ty: Type, bytes: u32) -> Self {
        let size = ty.lane_type().bytes();
        Self(std::array::from_fn(|byte| match byte as u32 {
            byte if byte < ty.bytes() => (byte / size * size + (byte + size - bytes) % size) as u8,
            _ => ANY,
        }))
    }

    /// The index and the source of each byte that is not `ANY`.
    pub fn bytes(self) -> impl Iterator<Item = (u8, u8)> + Clone {
        (0..).zip(self.0).filter(|&(_, source)| source != ANY)
    }

    pub fn map(self, change: impl Fn(u8, u8) -> Option<u8>) -> Self {
        let mut mask = [ANY; 32];
        self.bytes().for_each(|(byte, source)| mask[usize::from(byte)] = change(byte, source).unwrap_or(ANY));
        Self(mask)
    }

    pub fn is_empty(self) -> bool {
        self.bytes().next().is_none()
    }

    /// The same shuffle of the sources in the other order.
    pub fn swapped(self) -> Self {
        self.map(|_, source| Some(source ^ SECOND))
    }

    /// The bytes from the first source.
    pub fn first(self) -> Self {
        self.map(|_, source| (source < SECOND).then_some(source))
    }
}
