//! Builds the functions of a case and lays out its buffer.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee32, Ieee64};
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, ArgumentExtension, Block, BlockArg, ExtFuncData, ExternalName, FuncRef,
    Function, Inst, InstBuilder, MemFlagsData, Opcode, Signature, TrapCode, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;

use crate::forms::{Form, Immediate};
use crate::{Case, Dice, Operand, values};

/// Appends instructions to one function of a case.
pub struct Writer {
    /// The type of an address.
    pub pointer: Type,
    /// The address of the buffer: every function's first parameter.
    pub base: Value,
    pub(crate) function: Function,
    pub(crate) block: Block,
    /// Whether inputs and outputs name their alias regions.
    pub(crate) names_regions: bool,
    /// The scale of dynamic vectors, for which the buffer is laid out.
    pub(crate) vector_scale: u32,
    /// The buffer's layout so far, and the finished functions.
    case: Case,
}

/// The address and flags of a memory access.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub base: Value,
    pub offset: i32,
    pub flags: MemFlagsData,
}

/// An alias region. Each byte of a case's memory belongs to exactly one, whether or not its accesses name the region.
#[derive(Clone, Copy)]
pub(crate) struct Region(u32);

impl Region {
    pub const INPUTS: Self = Self(0);
    const OUTPUTS: Self = Self(1);

    pub fn any(dice: &mut Dice) -> Self {
        Self(dice.below(4))
    }
}

pub(crate) fn block_arguments(values: &[Value]) -> Vec<BlockArg> {
    values.iter().copied().map(BlockArg::Value).collect()
}

impl Writer {
    /// Starts a case.
    pub fn new(name: &str, pointer: Type) -> Self {
        let case = Case { functions: Vec::new(), len: 0, operands: Vec::new() };
        Self::start(name, Self::signature(pointer, CallConv::SystemV, &[], &[]), case)
    }

    /// Starts a case that may have dynamic vectors, and that is valid only at this scale.
    pub(crate) fn with_scale(name: &str, pointer: Type, vector_scale: u32) -> Self {
        Self { vector_scale, ..Self::new(name, pointer) }
    }

    fn start(name: &str, signature: Signature, case: Case) -> Self {
        let mut function = Function::with_name_signature(UserFuncName::testcase(name), signature.clone());
        let block = function.dfg.make_block();
        function.layout.append_block(block);
        for parameter in &signature.params {
            function.dfg.append_block_param(block, parameter.value_type);
        }
        let base = function.dfg.block_params(block)[0];
        Self {
            pointer: signature.params[0].value_type,
            base,
            function,
            block,
            names_regions: false,
            vector_scale: 1,
            case,
        }
    }

    fn signature(pointer: Type, call_conv: CallConv, parameters: &[Type], results: &[Type]) -> Signature {
        let params = [pointer].iter().chain(parameters).copied().map(AbiParam::new).collect();
        Signature { params, returns: results.iter().copied().map(AbiParam::new).collect(), call_conv }
    }

    /// Adds a function that takes the buffer's address and `parameters`. `body` gets the values of `parameters`, and
    /// must terminate every block.
    pub fn callee(
        &mut self,
        call_conv: CallConv,
        parameters: &[Type],
        results: &[Type],
        body: impl FnOnce(&mut Writer, &[Value]),
    ) -> FuncRef {
        let name = format!("{}_{}", self.name(), self.function.dfg.ext_funcs.len());
        let signature = Self::signature(self.pointer, call_conv, parameters, results);
        let placeholder = Case { functions: Vec::new(), len: 0, operands: Vec::new() };
        let mut callee =
            Self::start(&name, signature.clone(), std::mem::replace(&mut self.case, placeholder));
        (callee.names_regions, callee.vector_scale) = (self.names_regions, self.vector_scale);
        let parameters = callee.function.dfg.block_params(callee.block)[1..].to_vec();
        body(&mut callee, &parameters);
        self.case = callee.case;
        self.case.functions.push(callee.function);
        let signature = self.function.import_signature(signature);
        let name = ExternalName::testcase(name);
        self.function.import_function(ExtFuncData { name, signature, colocated: true, patchable: false })
    }

    /// Sets `extension` on the integer parameters and results of the last function that [`Self::callee`] made. The
    /// caller's declaration gets it on non-integers too: it has no effect on them, and the verifier allows it only in a
    /// declaration.
    pub(crate) fn extend_values(&mut self, callee: FuncRef, extension: ArgumentExtension) {
        let defined = &mut self.case.functions.last_mut().expect("a callee").signature;
        let values = defined.params[1..].iter_mut().chain(&mut defined.returns);
        values.filter(|value| value.value_type.is_int()).for_each(|value| value.extension = extension);
        let declared = self.function.dfg.ext_funcs[callee].signature;
        let declared = &mut self.function.dfg.signatures[declared];
        declared.params[1..]
            .iter_mut()
            .chain(&mut declared.returns)
            .for_each(|value| value.extension = extension);
    }

    /// Calls a function made by [`Self::callee`].
    pub fn call(&mut self, callee: FuncRef, arguments: &[Value]) -> Vec<Value> {
        let arguments = [&[self.base], arguments].concat();
        let call = self.at().ins().call(callee, &arguments);
        self.results(call)
    }

    /// Returns from the current block, and ends the case.
    pub fn finish(mut self) -> Case {
        self.at().ins().return_(&[]);
        self.into_case()
    }

    pub(crate) fn into_case(mut self) -> Case {
        self.case.functions.insert(0, self.function);
        self.case.len = self.case.len.max(16);
        self.case
    }

    /// A cursor at the end of the current block.
    pub fn at(&mut self) -> FuncCursor<'_> {
        FuncCursor::new(&mut self.function).at_bottom(self.block)
    }

    /// Appends a block with these parameters, and stays in the current one.
    pub fn new_block(&mut self, parameters: &[Type]) -> Block {
        let block = self.function.dfg.make_block();
        self.function.layout.append_block(block);
        for &ty in parameters {
            self.function.dfg.append_block_param(block, ty);
        }
        block
    }

    /// Moves to `block`, and returns its parameters.
    pub fn enter(&mut self, block: Block) -> Vec<Value> {
        self.block = block;
        self.function.dfg.block_params(block).to_vec()
    }

    pub(crate) fn name(&self) -> String {
        self.function.name.to_string()[1..].to_owned()
    }

    pub(crate) fn type_of(&self, value: Value) -> Type {
        self.function.dfg.value_type(value)
    }

    pub(crate) fn results(&self, inst: Inst) -> Vec<Value> {
        self.function.dfg.inst_results(inst).to_vec()
    }

    /// Reserves aligned bytes in the buffer, with a gap after them, and returns their offset.
    pub fn reserve(&mut self, bytes: u32) -> i32 {
        let offset = self.case.len;
        self.case.len += (bytes as usize + 1).next_multiple_of(16);
        offset as i32
    }

    /// Declares an operand of type `ty` at `offset`, which the case's inputs then fill.
    pub fn declare(&mut self, offset: i32, ty: Type) {
        self.case.operands.push(Operand { offset: offset as usize, ty });
    }

    /// Loads a new operand.
    pub fn input(&mut self, ty: Type) -> Value {
        self.input_with(ty, MemFlagsData::new().with_notrap())
    }

    pub(crate) fn input_with(&mut self, ty: Type, flags: MemFlagsData) -> Value {
        let (base, offset) = (self.base, self.reserve(self.fixed(ty).bytes()));
        self.declare(offset, self.fixed(ty));
        let flags = if self.names_regions { self.in_region(flags, Region::INPUTS) } else { flags };
        self.at().ins().load(ty, flags, base, offset)
    }

    /// Stores a result in a newly reserved part of the buffer.
    pub fn output(&mut self, value: Value) {
        let (base, offset) = (self.base, self.reserve(self.fixed(self.type_of(value)).bytes()));
        let flags = MemFlagsData::new().with_notrap();
        let flags = if self.names_regions { self.in_region(flags, Region::OUTPUTS) } else { flags };
        self.at().ins().store(flags, value, base, offset);
    }

    pub(crate) fn in_region(&mut self, flags: MemFlagsData, Region(user_id): Region) -> MemFlagsData {
        let data = AliasRegionData { user_id, description: format!("r{user_id}").into() };
        flags.with_alias_region(Some(self.function.dfg.alias_regions.insert(data)))
    }

    /// An integer that equals `x` in a way that no optimizer recognizes. It relies on bit 1 of a square being zero.
    pub(crate) fn disguised(&mut self, x: Value) -> Value {
        let square = self.at().ins().imul(x, x);
        let zero = self.at().ins().band_imm_u(square, 2);
        self.at().ins().bxor(x, zero)
    }

    /// A constant with these lanes.
    pub fn constant(&mut self, ty: Type, lanes: &[u128]) -> Value {
        let bits = lanes[0] & values::ones(ty.lane_bits());
        match ty {
            I8 | I16 | I32 | I64 => self.at().ins().iconst(ty, bits as i64),
            I128 => {
                let [low, high] = [bits, bits >> 64].map(|half| self.constant(I64, &[half]));
                self.at().ins().iconcat(low, high)
            }
            F16 => self.at().ins().f16const(Ieee16::with_bits(bits as u16)),
            F32 => self.at().ins().f32const(Ieee32::with_bits(bits as u32)),
            F64 => self.at().ins().f64const(Ieee64::with_bits(bits as u64)),
            _ => {
                let size = ty.lane_type().bytes() as usize;
                let bytes = lanes.iter().flat_map(|lane| lane.to_le_bytes().into_iter().take(size));
                let handle = self.function.dfg.constants.insert(bytes.collect());
                if ty == F128 {
                    self.at().ins().f128const(handle)
                } else {
                    self.at().ins().vconst(ty, handle)
                }
            }
        }
    }

    /// A constant with `bits` in every lane.
    pub fn uniform(&mut self, ty: Type, bits: u128) -> Value {
        self.constant(ty, &vec![bits; ty.lane_count() as usize])
    }

    /// An instruction with one operand and no immediate.
    pub fn unary(&mut self, opcode: Opcode, control: Type, x: Value) -> Value {
        let inst = self.at().ins().Unary(opcode, control, x).0;
        self.function.dfg.first_result(inst)
    }

    /// An instruction whose first operand has the controlling type.
    pub fn binary(&mut self, opcode: Opcode, x: Value, y: Value) -> Value {
        let control = self.type_of(x);
        let inst = self.at().ins().Binary(opcode, control, x, y).0;
        self.function.dfg.first_result(inst)
    }

    /// Converts a vector lane by lane, as front ends do. For each `i` in `lanes`, lane `first + i` of `source` is
    /// converted and inserted as lane `i` of `start`.
    pub fn convert_lanes(
        &mut self,
        opcode: Opcode,
        source: Value,
        first: u8,
        start: Value,
        lanes: &[u8],
    ) -> Value {
        let to = self.type_of(start).lane_type();
        lanes.iter().fold(start, |vector, &lane| {
            let scalar = self.at().ins().extractlane(source, first + lane);
            let converted = self.unary(opcode, to, scalar);
            self.at().ins().insertlane(vector, converted, lane)
        })
    }

    /// An instruction that does not access memory.
    pub(crate) fn operation(&mut self, form: &Form, immediate: Immediate, operands: &[Value]) -> Vec<Value> {
        let &Form { opcode, control, .. } = form;
        let flags = self.flags(MemFlagsData::new(), immediate);
        let mask = match immediate {
            Immediate::Mask(mask) => Some(self.function.dfg.immediates.push(mask[..].into())),
            _ => None,
        };
        let mut cursor = self.at();
        let ins = cursor.ins();
        let (inst, _) = match (immediate, operands, mask) {
            (_, &[x, y], Some(mask)) => ins.Shuffle(opcode, control, mask, x, y),
            (Immediate::Int(condition), &[x, y], _) => ins.IntCompare(opcode, control, condition, x, y),
            (Immediate::Float(condition), &[x, y], _) => ins.FloatCompare(opcode, control, condition, x, y),
            (Immediate::Lane(lane), &[x], _) => ins.BinaryImm8(opcode, control, lane, x),
            (Immediate::Lane(lane), &[x, y], _) => ins.TernaryImm8(opcode, control, lane, x, y),
            (_, &[x], _) if opcode == Opcode::Bitcast => ins.LoadNoOffset(opcode, control, flags, x),
            (_, &[x, y], _) if form.format == Format::IntAddTrap => {
                ins.IntAddTrap(opcode, control, TrapCode::unwrap_user(7), x, y)
            }
            (_, &[x], _) => ins.Unary(opcode, control, x),
            (_, &[x, y], _) => ins.Binary(opcode, control, x, y),
            (_, &[x, y, z], _) => ins.Ternary(opcode, control, x, y, z),
            _ => unreachable!("{form} with {} operands", operands.len()),
        };
        self.results(inst)
    }

    /// An instruction that accesses memory.
    pub(crate) fn access(
        &mut self,
        form: &Form,
        immediate: Immediate,
        operands: &[Value],
        place: Place,
    ) -> Vec<Value> {
        let control = if form.control.is_invalid() { self.pointer } else { form.control };
        let (opcode, flags, offset) = (form.opcode, self.flags(place.flags, immediate), place.offset.into());
        let address = match form.is_atomic() {
            true => self.at().ins().iadd_imm_s(place.base, i64::from(place.offset)),
            false => place.base,
        };
        let mut cursor = self.at();
        let ins = cursor.ins();
        let (inst, _) = match (form.format, immediate, operands) {
            (Format::Load, ..) => ins.Load(opcode, control, flags, offset, address),
            (Format::LoadNoOffset, ..) => ins.LoadNoOffset(opcode, control, flags, address),
            (Format::Store, _, &[x]) => ins.Store(opcode, control, flags, offset, x, address),
            (Format::StoreNoOffset, _, &[x]) => ins.StoreNoOffset(opcode, control, flags, x, address),
            (_, Immediate::Atomic(op, _), &[x]) => ins.AtomicRmw(opcode, control, flags, op, address, x),
            (_, _, &[expected, x]) => ins.AtomicCas(opcode, control, flags, address, expected, x),
            _ => unreachable!("{form} with {} operands", operands.len()),
        };
        self.results(inst)
    }

    fn flags(&mut self, flags: MemFlagsData, immediate: Immediate) -> cranelift_codegen::ir::MemFlags {
        let flags = immediate.order().map_or(flags, |order| flags.with_endianness(order));
        self.function.dfg.mem_flags.insert_unchecked(flags)
    }
}
