//! Encodes a picture as JPEG, and decodes it.

use jpeg_encoder::{ColorType, Encoder};
use zune_jpeg::JpegDecoder;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut pixels = inputs::picture(1024, 768);
    for (quality, is_progressive) in [(95, false), (85, true), (75, false), (60, false)] {
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, quality);
        encoder.set_progressive(is_progressive);
        encoder.encode(&pixels, 1024, 768, ColorType::Rgb)?;
        pixels = JpegDecoder::new(&file).decode()?;
        inputs::report("file", &file);
    }
    inputs::report("pixels", &pixels);
    Ok(())
}
