//! A value of a type that a backend cannot pass crosses a call as integers, low half first.

use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Type, Value};
use cranelift_codegen::isa::CallConv;
use eyot_ir::stock::StockPolicy;

/// How the parameters of a signature are passed, or its results. Neither depends on the other, since a tail call
/// shares only the results with its caller.
#[derive(Clone, Copy)]
pub(super) struct Passing<'a> {
    policy: &'a dyn StockPolicy,
    convention: CallConv,
    declared: &'a [AbiParam],
    lanes: u32,
}

impl<'a> Passing<'a> {
    pub fn new(policy: &'a dyn StockPolicy, convention: CallConv, declared: &'a [AbiParam]) -> Self {
        Self {
            policy,
            convention,
            declared,
            lanes: declared.iter().map(|param| param.value_type.lane_count()).sum(),
        }
    }

    /// A vector of 128-bit lanes is held as those lanes.
    fn passes(&self, ty: Type) -> bool {
        self.policy.passes(
            self.convention,
            if ty.lane_bits() == 128 { ty.lane_type() } else { ty },
            self.lanes,
        )
    }

    pub fn is_as_declared(&self) -> bool {
        self.declared.iter().all(|param| self.passes(param.value_type))
    }

    pub fn flattened(self) -> impl Iterator<Item = AbiParam> {
        self.declared.iter().flat_map(move |&param| match param.value_type {
            ty if self.passes(ty) => std::iter::repeat_n(param, 1),
            ty if ty.lane_bits() == 128 => std::iter::repeat_n(AbiParam::new(I64), ty.bits() as usize / 64),
            ty => std::iter::repeat_n(AbiParam::new(ty.as_int()), 1),
        })
    }

    pub fn split_all(&self, cursor: &mut FuncCursor, values: &[Value]) -> Vec<Value> {
        let mut flat = Vec::new();
        values.iter().for_each(|&value| self.split(cursor, value, &mut flat));
        flat
    }

    fn split(&self, cursor: &mut FuncCursor, value: Value, flat: &mut Vec<Value>) {
        match cursor.func.dfg.value_type(value) {
            ty if self.passes(ty) => flat.push(value),
            ty if ty.is_vector() => {
                for index in 0..ty.lane_count() {
                    let lane = cursor.ins().extractlane(value, index as u8);
                    self.split(cursor, lane, flat);
                }
            }
            ty => {
                let cast =
                    ty.is_float().then(|| cursor.ins().bitcast(ty.as_int(), MemFlagsData::new(), value));
                let bits = cast.unwrap_or(value);
                match ty.bits() {
                    128 => flat.extend(<[Value; 2]>::from(cursor.ins().isplit(bits))),
                    _ => flat.push(bits),
                }
            }
        }
    }

    pub fn join_all(&self, cursor: &mut FuncCursor, flat: &[Value]) -> Vec<Value> {
        let mut flat = flat.iter().copied();
        let mut next = || flat.next().expect("there is a value for each piece");
        self.declared.iter().map(|param| self.join(cursor, param.value_type, &mut next)).collect()
    }

    fn join(&self, cursor: &mut FuncCursor, ty: Type, next: &mut dyn FnMut() -> Value) -> Value {
        if self.passes(ty) {
            return next();
        }
        if ty.is_vector() {
            let first = self.join(cursor, ty.lane_type(), next);
            return (1..ty.lane_count()).fold(cursor.ins().splat(ty, first), |vector, index| {
                let lane = self.join(cursor, ty.lane_type(), next);
                cursor.ins().insertlane(vector, lane, index as u8)
            });
        }
        let bits = if ty.bits() == 128 { cursor.ins().iconcat(next(), next()) } else { next() };
        if ty.is_float() { cursor.ins().bitcast(ty, MemFlagsData::new(), bits) } else { bits }
    }
}
