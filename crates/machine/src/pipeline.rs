//! Takes a legalized function through the kit's stages.

use std::sync::Arc;

use cranelift_codegen::ir::Function;
use cranelift_codegen::settings::OptLevel;
use eyot_ir::{Error, ErrorKind, Result};
use regalloc2::RegClass;

use crate::abi::check_purposes;
use crate::allocate::Allocator;
use crate::assembler::{Assembler, Encode};
use crate::backend;
use crate::buffer::Buffer;
use crate::code::Code;
use crate::early_exits::EarlyExits;
use crate::emit::{Emitter, Frame, add_calls};
use crate::gpu::path::Path;
use crate::layout::{Allocated, Layout, Needs};
use crate::listing::Lister;
use crate::locations;
use crate::order::Order;
use crate::select::{Select, Selector, State};
use crate::vcode::{Pool, VCode};

/// The memory that compiling needs, kept so that the next function can reuse it.
pub struct Scratch<E: 'static> {
    order: Order,
    state: State<E>,
    code: VCode<E>,
    pool: Pool,
    allocator: Allocator,
    layout: Layout,
    buffer: Buffer,
}

impl<E> Default for Scratch<E> {
    fn default() -> Self {
        let (order, state, code, pool, allocator, layout, buffer) = Default::default();
        Self { order, state, code, pool, allocator, layout, buffer }
    }
}

/// An emitter for `target`, which reuses its memory from one function to the next.
pub fn emitter<T, F>(target: Arc<T>, plan_frame: fn(&Needs, &T) -> Result<F>) -> backend::Emitter
where
    T: Select + Send + Sync + 'static,
    F: Frame<Encoding = T::Encoding> + 'static,
    Scratch<T::Encoding>: Send,
{
    let mut scratch = Scratch::default();
    Box::new(move |func, listing| {
        let plan_frame = |needs: Needs| plan_frame(&needs, &target);
        compile(&*target, func, None, &mut scratch, listing, plan_frame, |emitter| {
            emitter.emit_blocks(target.flags())
        })
    })
}

/// Compiles `func`, in lockstep if it has a `path`. `plan_frame` lays out its frame once the registers are allocated.
pub(crate) fn compile<T: Select, F: Frame<Encoding = T::Encoding>>(
    target: &T,
    func: &Function,
    path: Option<&Path>,
    scratch: &mut Scratch<T::Encoding>,
    listing: bool,
    plan_frame: impl FnOnce(Needs) -> Result<F>,
    emit_blocks: impl Fn(&mut Emitter<F>),
) -> Result<Code> {
    let Scratch { order, state, code, pool, allocator, layout, buffer } = scratch;
    let flags = target.flags();
    let entry = func.layout.entry_block();
    let entry = entry.ok_or_else(|| Error::new(ErrorKind::Invalid, "the function has no blocks"))?;
    if path.is_none() {
        order.compute(func, entry);
    }
    let order = path.map_or(&*order, |path| &path.order);
    check_purposes(&func.signature)?;
    let assignment = target.assign_own(&func.signature)?;
    Selector::run(target, func, &assignment, order, state, code, pool)?;
    if F::SHRINK_WRAPS && flags.opt_level() != OptLevel::None {
        let EarlyExits { tests, exits, .. } = EarlyExits::find_unallocated(code, order);
        tests
            .iter()
            .chain(exits.iter().flatten())
            .for_each(|block| code.blocks[block.0 as usize].is_early = true);
    }
    let registers = target.registers_in(func.signature.call_conv);
    let assigned = match path {
        Some(path) => allocator.run_in_lockstep(code, path, registers, flags)?,
        None => allocator.run(code, order, registers, flags)?,
    };

    let keeps_preheaders = T::Encoding::MODE_REGISTERS > 0 && code.usage.widest(RegClass::Vector) > 0;
    let function = Allocated { func, code, order, assigned, path, keeps_preheaders };
    let frame = plan_frame(layout.plan(&function, &assignment, F::STACK_ALIGNMENT)?)?;
    let bare = frame.bare().filter(|_| code.blocks[0].is_early);
    let bare =
        bare.filter(|&(_, reserved)| layout.set_early_exits_apart(&function, reserved)).map(|bare| bare.0);
    let lister = || listing.then(|| Lister::new(func, target.format()));
    let start = |frame: F, bare: Option<F>, assembler| {
        let log = (!code.labels.is_empty()).then(Vec::new);
        let mut emitter =
            Emitter { function: &function, layout, frame, bare, assembler, calls: Vec::new(), log };
        emitter.bare.as_ref().unwrap_or(&emitter.frame).enter(&mut emitter.assembler);
        emit_blocks(&mut emitter);
        emitter
    };
    let mut emitter = start(frame, bare, Assembler::new(buffer, pool, lister()));
    if emitter.assembler.modes.are_needed() {
        let Emitter { frame, assembler: rehearsal, .. } = emitter;
        let modes = rehearsal.modes.planned(order, &layout.landing, T::Encoding::MODE_REGISTERS);
        let mut assembler = Assembler::new(rehearsal.buffer, rehearsal.pool, lister());
        assembler.modes = modes;
        emitter = start(frame, None, assembler);
    } else if let Some(state) = T::Encoding::second_pass(&mut emitter.assembler.state) {
        let Emitter { frame, assembler: rehearsal, .. } = emitter;
        let mut assembler = Assembler::new(rehearsal.buffer, rehearsal.pool, lister());
        assembler.state = state;
        emitter = start(frame, None, assembler);
    }
    emitter.emit_rest();
    let Emitter { mut assembler, calls, frame, log, .. } = emitter;
    let reordered = std::mem::take(&mut assembler.reordered);
    let mut code = assembler.finish()?;
    add_calls(&mut code, calls, buffer);
    if let Some(log) = log {
        code.label_ranges = locations::find(&function, &frame, layout.spills, &log, &reordered, buffer);
    }
    code.alignment = code.alignment.max(F::FUNCTION_ALIGNMENT).max(1 << flags.log2_min_function_alignment());
    code.unwind.take_if(|_| !flags.unwind_info());
    Ok(code)
}
