//! Rewrites dynamic vectors as fixed ones. It runs before every other pass, so none of them knows of dynamic vectors.
//!
//! Their scale is a constant of the target: at scale 2, an `f32x4xN` is an `f32x8`. Values and instructions keep their
//! numbers, so that a later error still names its place.

mod expand;
pub mod lanes;
pub mod retype;

use cranelift_codegen::entity::PrimaryMap;
use cranelift_codegen::ir::{
    DynamicStackSlot, Endianness, Function, GlobalValueData, Signature, StackSlot, StackSlotData,
    StackSlotKind, Type,
};
use eyot_ir::calls::signatures;
use eyot_ir::working::instructions;
use eyot_ir::{Error, ErrorKind, Result, labels};

/// The size of a vector register at scale 1.
const REGISTER_BYTES: u32 = 16;

/// Whether `func` uses or declares anything that [`fix`] rewrites.
pub fn is_used(func: &Function) -> bool {
    let is_dynamic = |signature: &Signature| {
        signature.params.iter().chain(&signature.returns).any(|param| param.value_type.is_dynamic_vector())
    };
    !func.dfg.dynamic_types.is_empty()
        || !func.dynamic_stack_slots.is_empty()
        || func.dfg.ext_funcs.values().any(|callee| lanes::intrinsic(&callee.name).is_some())
        || func.global_values.values().any(is_scale)
        || signatures(func).any(|(_, signature)| is_dynamic(signature))
        || func.dfg.values().any(|value| func.dfg.value_type(value).is_dynamic_vector())
}

/// Rewrites a verified function for a target with this scale and byte order.
pub fn fix(func: &mut Function, scale: u32, byte_order: Endianness) -> Result<()> {
    if !is_used(func) {
        return Ok(());
    }
    check_declarations(func)?;
    labels::resolve_all_aliases(&mut func.dfg);
    let slots = allocate_slots(func, scale)?;
    let pending = expand::find(func, scale)?;
    fix_types(func, scale)?;
    expand::Expander { func, scale, byte_order, slots }.expand(&pending)?;
    labels::resolve_all_aliases(&mut func.dfg);
    func.dfg.dynamic_types.clear();
    func.dynamic_stack_slots.clear();
    Ok(())
}

/// `signature` as it is compiled at this scale.
pub fn fixed_signature(signature: &Signature, scale: u32) -> Result<Signature> {
    let mut signature = signature.clone();
    for param in signature.params.iter_mut().chain(&mut signature.returns) {
        param.value_type = fixed_type(param.value_type, scale)?;
    }
    Ok(signature)
}

/// Spells the dynamic types in `text` as `f32x4xN`, where Cranelift prints `types::F32x4xN`.
pub fn respelled(text: impl ToString) -> String {
    text.to_string().replace("types::I", "i").replace("types::F", "f")
}

fn fixed_type(ty: Type, scale: u32) -> Result<Type> {
    if !ty.is_dynamic_vector() {
        return Ok(ty);
    }
    let lanes = ty.min_lane_count() * scale;
    ty.lane_type().by(lanes).ok_or_else(|| {
        let message =
            format!("{ty} has {lanes} lanes at this target's scale of {scale}, and the limit is 256");
        Error::new(ErrorKind::Limit, respelled(message))
    })
}

fn is_scale(global: &GlobalValueData) -> bool {
    matches!(global, GlobalValueData::DynScaleTargetConst { .. })
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, respelled(message))
}

/// Cranelift's verifier does not look at these declarations.
fn check_declarations(func: &Function) -> Result<()> {
    for (name, data) in &func.dfg.dynamic_types {
        let (base, scale) = (data.base_vector_ty, data.dynamic_scale);
        if !base.is_vector() || data.concrete().is_none() {
            let message = format!("a dynamic vector's base is a vector of at most 256 bits, and not {base}");
            return Err(invalid(message).at(name));
        }
        if !func.global_values.get(scale).is_some_and(is_scale) {
            let message =
                format!("a dynamic vector's scale is a `dyn_scale_target_const`, and {scale} is not one");
            return Err(invalid(message).at(name));
        }
    }
    Ok(())
}

/// As in Cranelift, a slot holds at least a whole vector register.
fn allocate_slots(func: &mut Function, scale: u32) -> Result<PrimaryMap<DynamicStackSlot, StackSlot>> {
    let mut slots = PrimaryMap::new();
    for name in func.dynamic_stack_slots.keys() {
        let ty = func.dynamic_stack_slots[name].dyn_ty;
        let data =
            func.dfg.dynamic_types.get(ty).ok_or_else(|| invalid(format!("{ty} is not defined")).at(name))?;
        let bytes = data.base_vector_ty.bytes().max(REGISTER_BYTES) * scale;
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, REGISTER_BYTES.ilog2() as u8);
        slots.push(func.create_sized_stack_slot(data));
    }
    Ok(slots)
}

fn fix_types(func: &mut Function, scale: u32) -> Result<()> {
    func.signature = fixed_signature(&func.signature, scale)?;
    for (name, signature) in &mut func.dfg.signatures {
        *signature = fixed_signature(signature, scale).map_err(|error| error.at(name))?;
    }
    for block in Vec::from_iter(func.layout.blocks()) {
        let types = func.dfg.block_param_types(block).map(|ty| fixed_type(ty, scale));
        let types = types.collect::<Result<Vec<_>>>().map_err(|error| error.at(block))?;
        retype::parameters(&mut func.dfg, block, &types);
    }
    for inst in Vec::from_iter(instructions(func)) {
        let dfg = &mut func.dfg;
        let fixed = |ty| fixed_type(ty, scale).map_err(|error| error.at(inst));
        let types = || dfg.inst_results(inst).iter().map(|&result| dfg.value_type(result));
        if types().any(Type::is_dynamic_vector) {
            types().try_for_each(|ty| fixed(ty).map(drop))?;
            let control = fixed(dfg.ctrl_typevar(inst))?;
            retype::results(dfg, inst, control);
        }
    }
    Ok(())
}
