//! SHA3-256, whose time goes into the Keccak permutation.

use sha3::{Digest, Sha3_256};

fn main() {
    inputs::chain_hashes(700, |message| Sha3_256::digest(message));
}
