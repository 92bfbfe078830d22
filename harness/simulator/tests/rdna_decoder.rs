//! The decoder and `llvm-mc` agree on the mnemonic, size and registers of random instructions.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use common::{has_llvm, note, random_instruction, try_tool};
use eyot_simulator::rdna::{Description, describe};

/// The registers among `words`, except those that the syntax leaves implicit or cannot tell apart.
fn registers<'a>(words: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let is_register = |word: &&str| matches!(word.as_bytes(), [b's' | b'v', b'0'..=b'9' | b'[', ..]);
    words.filter(is_register).map(|word| word.trim_end_matches(".l")).collect()
}

/// Whether an SGPR range is misaligned. LLVM rounds such a range down, and the simulator refuses it.
fn is_misaligned(register: &str) -> bool {
    let range = register.strip_prefix("s[").and_then(|range| range.strip_suffix(']')?.split_once(':'));
    range.is_some_and(|(first, last)| {
        let [first, last] = [first, last].map(|number| number.parse::<u32>().unwrap());
        first % (last - first + 1).min(4) != 0
    })
}

fn agrees(ours: &Description, text: &str) -> bool {
    let words = || text.split([' ', ',', '|', '-', '(', ')']);
    let names = text.split(" :: ").map(|half| {
        let name = half.split(' ').next().unwrap();
        name.trim_end_matches("_e32").trim_end_matches("_e64").replace("_dual", "")
    });
    // The mnemonic implies which half of the register these instructions use.
    let implies_half = ours.names[0].contains("_hi") || ours.names[0].contains("_mix");
    let our_words =
        ours.registers.iter().map(|word| if implies_half { word.trim_end_matches(".h") } else { word });
    names.eq(ours.names.iter().cloned()) && registers(words()) == registers(our_words)
}

#[test]
fn agrees_with_llvm() {
    if !has_llvm() {
        return;
    }
    let mut random = fastrand::Rng::with_seed(1);
    let mut samples = BTreeMap::new();
    for code in (0..200_000).map(|_| random_instruction(&mut random)) {
        if let Some(description) =
            describe(&code).filter(|ours| !ours.registers.iter().any(|name| is_misaligned(name)))
        {
            let bytes: Vec<_> = code[..description.size].iter().map(|byte| format!("{byte:#04x}")).collect();
            samples.insert(bytes.join(","), description);
        }
    }
    // A numbered marker precedes each sample, since LLVM prints nothing for an invalid one.
    let mut input = String::new();
    for (index, bytes) in samples.keys().enumerate() {
        let [a, b, c, _] = (index as u32).to_le_bytes();
        writeln!(input, "[0xff,0x00,0xfd,0xbe,{a},{b},{c},0x77]\n[{bytes}]").unwrap();
    }
    let output = try_tool("llvm-mc-22 -disassemble -triple=amdgcn -mcpu=gfx1100", input.as_bytes());
    let output = String::from_utf8(output.stdout).unwrap();
    let (mut confirmed, mut count, mut differences) = (BTreeSet::new(), 0, Vec::new());
    for ((bytes, ours), lines) in samples.iter().zip(output.split("s_mov_b32 m0, 0x77").skip(1)) {
        let lines: Vec<_> = lines.lines().skip(1).map(str::trim).filter(|line| !line.is_empty()).collect();
        // Skip what LLVM rejects or warns about. The simulator refuses that only when it runs, if at all.
        let is_flawed = lines.iter().any(|line| ["/*", ";", "ttmp"].iter().any(|sign| line.contains(sign)));
        match lines[..] {
            [] => {}
            _ if is_flawed => {}
            [text] if agrees(ours, text) => {
                confirmed.extend(&ours.names);
                count += 1;
            }
            _ => differences.push(format!("{bytes}: {lines:?} is not {ours:?}")),
        }
    }
    note(format_args!("{count} encodings of {} mnemonics agree with LLVM", confirmed.len()));
    assert!(
        differences.is_empty(),
        "{} differ: {:#?}",
        differences.len(),
        &differences[..differences.len().min(30)]
    );
    let known: BTreeSet<_> = samples.values().flat_map(|ours| &ours.names).collect();
    assert_eq!(known.difference(&confirmed).collect::<Vec<_>>(), [&""; 0]);
    assert!(confirmed.len() > 600);
}
