//! Seals and opens messages with ChaCha20-Poly1305.

use chacha20poly1305::{AeadInPlace, ChaCha20Poly1305, KeyInit, Nonce};

fn main() -> Result<(), chacha20poly1305::Error> {
    let cipher = ChaCha20Poly1305::new(inputs::bytes(32).as_slice().into());
    let (mut message, mut nonce) = (inputs::bytes(1 << 16), Nonce::default());
    for _ in 0..350 {
        let tag = cipher.encrypt_in_place_detached(&nonce, b"", &mut message)?;
        cipher.decrypt_in_place_detached(&nonce, b"", &mut message, &tag)?;
        nonce.copy_from_slice(&tag[..12]);
    }
    inputs::report("nonce", &nonce);
    Ok(())
}
