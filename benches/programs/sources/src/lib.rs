//! The inputs that the Rust programs make for themselves, and the checksum that they print.

use fastrand::Rng;

pub fn random() -> Rng {
    Rng::with_seed(1)
}

pub fn bytes(size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    random().fill(&mut bytes);
    bytes
}

/// A made-up word. A few are common and most are rare.
pub fn word(random: &mut Rng) -> String {
    let choices = 2 << random.u32(..14);
    let mut letters = Rng::with_seed(random.u64(..choices));
    (0..letters.u32(2..10)).map(|_| letters.lowercase()).collect()
}

pub fn words(count: usize, random: &mut Rng) -> String {
    (0..count).map(|_| word(random)).collect::<Vec<_>>().join(" ")
}

/// RGB pixels with gradients, edges and a little noise.
pub fn picture(width: usize, height: usize) -> Vec<u8> {
    let (mut random, mut pixels) = (random(), Vec::new());
    for (x, y) in (0..height).flat_map(|y| (0..width).map(move |x| (x, y))) {
        let (ring, tile) = ((x * x + y * y) >> 11, (x / 40 + y / 56) % 3 * 70);
        pixels.extend([ring, tile + x / 8, (x + 2 * y) / 6].map(|level| (level + random.usize(..6)) as u8));
    }
    pixels
}

pub fn report(name: &str, bytes: &[u8]) {
    let hash = bytes.iter().fold(0u32, |hash, &byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    println!("{name}: {} bytes, with hash {hash:08x}", bytes.len());
}

/// Hashes a buffer again and again, each time with the last digest at its start.
pub fn chain_hashes<Digest: AsRef<[u8]>>(rounds: usize, hash: impl Fn(&[u8]) -> Digest) {
    let mut message = bytes(1 << 16);
    for _ in 0..rounds {
        let digest = hash(&message);
        message[..digest.as_ref().len()].copy_from_slice(digest.as_ref());
    }
    report("message", &message);
}
