//! Compiles regular expressions, and searches a log with them.

use regex::Regex;

const PATTERNS: [&str; 7] = [
    r"[\w.]+@\w+\.(?:com|org)",
    r"(?:\d{1,3}\.){3}\d{1,3}",
    r"(?i)error|warning|fatal",
    r"\b[a-f]\w*[x-z]\b",
    r"(?m)^(\d+):(\d+) (\w+) (\S+)",
    r"[aeiou][a-z]{6}[aeiou] ",
    r"(\w+) (q\w+)",
];

fn main() -> Result<(), regex::Error> {
    let (mut random, mut log) = (inputs::random(), String::new());
    while log.len() < 1 << 19 {
        let level = ["info", "debug", "Warning", "ERROR"][random.usize(..4)];
        let [a, b, c, d] = random.u32(..).to_le_bytes();
        let [user, host, message] = [1, 1, 8].map(|count| inputs::words(count, &mut random));
        log += &format!("{}:{} {level} {a}.{b}.{c}.{d} {user}@{host}.org {message}\n", a % 24, b % 60);
    }
    for pattern in PATTERNS {
        let (regex, mut length) = (Regex::new(pattern)?, 0);
        for _ in 0..12 {
            length += regex.captures_iter(&log).map(|groups| groups[groups.len() - 1].len()).sum::<usize>();
        }
        println!("{pattern} matched {length} bytes");
    }
    Ok(())
}
