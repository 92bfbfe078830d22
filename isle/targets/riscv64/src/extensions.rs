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

/// The flags that guarantee a vector length, and the bytes of it that are used. V alone guarantees 16.
const LENGTHS: [(&str, u32); 9] = [
    ("has_zvl256b", 32),
    ("has_zvl512b", 64),
    ("has_zvl1024b", MOST_BYTES),
    ("has_zvl2048b", MOST_BYTES),
    ("has_zvl4096b", MOST_BYTES),
    ("has_zvl8192b", MOST_BYTES),
    ("has_zvl16384b", MOST_BYTES),
    ("has_zvl32768b", MOST_BYTES),
    ("has_zvl65536b", MOST_BYTES),
];

/// The widest register that the machine kit allocates.
const MOST_BYTES: u32 = 128;

#[derive(Clone, Copy, Default)]
pub struct Extensions {
    members: u16,
    /// The guaranteed length of a vector register.
    pub register_bytes: u32,
}

impl Extensions {
    pub fn new(settings: &Settings) -> Self {
        Self::among(settings.features)
    }

    pub fn among(features: &[&str]) -> Self {
        let members = FLAGS.iter().rev().fold(0, |all, flag| all << 1 | u16::from(features.contains(flag)));
        let lengths = LENGTHS.iter().filter(|(flag, _)| features.contains(flag));
        Self { members, register_bytes: lengths.map(|length| length.1).max().unwrap_or(16) }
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
