//! A kernel's final machine code, from a disassembler.

use std::collections::HashMap;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use eyot_benches::output;

pub struct Instruction {
    pub text: String,
    /// The indices of the instructions that may run next.
    pub successors: Vec<usize>,
}

impl Instruction {
    /// Whether its mnemonic begins with any of `prefixes`.
    pub fn is(&self, prefixes: &[&str]) -> bool {
        let mnemonic = self.text.split(' ').find(|word| !word.starts_with('@')).unwrap_or_default();
        prefixes.iter().any(|prefix| mnemonic.starts_with(prefix))
    }
}

enum Line<'a> {
    Label(&'a str),
    Instruction { text: &'a str, target: Option<&'a str>, falls_through: bool },
}

fn link<'a>(lines: impl Iterator<Item = Line<'a>>) -> Result<Vec<Instruction>> {
    let (mut labels, mut code) = (HashMap::new(), Vec::new());
    for line in lines {
        match line {
            Line::Label(name) => _ = labels.insert(name, code.len()),
            Line::Instruction { text, target, falls_through } => code.push((text, target, falls_through)),
        }
    }
    ensure!(!code.is_empty(), "the disassembler found no code");
    let linked = code.iter().enumerate().map(|(index, &(text, target, falls_through))| {
        let target = target.map(|name| labels.get(name).with_context(|| format!("`{text}` has no target")));
        let successors = target.transpose()?.copied().into_iter().chain(falls_through.then_some(index + 1));
        Ok(Instruction {
            text: text.to_owned(),
            successors: successors.filter(|&at| at < code.len()).collect(),
        })
    });
    linked.collect()
}

pub fn of_gfx1100(object: &[u8], kernel: &str) -> Result<Vec<Instruction>> {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, object)?;
    let options = ["--symbolize-operands", "--no-leading-addr", "--disassemble"];
    let listing = String::from_utf8(output(Command::new("llvm-objdump-22").args(options).arg(file.path()))?)?;
    // `--disassemble-symbols` would stop at the first label.
    let (_, code) = listing.split_once(&format!("<{kernel}>:")).context("the object lacks a kernel")?;
    link(code.lines().take_while(|line| !line.starts_with('<') || line.starts_with("<L")).filter_map(
        |line| {
            let Some((text, _encoding)) = line.split_once("//") else {
                return line.strip_prefix('<')?.strip_suffix(">:").map(Line::Label);
            };
            let text = text.trim();
            let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
            let target = (mnemonic == "s_branch" || mnemonic.starts_with("s_cbranch")).then_some(operands);
            let falls_through = !["s_branch", "s_endpgm", "s_setpc_b64"].contains(&mnemonic);
            Some(Line::Instruction { text, target, falls_through })
        },
    ))
}

/// What `ptxas` makes of the kernel for sm_90, without unrolling its loops.
pub fn of_ptx(ptx: &[u8], kernel: &str) -> Result<Vec<Instruction>> {
    const HEADER_END: &str = ".address_size 64\n";
    let folder = tempfile::tempdir()?;
    let (header, body) = str::from_utf8(ptx)?.split_once(HEADER_END).context("the PTX has no header")?;
    fs::write(folder.path().join("gpu.ptx"), format!("{header}{HEADER_END}.pragma \"nounroll\";\n{body}"))?;
    let run = |tool, arguments: &[&str]| output(Command::new(tool).args(arguments).current_dir(&folder));
    run("ptxas", &["-O3", "-arch=sm_90", "--entry", kernel, "gpu.ptx", "-o", "gpu.cubin"])?;
    let listing = String::from_utf8(run("nvdisasm", &["--print-code", "gpu.cubin"])?)?;
    link(listing.lines().filter_map(|line| {
        let Some((_address, text)) = line.split_once("*/") else {
            return line.strip_suffix(':').map(Line::Label);
        };
        let text = text.trim().trim_end_matches([' ', ';']);
        let target = text.split_once("`(").filter(|_| text.contains("BRA"));
        // A condition is a guard before the mnemonic, or an operand before the target.
        let always_leaves = text.starts_with("BRA `") || text == "EXIT" || text.starts_with("RET");
        let target = target.map(|(_, label)| label.trim_end_matches(')'));
        Some(Line::Instruction { text, target, falls_through: !always_leaves })
    }))
}
