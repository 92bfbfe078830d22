//! SHA-256.

use sha2::{Digest, Sha256};

fn main() {
    inputs::chain_hashes(600, |message| Sha256::digest(message));
}
