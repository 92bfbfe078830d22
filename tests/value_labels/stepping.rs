//! Runs code on the host one instruction at a time, and reads each reported place before each instruction.

#![expect(unsafe_code, reason = "it maps and calls code")]

use std::arch::asm;
use std::cell::RefCell;
use std::{mem, ptr};

use eyot::ValuePlace::{CfaOffset, Register};
use eyot::cranelift_codegen::entity::EntityRef;
use eyot::{CompiledFunction, Compiler, Engine, ValueLocation};

use crate::programs::{History, Program, type_of};

const FRAME_BYTES: usize = 8192;

/// The machine before an instruction.
struct Stop {
    offset: u32,
    is_call: bool,
    /// The low 64 bits of each register, by DWARF number.
    registers: Vec<u64>,
    /// The bytes below the CFA.
    frame: Vec<u8>,
}

#[derive(Default)]
struct Run {
    code: std::ops::Range<usize>,
    cfa: Option<usize>,
    stops: Vec<Stop>,
}

thread_local!(static RUN: RefCell<Run> = RefCell::default());

extern "C" fn on_step(_: i32, _: *mut libc::siginfo_t, context: &libc::ucontext_t) {
    use libc::*;
    let general = |name: i32| context.uc_mcontext.gregs[name as usize] as u64;
    RUN.with_borrow_mut(|run| {
        let address = general(REG_RIP) as usize;
        if address == callee as *const () as usize {
            run.stops.last_mut().unwrap().is_call = true;
        }
        if !run.code.contains(&address) {
            return;
        }
        let cfa = *run.cfa.get_or_insert(general(REG_RSP) as usize + 8);
        let first = [REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP];
        let names = first.into_iter().chain(REG_R8..=REG_R15).chain([REG_RIP]);
        let mut frame = vec![0; FRAME_BYTES];
        let used = cfa - general(REG_RSP) as usize;
        // SAFETY: the kernel has saved the vector registers, and the stack is mapped from its pointer up.
        let vectors = unsafe {
            frame[FRAME_BYTES - used..]
                .copy_from_slice(std::slice::from_raw_parts((cfa - used) as *const u8, used));
            (*context.uc_mcontext.fpregs)._xmm
        };
        let vectors = vectors.map(|own| u64::from(own.element[0]) | u64::from(own.element[1]) << 32);
        let registers = names.map(general).chain(vectors).collect();
        run.stops.push(Stop { offset: (address - run.code.start) as u32, is_call: false, registers, frame });
    });
}

/// Overwrites the caller-saved registers, as a real callee may.
#[unsafe(naked)]
extern "C" fn callee() {
    std::arch::naked_asm!(
        ".irp name, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "mov \\name, -1",
        ".endr",
        ".irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "pcmpeqd xmm\\number, xmm\\number",
        ".endr",
        "ret"
    );
}

fn step_through(code: &CompiledFunction, arguments: [u64; 2]) -> Vec<Stop> {
    assert!(code.relocations().is_empty());
    let (bytes, mut memory) = (code.bytes(), 0_u64);
    // SAFETY: the mapping is new and holds a function of this signature. The trap flag is set only around the call, and
    // neither that code nor `callee` allocates, so the handler may.
    unsafe {
        let access = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let start =
            libc::mmap(ptr::null_mut(), bytes.len(), access, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        start.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len());
        RUN.set(Run { code: start as usize..start as usize + bytes.len(), ..Run::default() });
        let handler = on_step as *const () as usize;
        let action = libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_SIGINFO, ..mem::zeroed() };
        assert_eq!(libc::sigaction(libc::SIGTRAP, &action, ptr::null_mut()), 0);
        asm!(
            "pushfq", "bts qword ptr [rsp], 8", "popfq", "call rax", "pushfq", "btr qword ptr [rsp], 8", "popfq",
            in("rax") start, in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") callee as *const (),
            in("rcx") &raw mut memory, clobber_abi("C"),
        );
        libc::munmap(start, bytes.len());
    }
    RUN.take().stops
}

fn read(stop: &Stop, location: &ValueLocation) -> u64 {
    let bytes = type_of(location.label.index()).bytes() as usize;
    let source = match location.place {
        Register(number) => &stop.registers[usize::from(number)].to_le_bytes()[..],
        CfaOffset(offset) => &stop.frame[FRAME_BYTES.strict_add_signed(offset as isize)..],
        other => panic!("{other:?}"),
    };
    source[..bytes].iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

/// How many of the places that were read are right, and how many wrong.
#[derive(Debug, Default)]
struct Tally {
    at_calls: [usize; 2],
    elsewhere: [usize; 2],
    right_in_frame: usize,
}

impl Tally {
    /// At a call a variable must have its current value. Between two calls, it may have any that it has between them.
    fn add(&mut self, program: &Program, target: &str, engine: Engine) {
        let (target, arguments) =
            (crate::target(target, engine), [0x1234_5678_9abc_def1, 0x0fed_cba9_8765_4a21]);
        let code = Compiler::new(&target).compile(&program.function(&target)).unwrap();
        let (stops, history) = (step_through(&code, arguments), History::of(program, arguments));
        let mut stretch = 0;
        for stop @ &Stop { is_call, .. } in &stops {
            for location in code.value_locations().iter().filter(|own| own.code.contains(&stop.offset)) {
                let values = &history.0[stretch][location.label.index()];
                let allowed = if is_call { &values[values.len() - 1..] } else { values };
                let is_right = allowed.contains(&read(stop, location));
                (if is_call { &mut self.at_calls } else { &mut self.elsewhere })[usize::from(!is_right)] += 1;
                self.right_in_frame += usize::from(is_right && matches!(location.place, CfaOffset(_)));
            }
            stretch += usize::from(is_call);
        }
        assert_eq!(stretch + 1, history.0.len());
    }
}

#[test]
fn every_place_holds_its_value_at_every_instruction() {
    for mode in crate::MODES {
        let (target, mut native, mut stock) = (format!("x86_64 {mode}"), Tally::default(), Tally::default());
        for seed in 0..12 {
            let program = Program::random(seed, true);
            native.add(&program, &target, Engine::Native);
            assert_eq!([native.at_calls[1], native.elsewhere[1]], [0, 0], "{mode}, seed {seed}");
            stock.add(&program, &target, Engine::Stock);
        }
        assert!(
            native.right_in_frame > 0 && native.at_calls[0] >= stock.at_calls[0],
            "{mode}: {native:?}, {stock:?}"
        );
    }
}

/// Cranelift follows a label in the order of the code, which is right only without branches.
#[test]
fn the_stock_engines_places_hold_at_calls() {
    let mut tally = Tally::default();
    (0..6).for_each(|seed| tally.add(&Program::random(seed, false), "x86_64 opt_level=none", Engine::Stock));
    assert!(tally.right_in_frame > 0 && tally.at_calls[0] > 0 && tally.at_calls[1] == 0, "{tally:?}");
}
