//! Renders Markdown as HTML.

use pulldown_cmark::{Options, Parser, html};

fn main() {
    let (mut random, mut text) = (inputs::random(), String::new());
    while text.len() < 1 << 19 {
        let [a, b, c] = [9, 2, 14].map(|count| inputs::words(count, &mut random));
        text += &match random.u32(..8) {
            0 => format!("## {b}\n\n"),
            1 => format!("- {a}\n  - *{b}*\n- [x] {c}\n\n"),
            2 => format!("```rust\n{a}\nif a < b && c {{ {b} }}\n```\n\n"),
            3 => format!("| {b} | n |\n| --- | --: |\n| {a} | 1 |\n| `{b}` | 2 |\n\n"),
            4 => format!("> {a} &amp; \"{b}\"\n> {c}\n\n"),
            5 => format!("{a} [{b}](/pages/{} \"{b}\") {c}.\n\n", inputs::word(&mut random)),
            _ => format!("{c}, **{b}** {a}.\n{c} _{b}_ and `{b}`.\n\n"),
        };
    }
    let mut page = String::new();
    for _ in 0..40 {
        page.clear();
        html::push_html(&mut page, Parser::new_ext(&text, Options::all()));
    }
    inputs::report("page", page.as_bytes());
}
