//! The tutorial's code is `examples/tutorial.rs`, and its commands print what the page shows.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

#[expect(dead_code, reason = "its `main` writes to the working directory")]
#[path = "../../../examples/tutorial.rs"]
mod program;

use std::fs;

use crate::Folder;
use crate::machine::ARMV7;

const PAGE: &str = include_str!("../../../docs/tutorial.md");
const EXAMPLE: &str = include_str!("../../../examples/tutorial.rs");

fn blocks(language: &str) -> Vec<&'static str> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

#[test]
fn the_page_has_the_example() {
    assert_eq!(blocks("rust").join("\n"), EXAMPLE[EXAMPLE.find("use ").unwrap()..]);
}

#[test]
fn the_commands_print_what_the_page_shows() {
    if !ARMV7.is_available() {
        return;
    }
    let folder = Folder::with(&[("main.c", blocks("c")[0])]);
    fs::write(folder.path("half_squares.o"), program::arm_object().unwrap()).unwrap();
    let mut transcript = String::new();
    for command in blocks("console").concat().lines().filter_map(|line| line.strip_prefix("$ ")) {
        let words: Vec<_> = command.split(' ').collect();
        let output = match words[0] {
            "cargo" => format!("{:?}\n", program::run_here([0.1, 1.5, 100.0, 300.0]).unwrap()),
            program => folder.quietly(program, &words[1..]),
        };
        transcript += &format!("$ {command}\n{output}");
    }
    assert_eq!(transcript, blocks("console").concat());
}
