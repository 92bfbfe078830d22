//! Shuffles of a D or Q register by a lane insertion or a table lookup.

use cranelift_codegen::ir::Type;
use eyot_ir::working::int_type;
use eyot_machine::mask::{ANY, Mask, SECOND};
use eyot_risc::shuffle::bytes;

use crate::operands::full;

/// One lane, from either source, that replaces a lane of the first. `to` and `from` are byte offsets.
#[derive(Clone, Copy, Debug)]
pub enum Insertion {
    Of { lane: Type, to: u32, from: u32, is_second: bool },
}

pub fn insertion(mask: Mask, ty: Type) -> Option<Insertion> {
    let width = full(ty);
    let (byte, source) = bytes(mask, width).find(|(byte, source)| byte != source)?;
    [8, 4, 2, 1].into_iter().filter(|&size| size < width).find_map(|size| {
        let (to, from) = (byte / size * size, source / size * size);
        let wanted = |byte: u32| if byte / size == to / size { from + byte % size } else { byte };
        let lane = int_type(8 * size);
        let found = Insertion::Of { lane, to, from: from % width, is_second: from >= width };
        bytes(mask, width).all(|(byte, source)| source == wanted(byte)).then_some(found)
    })
}

/// The table-lookup indices for the first source's bytes. The other indices are out of range. With `is_joined`, the
/// table is both sources' D registers.
pub fn indices(mask: Mask, is_joined: bool) -> [u8; 32] {
    mask.0.map(|source| match source {
        0..SECOND => source,
        _ if is_joined && source != ANY => source - SECOND + 8,
        _ => ANY,
    })
}
