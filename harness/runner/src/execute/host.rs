//! Runs code in this process: the host's machine code, or Pulley's bytecode.

#![expect(unsafe_code, reason = "calls compiled code")]

use std::ptr::NonNull;

use anyhow::{Context, Result};
use cranelift_codegen::ir::TrapCode;
use eyot::internals::description;
use memmap2::MmapMut;
use pulley_interpreter::interp::{DoneReason, TrapKind, Val, Vm};
use region::Protection;

use super::guard::Guard;
use super::image::Image;
use super::memory::{PAGE, STACK_BYTES, WINDOW_BYTES, Window, protect};
use super::{Exit, Fault, Machine, Program};

pub(super) struct InProcess {
    /// Present if the code is bytecode.
    interpreter: Option<Vm>,
    code: Option<MmapMut>,
    guard: Guard,
    window: MmapMut,
}

impl InProcess {
    pub fn new(is_pulley: bool) -> Result<Self> {
        let mut window = MmapMut::map_anon(WINDOW_BYTES + PAGE).context("cannot map a buffer")?;
        protect(&mut window, WINDOW_BYTES..WINDOW_BYTES + PAGE, Protection::NONE)?;
        Ok(Self {
            interpreter: is_pulley.then(new_interpreter).transpose()?,
            code: None,
            guard: Guard::new()?,
            window,
        })
    }
}

impl Machine for InProcess {
    fn load(&mut self, program: &Program) -> Result<Image> {
        let layout = program.layout()?;
        let memory =
            self.code.insert(MmapMut::map_anon(layout.total_bytes + PAGE).context("cannot map the code")?);
        let start = memory.as_ptr().align_offset(PAGE);
        let base = memory.as_mut_ptr() as u64 + start as u64;
        let image = layout.link(&mut memory[start..], base)?;
        let code = start..start + layout.code_bytes;
        if code.is_empty() {
            return Ok(image);
        }
        if self.interpreter.is_some() {
            protect(memory, code, Protection::READ)?;
        } else {
            protect(memory, code, Protection::READ_EXECUTE)?;
            (description(program.target()).host.flush_caches)(
                base as usize..base as usize + layout.code_bytes,
            )?;
        }
        Ok(image)
    }

    fn window(&mut self) -> Window<'_> {
        Window { address: self.window.as_mut_ptr() as u64, bytes: &mut self.window[..WINDOW_BYTES] }
    }

    fn call(&mut self, entry: u64) -> Result<Exit> {
        let frame = self.window().frame_address();
        let as_exit = |(fault, pc)| Exit::Raised { fault, pc };
        let Some(vm) = &mut self.interpreter else {
            // SAFETY: `entry` is a trampoline. The code that it calls is trusted like any program that a user runs.
            return Ok(unsafe { self.guard.call(entry, frame) }.map_or(Exit::Returned, as_exit));
        };
        let mut call = BytecodeCall { vm, entry, frame, exit: Exit::Returned };
        // SAFETY: `interpret` takes this argument, and neither it nor the interpreter owns anything while code runs.
        let raised = unsafe { self.guard.call(interpret as *const () as u64, &raw mut call as u64) };
        let exit = raised.map_or(call.exit, as_exit);
        if !matches!(exit, Exit::Returned) {
            // The interpreter stopped inside a function, and still has that function's stack pointer.
            *vm = new_interpreter()?;
        }
        Ok(exit)
    }
}

fn new_interpreter() -> Result<Vm> {
    Vm::with_stack(STACK_BYTES).ok().context("cannot allocate a stack for Pulley")
}

struct BytecodeCall<'a> {
    vm: &'a mut Vm,
    entry: u64,
    frame: u64,
    exit: Exit,
}

extern "C" fn interpret(call: &mut BytecodeCall) {
    let entry = NonNull::new(call.entry as *mut u8).expect("code is never at address zero");
    // SAFETY: `entry` is a trampoline in bytecode, which takes the address of a frame and returns nothing.
    call.exit = match unsafe { call.vm.call(entry, &[Val::from(call.frame)], []) } {
        DoneReason::ReturnToHost(_) => Exit::Returned,
        DoneReason::Trap { kind: Some(TrapKind::DivideByZero), .. } => {
            Exit::Trapped(TrapCode::INTEGER_DIVISION_BY_ZERO)
        }
        DoneReason::Trap { kind: Some(TrapKind::IntegerOverflow), .. } => {
            Exit::Trapped(TrapCode::INTEGER_OVERFLOW)
        }
        DoneReason::Trap { kind: Some(TrapKind::BadConversionToInteger), .. } => {
            Exit::Trapped(TrapCode::BAD_CONVERSION_TO_INTEGER)
        }
        DoneReason::Trap { kind: Some(TrapKind::StackOverflow), .. } => {
            Exit::Trapped(TrapCode::STACK_OVERFLOW)
        }
        // Any other trap is looked up in the code's trap table.
        DoneReason::Trap { pc, .. } | DoneReason::CallIndirectHost { resume: pc, .. } => {
            Exit::Raised { fault: Fault::Illegal, pc: pc.as_ptr() as u64 }
        }
    };
}
