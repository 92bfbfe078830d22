//! Dynamic vectors: their forms, and how to write the instructions that only they have.

use std::sync::LazyLock;

use cranelift_codegen::ir::instructions::ResolvedConstraint;
use cranelift_codegen::ir::{
    AbiParam, DynamicStackSlotData, DynamicTypeData, ExtFuncData, ExternalName, GlobalValue, GlobalValueData,
    InstBuilder, MemFlagsData, Opcode, Signature, StackSlotKind, Type, Value,
};
use cranelift_codegen::isa::CallConv;

use crate::forms::{FORMS, Form, Immediate};
use crate::{Dice, Writer, all_types};

/// A form whose vectors are all dynamic, and the same form on their bases.
pub(crate) struct DynamicForm {
    pub form: Form,
    pub base: &'static Form,
}

static DYNAMIC_FORMS: LazyLock<Vec<DynamicForm>> =
    LazyLock::new(|| FORMS.iter().filter_map(DynamicForm::of).collect());

/// The forms that exist at this scale.
pub(crate) fn forms(scale: u32) -> impl Iterator<Item = &'static DynamicForm> {
    DYNAMIC_FORMS.iter().filter(move |it| it.form.types().all(|ty| fixed(ty, scale).is_some()))
}

/// The dynamic types that exist at this scale.
pub(crate) fn types(scale: u32) -> Vec<Type> {
    let bases = all_types().into_iter().filter(|ty| ty.is_vector());
    bases.filter_map(Type::vector_to_dynamic).filter(|&ty| fixed(ty, scale).is_some()).collect()
}

pub(crate) fn base(ty: Type) -> Type {
    ty.dynamic_to_vector().expect("a dynamic vector has a base")
}

fn fixed(ty: Type, scale: u32) -> Option<Type> {
    if ty.is_dynamic_vector() { base(ty).by(scale) } else { Some(ty) }
}

impl DynamicForm {
    fn of(base: &'static Form) -> Option<Self> {
        let dynamic = |&ty: &Type| if ty.is_vector() { ty.vector_to_dynamic() } else { Some(ty) };
        let list = |types: &[Type]| types.iter().map(dynamic).collect::<Option<Vec<_>>>();
        let (control, operands, results) =
            (dynamic(&base.control)?, list(&base.operands)?, list(&base.results)?);
        let constraints = base.opcode.constraints();
        let takes = |(index, &ty): (usize, &Type)| match constraints.value_argument_constraint(index, control)
        {
            ResolvedConstraint::Bound(bound) => bound == ty,
            ResolvedConstraint::Free(set) => set.contains(ty),
        };
        let gives = |(index, &ty): (usize, &Type)| {
            ty.is_dynamic_vector() && constraints.result_type(index, control) == ty
        };
        // The verifier finds no lane in a dynamic vector, and lets a `bitcast` take only another one.
        let is_valid = control.is_dynamic_vector()
            && constraints.ctrl_typeset()?.contains(control)
            && base.opcode != Opcode::Insertlane
            && (base.opcode != Opcode::Bitcast || operands[0].is_dynamic_vector())
            && operands.iter().enumerate().all(takes)
            && results.iter().enumerate().all(gives);
        is_valid.then(|| Self { form: Form { control, operands, results, ..base.clone() }, base })
    }

    /// Unlike a fixed vector's, a dynamic vector's `bitcast` needs no byte order.
    pub fn immediates(&self, dice: &mut Dice) -> Vec<Immediate> {
        let mut immediates = self.base.immediates(dice);
        immediates.extend(immediates[0].order().map(|_| Immediate::None));
        immediates
    }
}

impl Writer {
    /// The type that a value of type `ty` has at the case's scale.
    pub(crate) fn fixed(&self, ty: Type) -> Type {
        fixed(ty, self.vector_scale).expect("the type exists at this scale")
    }

    fn scale_of(&mut self, ty: Type) -> GlobalValue {
        self.function.create_global_value(GlobalValueData::DynScaleTargetConst { vector_type: base(ty) })
    }

    pub(crate) fn scale_value(&mut self, ty: Type) -> Value {
        let (pointer, scale) = (self.pointer, self.scale_of(ty));
        self.at().ins().symbol_value(pointer, scale)
    }

    /// Stores each value in a dynamic stack slot of its own, and then loads them all.
    pub(crate) fn through_slots(&mut self, values: &[Value]) -> Vec<Value> {
        let (pointer, flags) = (self.pointer, MemFlagsData::new().with_notrap());
        let store = |&value: &Value| {
            let ty = self.type_of(value);
            let data = DynamicTypeData::new(base(ty), self.scale_of(ty));
            let data = DynamicStackSlotData::new(
                StackSlotKind::ExplicitDynamicSlot,
                self.function.dfg.make_dynamic_ty(data),
            );
            let slot = self.function.create_dynamic_stack_slot(data);
            let address = self.at().ins().dynamic_stack_addr(pointer, slot);
            self.at().ins().store(flags, value, address, 0);
            (ty, slot)
        };
        let stored: Vec<_> = values.iter().map(store).collect();
        stored.into_iter().map(|(ty, slot)| self.at().ins().dynamic_stack_load(pointer, ty, slot)).collect()
    }

    /// Converts each lane of a dynamic vector to the lane type of `to`. CLIF has only the saturating conversions, whose
    /// result is a fixed vector. The others are calls, as Eyot's builder extension writes them.
    pub(crate) fn convert_dynamic(&mut self, opcode: Opcode, to: Type, x: Value) -> Value {
        if matches!(opcode, Opcode::FcvtToSintSat | Opcode::FcvtToUintSat) {
            return self.unary(opcode, self.fixed(to), x);
        }
        let (params, returns) = (vec![AbiParam::new(self.type_of(x))], vec![AbiParam::new(to)]);
        let signature =
            self.function.import_signature(Signature { params, returns, call_conv: CallConv::SystemV });
        let name = ExternalName::testcase(format!("eyot_{opcode}"));
        let callee = self.function.import_function(ExtFuncData {
            name,
            signature,
            colocated: false,
            patchable: false,
        });
        let call = self.at().ins().call(callee, &[x]);
        self.results(call)[0]
    }
}

/// Each conversion that [`Writer::convert_dynamic`] can make of a `from`, with its result type.
pub(crate) fn conversions(from: Type, scale: u32) -> Vec<(Opcode, Type)> {
    let results = types(scale).into_iter().filter(|to| to.min_lane_count() == from.min_lane_count());
    let opcodes = |to: Type| crate::cases::conversion_opcodes(from.lane_type(), to.lane_type());
    let all = results.flat_map(|to| opcodes(to).iter().map(move |&opcode| (opcode, to)));
    all.filter(|(opcode, _)| !matches!(opcode, Opcode::FcvtFromSint | Opcode::FcvtFromUint)).collect()
}
