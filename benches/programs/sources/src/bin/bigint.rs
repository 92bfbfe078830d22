//! Modular powers, long products, division and decimal digits.

use num_bigint::BigUint;

fn main() {
    let modulus = BigUint::from_bytes_le(&inputs::bytes(256)) | BigUint::from(1u8);
    let mut power = BigUint::from(3u8);
    for _ in 0..4 {
        power = (power + 1u8).modpow(&(&modulus >> 1), &modulus);
    }
    inputs::report("power", &power.to_bytes_le());
    let product = power.pow(150) / modulus.pow(70);
    inputs::report("digits", product.to_string().as_bytes());
    inputs::report("root", &product.sqrt().to_bytes_le());
}
