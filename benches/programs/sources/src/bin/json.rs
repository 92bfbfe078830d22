//! Parses and prints JSON.

use serde_json::{Value, json};

fn main() -> serde_json::Result<()> {
    let mut random = inputs::random();
    let record = |id| {
        json!({
            "id": id,
            "title": inputs::words(6, &mut random) + "\n\"é\"",
            "place": { "latitude": 90.0 * random.f64(), "longitude": 180.0 * random.f64() },
            "counts": (0..random.u32(..12)).map(|_| random.i32(-999..99999)).collect::<Vec<_>>(),
            "done": random.bool(),
            "parent": null,
        })
    };
    let mut text = serde_json::to_string_pretty(&(0..2000).map(record).collect::<Value>())?;
    for round in 0..16 {
        let value: Value = serde_json::from_str(&text)?;
        text = if round % 2 == 0 {
            serde_json::to_string(&value)?
        } else {
            serde_json::to_string_pretty(&value)?
        };
    }
    inputs::report("text", text.as_bytes());
    Ok(())
}
