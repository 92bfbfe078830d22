//! Converts values to their carriers, and back.

use cranelift_codegen::ir::types::I128;
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, InstInserterBase, InstructionData, MemFlagsData, Opcode, Type, Value,
};
use eyot_ir::calls::struct_bytes;
use eyot_ir::working::{half, make_value};

use crate::memory::Writer;
use crate::plan::{Carried, Form};

impl Writer<'_> {
    /// Converts `values` to their carriers, and returns one value for each parameter in `list`. Padding is zero.
    pub(crate) fn send_all(&mut self, plan: &[Carried], values: &[Value], list: &[AbiParam]) -> Vec<Value> {
        let mut sent = vec![None; list.len()];
        for (carried, &value) in plan.iter().zip(values) {
            let carriers: Vec<AbiParam> = carried.carriers.iter().map(|&position| list[position]).collect();
            for (&position, carrier) in carried.carriers.iter().zip(self.send(carried, value, &carriers)) {
                sent[position] = Some(carrier);
            }
        }
        sent.into_iter()
            .zip(list)
            .map(|(value, param)| value.unwrap_or_else(|| self.zero(param.value_type)))
            .collect()
    }

    fn zero(&mut self, ty: Type) -> Value {
        let lane = self.cursor.ins().iconst(ty.lane_type(), 0);
        if ty.is_vector() { self.cursor.ins().splat(ty, lane) } else { lane }
    }

    pub(crate) fn receive_all(&mut self, plan: &[Carried], values: &[Value]) -> Vec<Value> {
        let receive = |carried: &Carried| {
            let carriers: Vec<Value> = carried.carriers.iter().map(|&position| values[position]).collect();
            self.receive(carried, &carriers)
        };
        plan.iter().map(receive).collect()
    }

    fn send(
        &mut self,
        &Carried { declared, form, .. }: &Carried,
        value: Value,
        carriers: &[AbiParam],
    ) -> Vec<Value> {
        let ty = declared.value_type;
        match (form, struct_bytes(&declared)) {
            (Form::Whole, _) => vec![value],
            (Form::Cast, _) => vec![self.cast(value, carriers[0].value_type)],
            (Form::Widened, _) => vec![self.cast_lanes(value, carriers[0].value_type)],
            (Form::Halves, _) => (0..ty.lane_count()).flat_map(|index| self.halves(value, index)).collect(),
            (Form::Parts, _) => self.parts(value, carriers[0].value_type),
            (Form::Copy, Some(bytes)) => vec![self.copy_of_struct(value, bytes)],
            (Form::AlignedCopy, _) => {
                let copy = self.aligned_temporary(ty.bytes(), ty.bytes());
                self.store(value, copy, 0);
                vec![copy]
            }
            (Form::Copy, None) => vec![self.spill(value)],
            (Form::Words, Some(bytes)) => self.read_words(value, bytes, carriers),
            (Form::Words, None) => {
                let copy = self.spill(value);
                self.read_words(copy, ty.bytes(), carriers)
            }
        }
    }

    fn receive(&mut self, &Carried { declared, form, .. }: &Carried, carriers: &[Value]) -> Value {
        let ty = declared.value_type;
        match (form, struct_bytes(&declared)) {
            (Form::Whole, _) | (Form::Copy, Some(_)) => carriers[0],
            (Form::Cast, _) => self.cast(carriers[0], ty),
            (Form::Widened, _) => self.cast_lanes(carriers[0], ty),
            (Form::Halves, _) => self.join_halves(ty, carriers),
            (Form::Parts, _) => self.join_parts(ty, carriers),
            (Form::Copy, None) | (Form::AlignedCopy, _) => self.load(ty, carriers[0], 0),
            (Form::Words, Some(bytes)) => self.write_words(bytes, carriers),
            (Form::Words, None) => {
                let copy = self.write_words(ty.bytes(), carriers);
                self.load(ty, copy, 0)
            }
        }
    }

    fn read_words(&mut self, address: Value, bytes: u32, carriers: &[AbiParam]) -> Vec<Value> {
        let read = |(index, &carrier): (u32, &AbiParam)| {
            let offset = index * carrier.value_type.bytes();
            match struct_bytes(&carrier) {
                Some(_) => self.displaced(address, offset),
                None => self.read_word(carrier.value_type, address, offset, bytes - offset),
            }
        };
        (0..).zip(carriers).map(read).collect()
    }

    /// Reassembles a value from entry-block parameters in a new stack slot, and returns its address.
    fn write_words(&mut self, bytes: u32, carriers: &[Value]) -> Value {
        let copy = self.local(bytes);
        let mut offset = 0;
        for &carrier in carriers {
            if self.is_struct_parameter(carrier) {
                let rest = self.displaced(copy, offset);
                self.copy(rest, carrier, bytes - offset);
            } else {
                self.store(carrier, copy, offset);
            }
            offset += self.type_of(carrier).bytes();
        }
        copy
    }

    fn is_struct_parameter(&self, value: Value) -> bool {
        let func = &self.cursor.func;
        struct_bytes(&func.signature.params[func.dfg.value_def(value).num()]).is_some()
    }

    fn cast(&mut self, value: Value, to: Type) -> Value {
        let integer = |ty: Type| Type::int(ty.bits() as u16).expect("only narrow values change their width");
        let from = self.type_of(value);
        if from.bits() == to.bits() {
            return self.bitcast(value, to);
        }
        let bits = self.bitcast(value, integer(from));
        let resized = match from.bits() < to.bits() {
            true => self.cursor.ins().uextend(integer(to), bits),
            false => self.cursor.ins().ireduce(integer(to), bits),
        };
        self.bitcast(resized, to)
    }

    fn cast_lanes(&mut self, value: Value, to: Type) -> Value {
        let cast = |index| {
            let lane = self.cursor.ins().extractlane(value, index as u8);
            self.cast(lane, to.lane_type())
        };
        let lanes: Vec<Value> = (0..to.lane_count()).map(cast).collect();
        self.join_lanes(to, lanes)
    }

    fn bitcast(&mut self, value: Value, to: Type) -> Value {
        let (from, flags) = (self.type_of(value), MemFlagsData::new());
        match from.lane_count() == to.lane_count() {
            _ if from == to => value,
            true => self.cursor.ins().bitcast(to, flags, value),
            false => self.cursor.ins().bitcast(to, flags.with_endianness(self.machine.byte_order), value),
        }
    }

    fn halves(&mut self, value: Value, lane: u32) -> [Value; 2] {
        let is_vector = self.type_of(value).is_vector();
        let lane = if is_vector { self.cursor.ins().extractlane(value, lane as u8) } else { value };
        let bits = self.bitcast(lane, I128);
        self.cursor.ins().isplit(bits).into()
    }

    fn parts(&mut self, arg: Value, part: Type) -> Vec<Value> {
        let starts = (0..self.type_of(arg).lane_count()).step_by(part.lane_count() as usize);
        let subvector =
            |first| InstructionData::BinaryImm8 { opcode: Opcode::ExtractVector, arg, imm: first as u8 };
        starts.map(|first| self.working(part, subvector(first))).collect()
    }

    fn join_parts(&mut self, ty: Type, parts: &[Value]) -> Value {
        if let [only] = *parts {
            return only;
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let args = [low, high].map(|parts| self.join_parts(half(ty), parts));
        self.working(ty, InstructionData::Binary { opcode: Opcode::Iconcat, args })
    }

    /// Inserts an instruction of the working IR.
    fn working(&mut self, ty: Type, data: InstructionData) -> Value {
        let value = make_value(&mut self.cursor.func.dfg, data, ty);
        let inst = self.cursor.func.dfg.value_def(value).unwrap_inst();
        (&mut self.cursor).insert_built_inst(inst);
        value
    }

    fn join_halves(&mut self, ty: Type, halves: &[Value]) -> Value {
        let join = |pair: &[Value]| {
            let bits = self.cursor.ins().iconcat(pair[0], pair[1]);
            self.bitcast(bits, ty.lane_type())
        };
        let lanes: Vec<Value> = halves.chunks(2).map(join).collect();
        self.join_lanes(ty, lanes)
    }

    fn join_lanes(&mut self, ty: Type, lanes: Vec<Value>) -> Value {
        let first = if ty.is_vector() { self.cursor.ins().splat(ty, lanes[0]) } else { lanes[0] };
        let rest = lanes.into_iter().enumerate().skip(1);
        rest.fold(first, |vector, (index, lane)| self.cursor.ins().insertlane(vector, lane, index as u8))
    }
}
