//! The Rust side of the terms that `rules/primitives.isle` declares.

use cranelift_codegen::ir::{
    ConstantData, Endianness, ExternalName, GlobalValueData, StackSlotData, StackSlotKind,
};
use eyot_ir::policy::Threads;
use eyot_ir::terms::*;
use eyot_ir::working::{from_bytes, low_bits, make_value, resized, sign_extend};

use super::lanes::{Lane, Lanes, commonest};
use super::{Pass, Results, Rewriter, rules};
use crate::ATOMIC_LOCK;
use crate::decide::Query;

/// Each byte of a mask must be able to index the lanes of two vectors.
const MAX_SHUFFLE_LANES: u32 = 128;

impl Rewriter<'_> {
    /// A constant whose lanes have these bits.
    fn constant_of(&mut self, ty: Type, lanes: impl Iterator<Item = u128>) -> Value {
        let size = ty.lane_type().bytes() as usize;
        let bytes: ConstantData = lanes.flat_map(|lane| lane.to_le_bytes().into_iter().take(size)).collect();
        if ty.is_vector() || ty == F128 {
            let opcode = if ty == F128 { Opcode::F128const } else { Opcode::Vconst };
            let constant_handle = self.func.dfg.constants.insert(bytes);
            return self.build(ty, InstructionData::UnaryConst { opcode, constant_handle });
        }
        rules::Context::constant(self, ty, from_bytes(bytes.as_slice()))
    }

    fn intern(&mut self, flags: MemFlagsData) -> MemFlags {
        self.func.dfg.mem_flags.insert(flags).unwrap_or_else(|_| {
            self.error = Some(eyot_ir::Error::too_many_memory_flags());
            MemFlags::from_u32(0)
        })
    }

    fn inserted_chain(&self, vector: Value) -> impl Iterator<Item = (Value, Value, u32)> {
        let step = |vector: Value| match self.dfg().insts[self.dfg().value_def(vector).inst()?] {
            InstructionData::TernaryImm8 { args: [rest, scalar], imm, .. } => {
                Some((rest, scalar, imm.into()))
            }
            _ => None,
        };
        let bound = self.dfg().value_type(vector).lane_count() as usize;
        std::iter::successors(step(vector), move |&(rest, ..)| step(rest)).take(bound)
    }
}

impl rules::Context for Rewriter<'_> {
    eyot_ir::type_terms!();
    eyot_ir::value_terms!();

    // Instructions

    fn inst_data_value(&mut self, value: Value) -> Option<(Type, InstructionData)> {
        let inst = self.dfg().value_def(value).inst()?;
        self.only_result(inst).map(|_| (self.dfg().value_type(value), self.dfg().insts[inst]))
    }
    fn inst_data(&mut self, inst: Inst) -> InstructionData {
        self.dfg().insts[inst]
    }
    fn opcode_of(&mut self, value: Value) -> Option<Opcode> {
        Some(self.dfg().insts[self.dfg().value_def(value).inst()?].opcode())
    }
    fn widest_vector(&mut self, value: Value) -> Option<Type> {
        Some(Query::of(self.dfg(), self.dfg().value_def(value).inst()?)?.widest())
    }
    fn make_inst(&mut self, ty: Type, data: &InstructionData) -> Value {
        self.build(ty, *data)
    }
    fn make_skeleton_inst(&mut self, data: &InstructionData) -> Inst {
        self.build_inst(*data)
    }
    fn result(&mut self, inst: Inst, index: u32) -> Value {
        self.resolve(self.dfg().inst_results(inst)[index as usize])
    }
    fn pack_value_array_2_ctor(&mut self, a: Value, b: Value) -> ValueArray2 {
        [a, b]
    }
    fn pack_value_array_3_ctor(&mut self, a: Value, b: Value, c: Value) -> ValueArray3 {
        [a, b, c]
    }
    fn no_results(&mut self) -> Results {
        [None, None]
    }
    fn two_results(&mut self, first: Value, second: Value) -> Results {
        [Some(first), Some(second)]
    }
    fn same_value(&mut self, a: Value, b: Value) -> bool {
        a == b
    }
    fn same_type(&mut self, a: Type, b: Type) -> bool {
        a == b
    }
    fn unsigned_condition(&mut self, condition: &IntCC) -> IntCC {
        condition.unsigned()
    }

    // The target

    fn holding(&mut self, ty: Type) -> Holding {
        self.target.holding(ty)
    }
    fn legal(&mut self, opcode: &Opcode, ty: Type, from: Type) -> bool {
        self.target.is_legal(Query { opcode: *opcode, ty, from })
    }
    fn supports(&mut self, opcode: &Opcode, ty: Type, from: Type) -> bool {
        self.target.supports(Query { opcode: *opcode, ty, from })
    }
    fn legal_resized(&mut self, opcode: &Opcode, ty: Type, from: Type, bits: u32) -> Option<u32> {
        let query = Query { opcode: *opcode, ty, from };
        let widest = Some(query.widest()).filter(|widest| widest.is_vector() && widest.lane_bits() < bits)?;
        self.target
            .is_legal(query.scaled(widest, resized(widest, bits).lane_count()))
            .then_some(widest.bits())
    }
    fn has_int_condition(&mut self, condition: &IntCC, ty: Type) -> bool {
        self.target.policy.has_int_condition(*condition, ty)
    }
    fn has_float_condition(&mut self, condition: &FloatCC, ty: Type) -> bool {
        self.target.policy.has_float_condition(*condition, ty)
    }
    fn has_wide_division(&mut self, ty: Type) -> bool {
        self.target.policy.has_wide_division(ty)
    }
    fn nan_result(&mut self, value: Value) -> NanResult {
        let inst = self.dfg().value_def(value).unwrap_inst();
        let Query { opcode, ty, from } = Query::of(self.dfg(), inst).expect("arithmetic poses a question");
        self.target.policy.nan_result(opcode, ty.lane_type(), from.lane_type())
    }
    fn pointer_type(&mut self) -> Type {
        self.target.machine.pointer
    }
    fn machine_is_big(&mut self) -> bool {
        self.target.machine.byte_order == Endianness::Big
    }
    fn has_threads(&mut self) -> bool {
        self.target.machine.threads == Threads::Shared
    }
    fn nans_are_canonical(&mut self) -> bool {
        matches!(self.pass, Pass::Raise { canonical_nans: true })
    }

    fn views_wait(&mut self) -> bool {
        !matches!(self.pass, Pass::Finish | Pass::Reassemble(_))
    }

    // Constants

    fn constant(&mut self, ty: Type, bits: u128) -> Value {
        let data = match ty {
            I8 | I16 | I32 | I64 => InstructionData::UnaryImm {
                opcode: Opcode::Iconst,
                imm: Imm64::new((bits & low_bits(ty.bits())) as i64),
            },
            I128 => {
                let args = [self.constant(I64, bits), self.constant(I64, bits >> 64)];
                InstructionData::Binary { opcode: Opcode::Iconcat, args }
            }
            F16 => {
                InstructionData::UnaryIeee16 { opcode: Opcode::F16const, imm: Ieee16::with_bits(bits as u16) }
            }
            F32 => {
                InstructionData::UnaryIeee32 { opcode: Opcode::F32const, imm: Ieee32::with_bits(bits as u32) }
            }
            F64 => {
                InstructionData::UnaryIeee64 { opcode: Opcode::F64const, imm: Ieee64::with_bits(bits as u64) }
            }
            _ => return self.constant_of(ty, std::iter::repeat_n(bits, ty.lane_count() as usize)),
        };
        self.build(ty, data)
    }
    fn constant_lanes(&mut self, ty: Type, source: Constant, first: u32) -> Value {
        let lanes = self.dfg().constants.get(source).as_slice().chunks(ty.lane_type().bytes() as usize);
        let lanes: Vec<u128> =
            lanes.map(from_bytes).cycle().skip(first as usize).take(ty.lane_count() as usize).collect();
        self.constant_of(ty, lanes.into_iter())
    }
    fn unfolded_subvector(&mut self, ty: Type, arg: Value, first: u32) -> Value {
        let data = InstructionData::BinaryImm8 { opcode: Opcode::ExtractVector, arg, imm: first as u8 };
        let value = make_value(&mut self.func.dfg, data, ty);
        self.place(self.dfg().value_def(value).unwrap_inst());
        value
    }
    fn splat_type(&mut self, ty: Type, constant: Constant) -> Option<Type> {
        let bytes = self.dfg().constants.get(constant).as_slice();
        let repeats = |size: usize| size < bytes.len() && bytes[size..] == bytes[..bytes.len() - size];
        let lane = [I8, I16, I32, I64].into_iter().find(|lane| repeats(lane.bytes() as usize))?;
        lane.by(ty.bits() / lane.bits())
    }
    fn evaluate(&mut self, opcode: &Opcode, ty: Type, a: u128, b: u128) -> Option<u128> {
        let amount = b as u32 % ty.bits();
        Some(match opcode {
            Opcode::Iadd => a.wrapping_add(b),
            Opcode::Isub => a.wrapping_sub(b),
            Opcode::Imul => a.wrapping_mul(b),
            Opcode::Band => a & b,
            Opcode::Bor => a | b,
            Opcode::Bxor => a ^ b,
            Opcode::Ishl => a << amount,
            Opcode::Ushr => a >> amount,
            Opcode::Sshr => (sign_extend(a, ty.bits()) >> amount).cast_unsigned(),
            _ => return None,
        })
    }

    // Lanes

    fn inserted_lane(&mut self, vector: Value, index: u32) -> Option<Value> {
        self.inserted_chain(vector).find(|&(.., lane)| lane == index).map(|(_, scalar, _)| scalar)
    }
    fn without_inserts_from(&mut self, vector: Value, first: u32) -> Value {
        self.inserted_chain(vector)
            .take_while(|&(.., lane)| lane >= first)
            .last()
            .map_or(vector, |(rest, ..)| rest)
    }

    // Shuffle masks

    fn mask_lane(&mut self, mask: Immediate, lane: u32) -> u32 {
        self.dfg().immediates[mask].as_slice()[lane as usize].into()
    }
    fn strided_mask(&mut self, count: u32, first: u32, step: u32) -> Immediate {
        self.make_mask((0..count).map(|lane| (first + lane * step) % (2 * count)))
    }
    fn repeating_mask(&mut self, count: u32, period: u32) -> Immediate {
        self.make_mask((0..count).map(|lane| lane % period))
    }
    fn reversing_mask(&mut self, count: u32, group: u32) -> Immediate {
        self.make_mask((0..count).map(|lane| lane ^ (group - 1)))
    }
    fn concat_mask(&mut self, count: u32, used: u32) -> Immediate {
        self.make_mask(
            (0..count).map(|lane| lane / used % 2 * count + lane / (2 * used) * used + lane % used),
        )
    }
    fn widened_mask(&mut self, mask: Immediate, count: u32) -> Immediate {
        let mask = self.read_mask(mask);
        let used = mask.len() as u32;
        self.make_mask(mask.into_iter().map(|index| index / used * count + index % used).chain(used..count))
    }
    fn finer_mask(&mut self, mask: Immediate, parts: u32) -> Immediate {
        self.make_mask(self.read_mask(mask).into_iter().flat_map(|index| index * parts..(index + 1) * parts))
    }
    fn half_reads(&mut self, mask: Immediate, half: u32, operand: u32) -> bool {
        self.read_half(mask, half).any(|(_, read, _)| read == operand)
    }
    fn half_mask(&mut self, mask: Immediate, half: u32, operand: u32) -> Immediate {
        let lanes: Vec<_> = self.read_half(mask, half).collect();
        // Lanes from the other operand are overwritten later. Filling them with an index that is in use
        // avoids reading another half.
        let filler = lanes.iter().find(|lane| lane.1 == operand).map_or(0, |lane| lane.2);
        self.make_mask(lanes.into_iter().map(|(_, read, index)| if read == operand { index } else { filler }))
    }
    fn within_one_half(&mut self, mask: Immediate, half: u32, operand: u32) -> Option<u32> {
        let count = self.dfg().immediates[mask].len() as u32 / 2;
        let mut read = self.read_half(mask, half).filter(|lane| lane.1 == operand).map(|lane| lane.2);
        read.next().filter(|first| read.all(|index| index / count == first / count))
    }
    fn halves_mask(&mut self, mask: Immediate, half: u32) -> Immediate {
        let count = self.dfg().immediates[mask].len() as u32 / 2;
        self.make_mask(self.read_half(mask, half).map(|(_, operand, index)| operand * count + index % count))
    }
    fn blend_mask(&mut self, mask: Immediate, half: u32) -> Immediate {
        let count = self.dfg().immediates[mask].len() as u32 / 2;
        self.make_mask(self.read_half(mask, half).map(|(lane, operand, _)| operand * count + lane))
    }
    fn is_identity(&mut self, mask: Immediate) -> bool {
        self.dfg().immediates[mask].iter().enumerate().all(|(lane, &index)| lane == usize::from(index))
    }
    fn reads(&mut self, mask: Immediate, operand: u32) -> bool {
        self.half_reads(mask, 0, operand) || self.half_reads(mask, 1, operand)
    }
    fn one_operand_mask(&mut self, mask: Immediate) -> Immediate {
        let mask = self.read_mask(mask);
        self.make_mask(mask.iter().map(|index| index % mask.len() as u32))
    }
    fn swizzle_mask(&mut self, indices: Constant) -> Option<Immediate> {
        let indices: Vec<u32> = self.dfg().constants.get(indices).iter().map(|&index| index.into()).collect();
        indices.iter().all(|&index| index < 16).then(|| self.make_mask(indices))
    }

    // Lists of lanes

    fn chain_lanes(&mut self, vector: Value) -> Option<Lanes> {
        self.lane_lists.read_chain(&self.func.dfg, vector)
    }
    fn list_length(&mut self, lanes: Lanes) -> u32 {
        lanes.count
    }
    fn inserts_spent(&mut self, lanes: Lanes) -> u32 {
        lanes.inserts
    }
    fn list_halves(&mut self, lanes: Lanes) -> Option<(Lanes, Lanes)> {
        (lanes.count >= 4).then(|| lanes.halves())
    }
    fn converted(&mut self, lanes: Lanes) -> Option<(Opcode, Type, Lanes)> {
        self.lane_lists.conversion(&self.func.dfg, lanes)
    }
    fn run_of(&mut self, lanes: Lanes) -> Option<(Value, u32)> {
        let list = self.lane_lists.get(lanes);
        let Lane::Of { vector, index: first } = list[0] else { return None };
        let is_run = (first..).zip(list).all(|(index, &lane)| lane == Lane::Of { vector, index });
        (is_run && first.is_multiple_of(lanes.count)).then_some((vector, first))
    }
    fn commonest_scalar(&mut self, lanes: Lanes) -> Option<Value> {
        commonest(self.lane_lists.get(lanes), |lane| {
            if let Lane::Scalar(scalar) = lane { Some(scalar) } else { None }
        })
    }
    fn commonest_vectors(&mut self, lanes: Lanes) -> Option<(Value, Value)> {
        let source = |lane| match lane {
            Lane::Of { vector, .. } => (self.dfg().value_type(vector).lane_count().max(lanes.count)
                <= MAX_SHUFFLE_LANES)
                .then_some(vector),
            _ => None,
        };
        let first = commonest(self.lane_lists.get(lanes), source)?;
        let second =
            commonest(self.lane_lists.get(lanes), |lane| source(lane).filter(|&vector| vector != first));
        Some((first, second.unwrap_or(first)))
    }
    fn missed_count(&mut self, lanes: Lanes, base: &rules::Base) -> u32 {
        self.lane_lists.get(lanes).iter().filter(|&&lane| !covers(base, lane)).count() as u32
    }
    fn list_constant(&mut self, ty: Type, lanes: Lanes) -> Value {
        let bits = |&lane: &Lane| if let Lane::Constant(bits) = lane { bits } else { 0 };
        self.constant_of(ty, self.lane_lists.get(lanes).iter().map(bits).collect::<Vec<_>>().into_iter())
    }
    fn list_mask(&mut self, lanes: Lanes, x: Value, y: Value, count: u32) -> Immediate {
        let index = |lane: u32| match self.lane_lists.get(lanes).get(lane as usize) {
            Some(&Lane::Of { vector, index }) if vector == x => index,
            Some(&Lane::Of { vector, index }) if vector == y => count + index,
            _ => lane,
        };
        self.make_mask((0..count).map(index).collect::<Vec<_>>())
    }
    fn insert_missed(&mut self, mut vector: Value, lanes: Lanes, base: &rules::Base) -> Value {
        let ty = self.dfg().value_type(vector);
        for (index, lane) in
            (0..).zip(self.lane_lists.get(lanes).to_vec()).filter(|&(_, lane)| !covers(base, lane))
        {
            let scalar = match lane {
                Lane::Constant(bits) => self.constant(ty.lane_type(), bits),
                Lane::Of { vector, index } => rules::constructor_lane_at(self, vector, index),
                Lane::Scalar(scalar) => scalar,
            };
            vector = rules::constructor_with_lane_at(self, vector, scalar, index);
        }
        vector
    }

    // Memory

    fn names_big(&mut self, flags: MemFlags) -> bool {
        self.dfg().mem_flags[flags].explicit_endianness() == Some(Endianness::Big)
    }
    fn is_big(&mut self, flags: MemFlags) -> bool {
        self.dfg().mem_flags[flags].endianness(self.target.machine.byte_order) == Endianness::Big
    }
    fn in_other_order(&mut self, flags: MemFlags) -> MemFlags {
        // `MemFlagsData` cannot clear a byte order, so the other flags are copied one by one.
        let old = self.dfg().mem_flags[flags];
        let mut new =
            MemFlagsData::new().with_trap_code(old.trap_code()).with_alias_region(old.alias_region());
        new = if old.aligned() { new.with_aligned() } else { new };
        new = if old.readonly() { new.with_readonly() } else { new };
        new = if old.can_move() { new.with_can_move() } else { new };
        let own = self.target.machine.byte_order;
        let other = if own == Endianness::Big { Endianness::Little } else { Endianness::Big };
        self.intern(if old.endianness(own) == own { new.with_endianness(other) } else { new })
    }
    fn may_be_misaligned(&mut self, ty: Type, flags: MemFlags) -> bool {
        self.target.may_be_misaligned(ty, self.dfg().mem_flags[flags])
    }
    fn as_aligned(&mut self, flags: MemFlags) -> MemFlags {
        self.intern(self.dfg().mem_flags[flags].with_aligned())
    }
    fn cast_flags(&mut self, ty: Type, from: Type, big: bool) -> MemFlags {
        let order = if big { Endianness::Big } else { Endianness::Little };
        let flags = MemFlagsData::new();
        self.intern(if ty.lane_count() == from.lane_count() { flags } else { flags.with_endianness(order) })
    }
    fn trusted(&mut self) -> MemFlags {
        self.intern(MemFlagsData::trusted())
    }
    fn scratch(&mut self, bytes: u32) -> Value {
        let slots = &mut self.func.stencil.sized_stack_slots;
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 4);
        let stack_slot = *self.scratch_slots.entry(self.depth).or_insert_with(|| slots.push(empty));
        slots[stack_slot].size = slots[stack_slot].size.max(bytes);
        let address = InstructionData::StackAddr { opcode: Opcode::StackAddr, stack_slot, offset: 0.into() };
        self.build(self.target.machine.pointer, address)
    }
    fn lock_symbol(&mut self) -> GlobalValue {
        *self.lock.get_or_insert_with(|| {
            let name = ExternalName::testcase(ATOMIC_LOCK);
            self.func.create_global_value(GlobalValueData::Symbol {
                name,
                offset: 0.into(),
                colocated: false,
                tls: false,
            })
        })
    }

    // Control flow

    fn new_block(&mut self) -> Block {
        let block = self.func.dfg.make_block();
        if self.func.layout.is_cold(self.block) {
            self.func.layout.set_cold(block);
        }
        block
    }
    fn cold_block(&mut self) -> Block {
        let block = self.func.dfg.make_block();
        self.func.layout.set_cold(block);
        block
    }
    fn param(&mut self, block: &Block, ty: Type) -> Value {
        self.append_param(*block, ty)
    }
    fn enter(&mut self, block: &Block) {
        self.enter_block(*block);
    }
    fn edge_to(&mut self, block: &Block) -> BlockCall {
        self.func.dfg.block_call(*block, &[])
    }
    fn passing(&mut self, edge: BlockCall, value: Value) -> BlockCall {
        self.append_argument(edge, value)
    }
}

fn covers(base: &rules::Base, lane: Lane) -> bool {
    match (base, lane) {
        (rules::Base::Constant, Lane::Constant(_)) => true,
        (rules::Base::Splat { x }, Lane::Scalar(scalar)) => *x == scalar,
        (rules::Base::Shuffle { x, y }, Lane::Of { vector, .. }) => vector == *x || vector == *y,
        _ => false,
    }
}
