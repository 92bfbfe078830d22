//! The extensions that a target has beyond RV64G.

use eyot_machine::backend::Settings;

#[derive(Clone, Copy, Debug)]
pub enum Extension {
    Zba,
    Zbb,
    Zbs,
    Zicond,
    Zfa,
    Zfhmin,
    Zfh,
    V,
    Zvfh,
    Zca,
    Zcb,
    Zcd,
}

/// The flag of each extension, in the same order.
const FLAGS: [&str; 12] = [
    "has_zba",
    "has_zbb",
    "has_zbs",
    "has_zicond",
    "has_zfa",
    "has_zfhmin",
    "has_zfh",
    "has_v",
    "has_zvfh",
    "has_zca",
    "has_zcb",
    "has_zcd",
];

/// The widest register that the machine kit allocates.
const MOST_BYTES: u32 = 128;

#[derive(Clone, Copy, Default)]
pub struct Extensions {
    members: u16,
    /// The guaranteed length of a vector register, as far as it is used.
    pub register_bytes: u32,
}

impl Extensions {
    pub fn new(settings: &Settings) -> Self {
        Self::among(settings.features)
    }

    pub fn among(features: &[&str]) -> Self {
        let members = FLAGS.iter().rev().fold(0, |all, flag| all << 1 | u16::from(features.contains(flag)));
        Self { members, register_bytes: MOST_BYTES.min(16 * crate::vector_scale(features)) }
    }

    #[inline]
    pub fn has(self, extension: Extension) -> bool {
        self.members >> extension as u16 & 1 != 0
    }

    /// The size of the widest vector that is not split: a group of two registers.
    pub fn vector_bytes(self) -> u32 {
        if self.has(Extension::V) { MOST_BYTES.min(2 * self.register_bytes) } else { 0 }
    }
}
