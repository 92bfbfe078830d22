//! Encodes a picture as PNG with each filter, and decodes it.

use png::{ColorType, Compression, Decoder, Encoder, FilterType};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let pixels = inputs::picture(1024, 768);
    let mut decoded = vec![0; pixels.len()];
    for filter in [FilterType::Sub, FilterType::Up, FilterType::Avg, FilterType::Paeth] {
        let mut file = Vec::new();
        let mut encoder = Encoder::new(&mut file, 1024, 768);
        encoder.set_color(ColorType::Rgb);
        encoder.set_compression(Compression::Fast);
        encoder.set_filter(filter);
        encoder.write_header()?.write_image_data(&pixels)?;
        for _ in 0..3 {
            Decoder::new(file.as_slice()).read_info()?.next_frame(&mut decoded)?;
        }
        assert!(decoded == pixels, "the picture changed");
        inputs::report("file", &file);
    }
    Ok(())
}
