//! The instructions that a function executes, from QEMU's log and LLVM's disassembler.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use eyot_benches::{build, output};

use crate::Cpu;

/// The size of the results, and of each of the three operands.
pub const BYTES: usize = 1 << 16;
/// The label that stands for every address in the traced instructions.
pub const SOMEWHERE: &str = ".Lsomewhere";

/// The text of a function's instructions, by address.
type Disassembly = BTreeMap<u64, String>;

/// One compiler's object, linked with `driver.c`.
pub struct Program<'a> {
    cpu: &'a Cpu,
    path: PathBuf,
    functions: HashMap<String, Disassembly>,
}

pub struct Run {
    pub instructions: Vec<String>,
    pub results: Vec<u8>,
}

impl<'a> Program<'a> {
    pub fn link(cpu: &'a Cpu, object: &Path, names: &[&str]) -> Result<Self> {
        let path = object.with_extension("");
        let driver = Path::new(env!("CARGO_MANIFEST_DIR")).join("cycles/driver.c");
        // No function that calls a library is run, and GCC's libraries lack some of those that LLVM calls.
        let options = "-static -Wl,-z,noexecstack,--unresolved-symbols=ignore-all";
        build(&format!("{}-gcc -DBYTES={BYTES} {options}", cpu.triple), &[&driver, object], &path)?;
        let text = output(
            Command::new("llvm-objdump-22")
                .args(["--no-show-raw-insn", &format!("--disassemble-symbols={}", names.join(","))])
                .arg(&path),
        )?;
        Ok(Self { cpu, path, functions: functions(&String::from_utf8(text)?) })
    }

    fn function(&self, name: &str) -> Result<&Disassembly> {
        self.functions.get(name).with_context(|| format!("{} lacks `{name}`", self.path.display()))
    }

    pub fn calls_library(&self, name: &str) -> Result<bool> {
        Ok(self.function(name)?.values().any(|text| text.split_whitespace().next() == Some("bl")))
    }

    /// Calls a function with the file `operands` and the last two arguments of `driver.c`.
    pub fn run(&self, name: &str, operands: &Path, rows: usize, count: usize) -> Result<Run> {
        let code = self.function(name)?;
        let (first, last) = code.keys().next().zip(code.keys().last()).context("an empty function")?;
        let log = self.path.with_extension("log");
        let results = output(
            Command::new(self.cpu.qemu)
                .args(["-cpu", self.cpu.qemu_model, "-one-insn-per-tb", "-d", "exec,nochain"])
                .args(["-dfilter", &format!("{first:#x}..{last:#x}"), "-D"])
                .args([&log, &self.path])
                .args([first.to_string(), rows.to_string(), count.to_string()])
                .stdin(File::open(operands)?),
        )?;
        // A line is `Trace 0: HOST [BASE/ADDRESS/FLAGS/FLAGS] SYMBOL`.
        let executed =
            |line: &str| code.get(&u64::from_str_radix(line.split('/').nth(1)?, 16).ok()?).cloned();
        let instructions: Vec<_> = std::fs::read_to_string(log)?
            .lines()
            .map(|line| executed(line).with_context(|| format!("QEMU logged `{line}`")))
            .collect::<Result<_>>()?;
        ensure!(!instructions.is_empty(), "QEMU logged nothing for `{name}`");
        Ok(Run { instructions, results })
    }
}

/// Reads `llvm-objdump`'s lines `ADDRESS <SYMBOL>:` and `ADDRESS: INSTRUCTION`.
fn functions(listing: &str) -> HashMap<String, Disassembly> {
    let (mut functions, mut current) = (HashMap::<_, Disassembly>::new(), "");
    for line in listing.lines() {
        if let Some((_, name)) = line.strip_suffix(">:").and_then(|line| line.split_once('<')) {
            current = name;
        } else if let Some((address, text)) = line.trim().split_once(':')
            && let Ok(address) = u64::from_str_radix(address, 16)
        {
            let before_target = text.split_once(" <").and_then(|(text, _)| text.rsplit_once("0x"));
            let text = before_target.map_or(text.to_owned(), |(start, _)| format!("{start}{SOMEWHERE}"));
            functions.entry(current.to_owned()).or_default().insert(address, text.trim().to_owned());
        }
    }
    functions
}
