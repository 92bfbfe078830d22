//! A function to test, and the buffers to call it with.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, Endianness, Function, InstBuilder, InstructionData, MemFlagsData, Opcode, Signature, Type,
};
use cranelift_codegen::isa::CallConv;

use crate::{Dice, values};

/// A value that a case reads from its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The operand's offset in the buffer.
    pub offset: usize,
    /// The operand's type.
    pub ty: Type,
}

/// A function that takes the address of a buffer, aligned to 16 bytes, and returns nothing.
#[derive(Clone, Debug)]
pub struct Case {
    /// The function under test, followed by its callees, whose names start with its name.
    pub functions: Vec<Function>,
    /// The size of the buffer.
    pub len: usize,
    /// The parts of the buffer that get edge-case values instead of noise.
    pub operands: Vec<Operand>,
}

/// Marks every callee as `colocated`. Pulley treats any other callee as a host function.
pub fn colocate_callees(function: &mut Function) {
    function.dfg.ext_funcs.values_mut().for_each(|callee| callee.colocated = true);
}

impl Case {
    /// Wraps an existing function as a case. Its operands are what its entry block loads directly from its parameter.
    pub fn adopt(function: Function, len: usize) -> Self {
        let (dfg, layout) = (&function.dfg, &function.layout);
        let entry = layout.entry_block().expect("a function has a block");
        let operands = layout.block_insts(entry).filter_map(|inst| match dfg.insts[inst] {
            InstructionData::Load { opcode: Opcode::Load, arg, offset, .. }
                if arg == dfg.block_params(entry)[0] =>
            {
                let offset = usize::try_from(i32::from(offset)).ok()?;
                Some(Operand { offset, ty: dfg.value_type(dfg.first_result(inst)) })
            }
            _ => None,
        });
        Self { operands: operands.collect(), functions: vec![function], len }
    }

    /// Makes a case of a function with any signature, by loading its parameters and storing its results.
    pub fn wrap(mut function: Function, pointer: Type) -> Self {
        let signature = std::mem::replace(&mut function.signature, Signature::new(CallConv::SystemV));
        function.signature.params.push(AbiParam::new(pointer));
        let mut len = 0;
        let mut place = |parameter: &AbiParam| {
            let operand = Operand { offset: len, ty: parameter.value_type };
            len += (operand.ty.bytes() as usize + 1).next_multiple_of(16);
            operand
        };
        let operands: Vec<Operand> = signature.params.iter().map(&mut place).collect();
        let results: Vec<Operand> = signature.returns.iter().map(&mut place).collect();

        let entry = function.layout.entry_block().expect("a function has a block");
        let parameters = function.dfg.detach_block_params(entry).as_slice(&function.dfg.value_lists).to_vec();
        let (base, flags) =
            (function.dfg.append_block_param(entry, pointer), MemFlagsData::new().with_notrap());
        let mut cursor = FuncCursor::new(&mut function).at_first_insertion_point(entry);
        for (parameter, operand) in parameters.into_iter().zip(&operands) {
            cursor.ins().with_result(parameter).load(operand.ty, flags, base, operand.offset as i32);
        }
        for block in cursor.layout().blocks().collect::<Vec<_>>() {
            let last = cursor.layout().last_inst(block).expect("a block has a terminator");
            if cursor.func.dfg.insts[last].opcode() == Opcode::Return {
                cursor.goto_inst(last);
                for (value, result) in cursor.func.dfg.inst_args(last).to_vec().into_iter().zip(&results) {
                    cursor.ins().store(flags, value, base, result.offset as i32);
                }
                cursor.func.replace(last).return_(&[]);
            }
        }
        Self { functions: vec![function], len, operands }
    }

    /// The first function's name, without the `%`.
    pub fn name(&self) -> String {
        self.functions[0].name.to_string().trim_start_matches('%').to_owned()
    }

    /// Buffers with every pair of extreme values for the first two operands, followed by `random` random buffers.
    pub fn inputs(&self, random: usize, order: Endianness, dice: &mut Dice) -> Vec<Vec<u8>> {
        let lanes = self.operands.iter().take(2).map(|operand| operand.ty.lane_count() as usize).min();
        let pairings = 6_usize.pow(self.operands.len().min(2) as u32);
        let mut inputs = Vec::new();
        for round in 0..pairings.div_ceil(lanes.unwrap_or(1)) {
            inputs.push(self.fill(order, dice, |dice, index, lane, ty, _| {
                let pairing = round * lanes.unwrap_or(1) + lane;
                match index {
                    0 => values::extremes(ty)[pairing % 6],
                    1 => values::extremes(ty)[pairing / 6 % 6],
                    _ => values::lane(ty, dice),
                }
            }));
        }
        inputs.extend((0..random).map(|_| self.random_input(order, dice)));
        inputs
    }

    /// A buffer whose operands are biased towards edge cases.
    pub fn random_input(&self, order: Endianness, dice: &mut Dice) -> Vec<u8> {
        // Reductions and vector conditions need whole vectors that are zero, or nearly so.
        let is_sparse = dice.one_in(12);
        self.fill(order, dice, |dice, _, _, ty, earlier| match earlier {
            _ if is_sparse && !dice.one_in(8) => 0,
            Some(earlier) if dice.one_in(4) => values::relative(ty, earlier, dice),
            _ => values::lane(ty, dice),
        })
    }

    /// Builds a buffer, calling `choose` for each lane. `choose` gets the operand's index, the lane's index and type,
    /// and the same lane of the previous operand of this type.
    fn fill(
        &self,
        order: Endianness,
        dice: &mut Dice,
        mut choose: impl FnMut(&mut Dice, usize, usize, Type, Option<u128>) -> u128,
    ) -> Vec<u8> {
        // The rest of the buffer is noise, so that a store to the wrong address shows.
        let mut buffer = vec![0; self.len];
        fastrand::Rng::with_seed(dice.bits() as u64).fill(&mut buffer);
        let mut chosen: Vec<(Type, Vec<u128>)> = Vec::new();
        for (index, &Operand { offset, ty }) in self.operands.iter().enumerate() {
            let earlier = chosen.iter().rfind(|(other, _)| *other == ty).map(|(_, lanes)| lanes);
            let size = ty.lane_type().bytes() as usize;
            let lanes =
                buffer[offset..][..ty.bytes() as usize].chunks_mut(size).enumerate().map(|(lane, bytes)| {
                    let bits = choose(dice, index, lane, ty.lane_type(), earlier.map(|lanes| lanes[lane]));
                    bytes.copy_from_slice(&bits.to_le_bytes()[..size]);
                    if order == Endianness::Big {
                        bytes.reverse();
                    }
                    bits
                });
            chosen.push((ty, lanes.collect()));
        }
        buffer
    }
}
