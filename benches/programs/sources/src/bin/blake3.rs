//! BLAKE3's portable code, which works on 32-bit words.

fn main() {
    inputs::chain_hashes(1500, |message| *blake3::hash(message).as_bytes());
}
