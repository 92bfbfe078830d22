//! Checks instruction tables against LLVM's assembler, for the backends' tests.
//!
//! This crate is internal to `eyot`: its interface changes without notice.

use std::io::Write;
use std::process::{Command, Stdio};

use cranelift_codegen::ir::{Function, Type};
use eyot_machine::Pool;
use eyot_machine::assembler::{Assembler, Encode};
use eyot_machine::buffer::Buffer;
use eyot_machine::listing::Lister;
use eyot_machine::operand::Operand;
use eyot_machine::table::{Instruction, Row};
use target_lexicon::BinaryFormat;

const LLVM_MC: &str = "llvm-mc-22";
const SAMPLES: usize = 32;

/// Whether `program` is installed. If not, reports that the test is skipped, or fails the test if `CI` is set.
pub fn is_installed(program: &str) -> bool {
    let is_found = Command::new(program).arg("--version").output().is_ok();
    if !is_found {
        assert!(std::env::var_os("CI").is_none(), "{program} is not installed");
        _ = writeln!(std::io::stderr(), "skipped: {program} is not installed");
    }
    is_found
}

/// LLVM's assembler, with the options that choose a machine.
pub struct Llvm(&'static [&'static str]);

impl Llvm {
    /// Returns `None` unless `llvm-mc` [`is_installed`].
    pub fn find(options: &'static [&'static str]) -> Option<Self> {
        is_installed(LLVM_MC).then_some(Self(options))
    }

    /// Runs LLVM's assembler, and returns the lines of instructions that it prints.
    pub fn run(&self, mode: &str, input: String) -> Vec<String> {
        let mut child = Command::new(LLVM_MC)
            .args(self.0)
            .arg(mode)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let writer = std::thread::spawn(move || stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output().unwrap();
        writer.join().unwrap().unwrap();
        let complaints = String::from_utf8_lossy(&output.stderr);
        assert!(complaints.is_empty(), "{}", complaints.lines().take(30).collect::<Vec<_>>().join("\n"));
        let text = String::from_utf8(output.stdout).unwrap();
        text.lines()
            .map(str::trim)
            .filter(|line| line.starts_with(|first: char| first.is_alphabetic() || first == '{'))
            .map(str::to_owned)
            .collect()
    }

    /// The instructions in `code`, on one line.
    pub fn disassemble(&self, code: &[u8]) -> String {
        let bytes = code.iter().map(|byte| format!("{byte:#x} ")).collect();
        self.run("--disassemble", bytes).join("; ").replace('\t', " ")
    }

    /// The bytes of the lines as LLVM encodes them.
    pub fn assemble(&self, lines: &[String]) -> Vec<Vec<Byte>> {
        let encoded = self.run("--show-encoding", lines.join("\n") + "\n");
        let bytes = |line: &String| {
            let list = line.split_once("encoding: [")?.1.trim_end_matches(']');
            Some(list.split(',').map(Byte::parse).collect())
        };
        let encoded: Vec<Vec<Byte>> = encoded.iter().filter_map(bytes).collect();
        assert_eq!(encoded.len(), lines.len());
        encoded
    }

    /// Asserts that LLVM assembles each text to the same bytes. Use it where each instruction has only one encoding.
    pub fn expect_same_bytes(&self, (texts, encodings): (Vec<String>, Vec<Vec<u8>>)) {
        let expected = self.assemble(&texts);
        let agrees = |(theirs, ours): (&Byte, &u8)| theirs.bits == ours & theirs.known;
        let differences: Vec<_> = (texts.iter().zip(&expected).zip(&encodings))
            .filter(|((_, theirs), ours)| theirs.len() != ours.len() || !theirs.iter().zip(*ours).all(agrees))
            .map(|((text, theirs), ours)| {
                let theirs: Vec<_> = theirs.iter().map(|byte| byte.bits).collect();
                format!("`{text}` is {theirs:02x?}, and not {ours:02x?}")
            })
            .collect();
        assert!(differences.is_empty(), "{}", differences[..differences.len().min(30)].join("\n"));
    }
}

/// A byte of an encoding. Bits that a relocation would fill in are not `known`.
pub struct Byte {
    pub bits: u8,
    known: u8,
}

impl Byte {
    /// LLVM prints the bits of a fixup as letters.
    fn parse(text: &str) -> Self {
        let gather = |digits: &str, is_set: fn(u8) -> bool| {
            digits.bytes().fold(0, |byte, digit| byte << 1 | u8::from(is_set(digit)))
        };
        match text.split_at_checked(2) {
            Some(("0x", digits)) => Self { bits: u8::from_str_radix(&digits[..2], 16).unwrap(), known: 0xff },
            Some(("0b", digits)) => Self {
                bits: gather(digits, |digit| digit == b'1'),
                known: gather(digits, |digit| digit.is_ascii_digit()),
            },
            _ => Self { bits: 0, known: 0 },
        }
    }
}

/// The text and bytes of every row at each of its types. `operands` supplies a row's operands for a sample number.
pub fn samples<E: Encode>(
    all: &[&Instruction<E>],
    operands: impl Fn(&Row<E>, Type, usize, &mut Assembler<E>) -> Vec<Operand>,
) -> (Vec<String>, Vec<Vec<u8>>) {
    let (func, mut samples) = (Function::new(), Vec::new());
    for row in all.iter().flat_map(|instruction| instruction.rows).filter(|row| !row.encoding.is_sequence()) {
        for &ty in row.types {
            // A row with many types gets fewer samples of each.
            for _ in 0..(2 * SAMPLES / row.types.len()).min(SAMPLES) {
                let (mut buffer, mut pool) = (Buffer::default(), Pool::default());
                let lister = Lister::new(&func, BinaryFormat::Elf);
                let mut assembler = Assembler::new(&mut buffer, &mut pool, Some(lister));
                let operands = operands(row, ty, samples.len() + 1, &mut assembler);
                assembler.emit_row(row, ty, &operands);
                let code = assembler.finish().unwrap();
                let listing = code.listing.unwrap();
                // Keep only the last instruction. Any before it compute an address, and have their own rows.
                let start = code.bytes.len() - code.bytes.len() / listing.instructions;
                samples.push((
                    listing.text.lines().last().unwrap().trim().to_owned(),
                    code.bytes[start..].to_vec(),
                ));
            }
        }
    }
    samples.into_iter().unzip()
}

/// A label at the instruction itself.
pub fn here<E: Encode>(assembler: &mut Assembler<E>) -> eyot_machine::operand::Label {
    let label = assembler.pool.label();
    assembler.bind(label);
    label
}

/// Values that cover every kind of immediate encoding.
const NUMBERS: [i64; 20] = [
    0,
    1,
    0x7f,
    0xff,
    0xab00,
    0xfff,
    0x7000,
    0xffff,
    0x55_0000,
    0x1234_0000,
    0x7f00_0000,
    -2,
    -0xff01,
    0x0f0f_0f0f_0f0f_0f0f,
    0xff_0000_00ff,
    0x3c40,
    0xc1f8_0000,
    0x3e00_0000,
    0x4031 << 48,
    -0x4020 << 48,
];

/// Picks, by `sample`, one of the `NUMBERS` that satisfies `fits` and has at most `bits` bits.
pub fn fitting(fits: fn(i64) -> bool, bits: usize, sample: usize) -> i64 {
    let mut numbers = NUMBERS.to_vec();
    numbers.retain(|&number| fits(number) && (bits >= 64 || number >> bits == 0));
    numbers[sample % numbers.len()]
}
