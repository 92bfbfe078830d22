//! BLAKE2b, which works on 64-bit words.

use blake2::{Blake2b512, Digest};

fn main() {
    inputs::chain_hashes(1500, |message| Blake2b512::digest(message));
}
