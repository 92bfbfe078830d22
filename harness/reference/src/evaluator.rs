//! Control flow, calls and the state that outlives an instruction.

mod access;
mod frame;

use std::collections::HashMap;

use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, BlockCall, ExternalName, Function, GlobalValue, GlobalValueData, Inst,
    InstructionData, Opcode, Signature, TrapCode,
};
use smallvec::SmallVec;

use self::frame::Frame;
use crate::memory::Memory;
use crate::{Bytes, Config, Datum, Lane, Stop, libcall, operation};

/// The address of the first function, far from any data.
const CODE_START: u64 = 0x10_0000;
const CODE_STRIDE: u64 = 16;
/// A call that exceeds this depth or this much memory traps with a stack overflow.
const MAX_DEPTH: usize = 1 << 16;
const MAX_EXTENT: u64 = 1 << 30;

/// Runs verified functions, which may call each other by name.
pub struct Evaluator<'a> {
    config: Config,
    /// The function at each code address.
    code: Vec<Code<'a>>,
    symbols: HashMap<String, u64>,
    memory: Memory,
    pinned: Lane,
}

#[derive(Clone, Copy)]
enum Code<'a> {
    Function(&'a Function),
    Library(cranelift_codegen::ir::LibCall),
}

/// Where control goes after an instruction.
enum Next<'a> {
    Following,
    Branch(BlockCall),
    Call { address: u64, signature: &'a Signature, arguments: Vec<Datum> },
    Return(Vec<Datum>),
}

impl<'a> Evaluator<'a> {
    /// An evaluator with no buffers. Every function must have passed the verifier.
    pub fn new(functions: impl IntoIterator<Item = &'a Function>, config: Config) -> Self {
        let memory = Memory::new(config.pointer);
        let mut evaluator =
            Self { config, code: Vec::new(), symbols: HashMap::new(), memory, pinned: Lane::ANY };
        for function in functions {
            evaluator.define_code(function.name.to_string(), Code::Function(function));
        }
        evaluator
    }

    fn define_code(&mut self, name: String, code: Code<'a>) -> u64 {
        let address = CODE_START + CODE_STRIDE * self.code.len() as u64;
        self.code.push(code);
        self.symbols.insert(name, address);
        address
    }

    /// Gives an address to a data or thread-local symbol, named as CLIF prints it: `%name` or `u1:2`.
    pub fn define_symbol(&mut self, name: &str, address: u64) {
        self.symbols.insert(name.to_owned(), address);
    }

    /// Makes a buffer with these contents, aligned to a page, and returns its address.
    pub fn allocate(&mut self, contents: &[u8]) -> u64 {
        self.memory.allocate(Bytes::exact(contents), 4096)
    }

    /// The buffer at an address that [`Self::allocate`] returned.
    pub fn buffer(&mut self, address: u64) -> &mut Bytes {
        self.memory.locate(address, 0).expect("the address of a buffer").0
    }

    /// Calls the function at `index` among those given to [`Self::new`]. Its writes remain even if it stops early.
    pub fn call(&mut self, index: usize, arguments: &[Datum]) -> Result<Vec<Datum>, Stop> {
        let Some(&Code::Function(function)) = self.code.get(index) else {
            return Err(Stop::Undefined(format!("there is no function {index}")));
        };
        let mark = self.memory.mark();
        let outcome = self.activate(function, arguments.to_vec()).and_then(|frame| self.run(frame));
        self.memory.release(mark);
        outcome
    }

    fn activate(&mut self, function: &'a Function, mut arguments: Vec<Datum>) -> Result<Frame<'a>, Stop> {
        let Function { name, stencil, .. } = function;
        let parameters = &stencil.signature.params;
        let (config, dfg) = (self.config, &function.dfg);
        if config.vector_scale > 1 && dfg.values().any(|x| config.actual_type(dfg.value_type(x)).is_none()) {
            return Err(Stop::Undefined(format!("{name} has a dynamic vector of too many lanes")));
        }
        let expected = parameters.iter().map(|parameter| config.actual_type(parameter.value_type));
        if !arguments.iter().map(|argument| Some(argument.ty())).eq(expected) {
            return Err(Stop::Undefined(format!("wrong arguments for {name}{}", stencil.signature)));
        }
        let entry =
            function.layout.entry_block().ok_or_else(|| Stop::Undefined(format!("{name} is empty")))?;
        let memory_mark = self.memory.mark();
        for (parameter, argument) in parameters.iter().zip(&mut arguments) {
            if let ArgumentPurpose::StructArgument(size) = parameter.purpose {
                let source = self.memory.locate(argument.scalar().require()? as u64, size.into());
                let (bytes, at) = source.ok_or(Stop::Undefined("a struct argument out of bounds".into()))?;
                let copy = bytes.slice(at..at + size as usize);
                *argument = Datum::from_bits(argument.ty(), self.memory.allocate(copy, 16).into());
            }
        }
        let mut slots = Vec::new();
        for slot in function.sized_stack_slots.values() {
            let alignment = 1 << slot.align_shift.clamp(4, 31);
            if self.memory.extent() + alignment + u64::from(slot.size) > MAX_EXTENT {
                return Err(Stop::Trap(TrapCode::STACK_OVERFLOW));
            }
            slots.push(self.memory.allocate(Bytes::unspecified(slot.size as usize), alignment));
        }
        for slot in function.dynamic_stack_slots.values() {
            // A slot takes whole vector registers, even if its type is shorter than one.
            let registers = dfg.dynamic_types[slot.dyn_ty].base_vector_ty.bytes().div_ceil(16);
            let contents = Bytes::unspecified((16 * registers * config.vector_scale) as usize);
            slots.push(self.memory.allocate(contents, 16));
        }
        let values = vec![Datum::default(); function.dfg.num_values()];
        let mut frame = Frame { function, inst: Inst::from_u32(0), values, config, slots, memory_mark };
        frame.enter(entry, arguments);
        Ok(frame)
    }

    fn run(&mut self, mut frame: Frame<'a>) -> Result<Vec<Datum>, Stop> {
        let mut callers: Vec<Frame> = Vec::new();
        for _ in 0..self.config.fuel {
            let returned = match self.execute(&mut frame).map_err(|stop| locate(stop, &frame))? {
                Next::Following => {
                    frame.advance();
                    continue;
                }
                Next::Branch(edge) => {
                    frame.branch(edge, &[]);
                    continue;
                }
                Next::Return(returned) => returned,
                Next::Call { address, signature, arguments } => {
                    let is_tail_call = frame.function.dfg.insts[frame.inst].opcode().is_return();
                    match self.callee(address, signature).map_err(|stop| locate(stop, &frame))? {
                        Code::Function(callee) if is_tail_call => {
                            self.memory.release(frame.memory_mark);
                            frame = self.activate(callee, arguments)?;
                            continue;
                        }
                        Code::Function(_) if callers.len() == MAX_DEPTH => {
                            return Err(Stop::Trap(TrapCode::STACK_OVERFLOW));
                        }
                        Code::Function(callee) => {
                            let callee = self.activate(callee, arguments)?;
                            callers.push(std::mem::replace(&mut frame, callee));
                            continue;
                        }
                        Code::Library(name) => {
                            let returned =
                                libcall::call(name, signature, &arguments, &mut self.memory, &self.config)?;
                            if !is_tail_call {
                                frame.resume(returned);
                                continue;
                            }
                            returned
                        }
                    }
                }
            };
            self.memory.release(frame.memory_mark);
            let Some(caller) = callers.pop() else { return Ok(returned) };
            frame = caller;
            frame.resume(returned);
        }
        Err(Stop::OutOfFuel)
    }

    fn callee(&self, address: u64, signature: &Signature) -> Result<Code<'a>, Stop> {
        let offset = address.checked_sub(CODE_START).filter(|offset| offset % CODE_STRIDE == 0);
        match offset.and_then(|offset| self.code.get((offset / CODE_STRIDE) as usize)) {
            None => Err(Stop::Undefined(format!("no function is at {address:#x}"))),
            Some(Code::Function(callee)) if !same_types(&self.config, &callee.signature, signature) => {
                Err(Stop::Undefined(format!("{}{} is called as {signature}", callee.name, callee.signature)))
            }
            Some(&code) => Ok(code),
        }
    }

    fn address_of(&mut self, function: &Function, name: &ExternalName) -> Result<u64, Stop> {
        let text = name.display(Some(&function.params)).to_string();
        match (self.symbols.get(&text), name) {
            (Some(&address), _) => Ok(address),
            (None, &ExternalName::LibCall(libcall)) => Ok(self.define_code(text, Code::Library(libcall))),
            (None, _) => Err(Stop::Undefined(format!("{text} is not defined"))),
        }
    }

    fn symbol(&mut self, function: &Function, global: GlobalValue) -> Result<u64, Stop> {
        if let GlobalValueData::DynScaleTargetConst { .. } = function.global_values[global] {
            return Ok(self.config.vector_scale.into());
        }
        let GlobalValueData::Symbol { name, offset, .. } = &function.global_values[global] else {
            return Err(Stop::Undefined(format!("{global} is not a symbol")));
        };
        Ok(self.address_of(function, name)?.wrapping_add_signed(offset.bits()))
    }

    fn execute(&mut self, frame: &mut Frame<'a>) -> Result<Next<'a>, Stop> {
        use InstructionData as Data;
        let function = frame.function;
        let dfg = &function.dfg;
        let data = &dfg.insts[frame.inst];
        let (opcode, operands) = (data.opcode(), dfg.inst_args(frame.inst));
        let address = |address: u64| [Lane::exact(address.into())];
        match *data {
            Data::Jump { destination, .. } => return Ok(Next::Branch(destination)),
            Data::Brif { arg, blocks, .. } => {
                return Ok(Next::Branch(blocks[usize::from(!frame.is_true(arg)?)]));
            }
            Data::BranchTable { arg, table, .. } => {
                let table = &dfg.jump_tables[table];
                let entry = table.as_slice().get(frame.get(arg).scalar().require()? as usize);
                return Ok(Next::Branch(entry.copied().unwrap_or(table.default_block())));
            }
            Data::MultiAry { .. } => return Ok(Next::Return(frame.get_all(operands))),
            Data::Call { func_ref, .. }
                if let Some(conversion) = conversion(&dfg.ext_funcs[func_ref].name) =>
            {
                let ty = frame.type_of(dfg.first_result(frame.inst));
                frame.set_result(operation::plain(
                    conversion,
                    &[frame.get(operands[0])],
                    ty,
                    self.config.nans,
                )?);
            }
            Data::Call { func_ref, .. } | Data::TryCall { func_ref, .. } => {
                let callee = &dfg.ext_funcs[func_ref];
                let address = self.address_of(function, &callee.name)?;
                let signature = &dfg.signatures[callee.signature];
                return Ok(Next::Call { address, signature, arguments: frame.get_all(operands) });
            }
            Data::CallIndirect { .. } | Data::TryCallIndirect { .. } => {
                let address = frame.get(operands[0]).scalar().require()? as u64;
                let signature = &dfg.signatures[dfg.call_signature(frame.inst).expect("a call")];
                return Ok(Next::Call { address, signature, arguments: frame.get_all(&operands[1..]) });
            }
            Data::Trap { code, .. } => return Err(Stop::Trap(code)),
            Data::CondTrap { arg, code, .. } => {
                if frame.is_true(arg)? == (opcode == Opcode::Trapnz) {
                    return Err(Stop::Trap(code));
                }
            }
            Data::FuncAddr { func_ref, .. } => {
                frame.fill_results(&address(self.address_of(function, &dfg.ext_funcs[func_ref].name)?));
            }
            Data::UnaryGlobalValue { global_value, .. } => {
                frame.fill_results(&address(self.symbol(function, global_value)?));
            }
            Data::StackAddr { stack_slot, offset, .. } => {
                let base = frame.slots[stack_slot.as_u32() as usize];
                frame.fill_results(&address(base.wrapping_add_signed(offset.into())));
            }
            Data::DynamicStackAddr { dynamic_stack_slot, .. } => {
                let index = function.sized_stack_slots.len() + dynamic_stack_slot.as_u32() as usize;
                frame.fill_results(&address(frame.slots[index]));
            }
            // A stack probe. The stack pointer's bits are free, but it always points into the function's own frame.
            Data::Load { arg, .. }
                if dfg
                    .value_def(arg)
                    .inst()
                    .is_some_and(|x| dfg.insts[x].opcode() == Opcode::GetStackPointer) =>
            {
                frame.fill_results(&[Lane::ANY]);
            }
            _ => match opcode {
                Opcode::Nop | Opcode::Fence | Opcode::SequencePoint => {}
                Opcode::Debugtrap => return Err(Stop::Breakpoint),
                Opcode::GetPinnedReg => frame.fill_results(&[self.pinned]),
                Opcode::SetPinnedReg => self.pinned = frame.get(operands[0]).scalar(),
                Opcode::GetFramePointer
                | Opcode::GetStackPointer
                | Opcode::GetReturnAddress
                | Opcode::GetExceptionHandlerAddress => frame.fill_results(&[Lane::ANY]),
                Opcode::StackSwitch => return Err(Stop::Unsupported(opcode.to_string())),
                _ if opcode.can_load() || opcode.can_store() => self.access(frame)?,
                _ => self.compute(frame)?,
            },
        }
        Ok(Next::Following)
    }

    fn compute(&self, frame: &mut Frame) -> Result<(), Stop> {
        let dfg = &frame.function.dfg;
        let data = &dfg.insts[frame.inst];
        let operands: SmallVec<[&Datum; 3]> =
            dfg.inst_args(frame.inst).iter().map(|&x| frame.get(x)).collect();
        let &[result] = dfg.inst_results(frame.inst) else {
            let lanes = operation::pair(data.opcode(), &operands);
            drop(operands);
            frame.fill_results(&lanes);
            return Ok(());
        };
        let ty = frame.type_of(result);
        let datum = match operation::constant(dfg, data, ty) {
            Some(constant) => constant,
            None => operation::single(dfg, data, &operands, ty, &self.config)?,
        };
        drop(operands);
        frame.set_result(datum);
        Ok(())
    }
}

/// The lane-wise conversion that a call to one of Eyot's reserved imports, such as `%eyot_sextend`, stands for.
fn conversion(name: &ExternalName) -> Option<Opcode> {
    use Opcode::*;
    let ExternalName::TestCase(name) = name else { return None };
    let opcode = str::from_utf8(name.raw().strip_prefix(b"eyot_")?).ok()?.parse().ok()?;
    matches!(opcode, Sextend | Uextend | Ireduce | Fpromote | Fdemote).then_some(opcode)
}

fn same_types(config: &Config, x: &Signature, y: &Signature) -> bool {
    let actual = |param: &AbiParam| config.actual_type(param.value_type);
    [(&x.params, &y.params), (&x.returns, &y.returns)]
        .iter()
        .all(|(x, y)| x.iter().map(actual).eq(y.iter().map(actual)))
}

/// Appends the current instruction to the message of a `Stop` that has a message.
fn locate(stop: Stop, frame: &Frame) -> Stop {
    let place = |what| {
        format!("{what}, in {} at `{}`", frame.function.name, frame.function.dfg.display_inst(frame.inst))
    };
    match stop {
        Stop::Undefined(what) => Stop::Undefined(place(what)),
        Stop::Unsupported(what) => Stop::Unsupported(place(what)),
        other => other,
    }
}
