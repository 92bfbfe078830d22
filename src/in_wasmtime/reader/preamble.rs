//! Reads a function's name, signature and declarations.

use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, ArgumentPurpose, ExtFuncData, ExternalName, Function, GlobalValueData,
    Signature, StackSlotData, StackSlotKind, UserExternalName, UserFuncName,
};
use cranelift_codegen::isa::CallConv;

use super::text::Text;

pub(super) fn read(text: &mut Text, function: &mut Function) -> Option<()> {
    text.expect("function ")?;
    function.name = UserFuncName::User(name(text)?);
    function.signature = signature(text)?;
    text.expect(" {")?;
    loop {
        text.end_line()?;
        text.skip_while(|byte| byte <= b' ');
        if text.is_at_numbered("block") {
            return Some(());
        }
        declaration(text, function)?;
    }
}

fn declaration(text: &mut Text, function: &mut Function) -> Option<()> {
    if text.accept("stack_limit = ") {
        function.stack_limit = Some(text.entity("gv", function.global_values.len())?);
        return Some(());
    }
    let (kind, number) = (text.take_while(|byte| byte.is_ascii_lowercase()), text.number(10)?);
    text.expect(" = ")?;
    let declared = match kind {
        "ss" => function.sized_stack_slots.push(stack_slot(text)?).as_u32(),
        "region" => function.dfg.alias_regions.push(region(text)?).as_u32(),
        "gv" => {
            let value = global_value(text, function)?;
            function.global_values.push(value).as_u32()
        }
        "sig" => function.import_signature(signature(text)?).as_u32(),
        "fn" => {
            let colocated = text.accept("colocated ");
            let name = ExternalName::User(function.declare_imported_user_function(name(text)?));
            text.expect(" ")?;
            let signature = text.signature_name(&function.dfg)?;
            function.import_function(ExtFuncData { name, signature, colocated, patchable: false }).as_u32()
        }
        "const" => function.dfg.constants.insert(text.parse()?).as_u32(),
        _ => return None,
    };
    (declared == number).then_some(())
}

fn name(text: &mut Text) -> Option<UserExternalName> {
    Some(UserExternalName::new(text.numbered("u")?, text.numbered(":")?))
}

fn signature(text: &mut Text) -> Option<Signature> {
    let mut signature = Signature::new(CallConv::Fast);
    text.expect("(")?;
    if !text.accept(")") {
        signature.params = parameters(text)?;
        text.expect(")")?;
    }
    if text.accept(" -> ") {
        signature.returns = parameters(text)?;
    }
    text.expect(" ")?;
    signature.call_conv = text.parse()?;
    Some(signature)
}

fn parameters(text: &mut Text) -> Option<Vec<AbiParam>> {
    let mut parameters = Vec::new();
    loop {
        let mut parameter = AbiParam::new(text.ty()?);
        if text.accept(" uext") {
            parameter = parameter.uext();
        } else if text.accept(" sext") {
            parameter = parameter.sext();
        } else if text.accept(" vmctx") {
            parameter.purpose = ArgumentPurpose::VMContext;
        }
        parameters.push(parameter);
        if !text.accept(", ") {
            return Some(parameters);
        }
    }
}

fn stack_slot(text: &mut Text) -> Option<StackSlotData> {
    let size = text.numbered("explicit_slot ")?;
    let alignment = if text.accept(", align = ") { text.number(10)? } else { 1 };
    Some(StackSlotData::new(StackSlotKind::ExplicitSlot, size, alignment.checked_ilog2()? as u8))
}

fn region(text: &mut Text) -> Option<AliasRegionData> {
    let user_id = text.number(10)?;
    let description = text.take_while(|byte| byte != b'\n').strip_prefix(" \"")?.strip_suffix('"')?;
    Some(AliasRegionData { user_id, description: description.to_owned().into() })
}

fn global_value(text: &mut Text, function: &mut Function) -> Option<GlobalValueData> {
    if text.accept("vmctx") {
        return Some(GlobalValueData::VMContext);
    }
    text.expect("load.")?;
    let global_type = text.ty()?;
    text.expect(" ")?;
    let flags = text.flags(&mut function.dfg)?;
    let base = text.entity("gv", function.global_values.len())?;
    Some(GlobalValueData::Load { base, offset: text.offset()?, global_type, flags })
}
