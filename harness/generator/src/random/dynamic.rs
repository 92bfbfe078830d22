//! Statements on dynamic vectors.

use cranelift_codegen::ir::{InstBuilder, Type, Value};

use super::Body;
use crate::dynamic::{conversions, forms};

impl Body<'_, '_> {
    /// An earlier value of this dynamic type, a splat or a new input.
    pub(super) fn dynamic_value(&mut self, ty: Type) -> Value {
        let choice = self.dice.below(6);
        if let Some(value) = (choice < 4).then(|| self.any_existing(|other| other == ty)).flatten() {
            return value;
        }
        if choice.is_multiple_of(3) {
            let lane = self.value(ty.lane_type());
            return self.writer.at().ins().splat(ty, lane);
        }
        self.writer.input(ty)
    }

    pub(super) fn dynamic_statement(&mut self) {
        let scale = self.writer.vector_scale;
        let x = self.any_existing(Type::is_dynamic_vector).unwrap_or_else(|| {
            let ty = self.dice.pick(&self.style.dynamic_types);
            self.dynamic_value(ty)
        });
        let ty = self.writer.type_of(x);
        let conversions = conversions(ty, scale);
        let results = match self.dice.below(12) {
            0 | 1 => vec![self.writer.at().ins().extract_vector(x, self.dice.below(scale) as u8)],
            2 => self.writer.through_slots(&[x]),
            3 => vec![self.writer.scale_value(ty), x],
            4 if !conversions.is_empty() => {
                let (opcode, to) = self.dice.pick(&conversions);
                let converted = self.writer.convert_dynamic(opcode, to, x);
                // The other statements know only the fixed vectors that `all_types` lists.
                self.writer.output(converted);
                Vec::from_iter(self.writer.type_of(converted).is_dynamic_vector().then_some(converted))
            }
            _ => self.dynamic_operation(x),
        };
        self.visible.extend(results);
    }

    fn dynamic_operation(&mut self, x: Value) -> Vec<Value> {
        let ty = self.writer.type_of(x);
        let all = forms(self.writer.vector_scale);
        let fitting: Vec<_> =
            all.filter(|it| it.form.operands.first() == Some(&ty) && !it.form.accesses_memory()).collect();
        let groups: Vec<_> = fitting.chunk_by(|x, y| x.form.opcode == y.form.opcode).collect();
        let group = self.dice.pick(&groups);
        let chosen = self.dice.pick(group);
        let (operands, immediates) =
            ([vec![x], self.values(&chosen.form.operands[1..])].concat(), chosen.immediates(self.dice));
        self.writer.operation(&chosen.form, self.dice.pick(&immediates), &operands)
    }
}
