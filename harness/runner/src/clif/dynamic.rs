//! Dynamic vectors in text.
//!
//! Cranelift's reader has no syntax for them in a signature or a block header, and panics on many mistakes with them.
//! So it gets text in which each is its base vector, and the types are restored afterwards.

use std::collections::{HashMap, HashSet};

use cranelift_codegen::ir::{ArgumentPurpose, Function, Inst, InstructionData, Opcode, Signature, Type};
use eyot::internals::dynamic::{respelled, retype};
use eyot_ir::working::instructions;

use super::screen::Edit;
use super::tokens::Token;
use super::{Fault, value};

/// Marks a parameter as dynamic. No vector can really be an `sarg`.
const MARK: ArgumentPurpose = ArgumentPurpose::StructArgument(u32::MAX);

/// What was taken out of one function's text. Values go by their numbers.
#[derive(Default)]
pub(super) struct Erased {
    /// The type of a block parameter, or the controlling type that follows the opcode which defines a value.
    stated: HashMap<u32, Type>,
    /// The results of `extract_vector x, i`, which is read as `insertlane x, x, i`.
    extracts: HashSet<u32>,
}

/// Whether `ty` can be the controlling type of `opcode`. Cranelift panics if widening leaves a single lane.
pub fn takes(opcode: Opcode, ty: Type) -> bool {
    use Opcode::*;
    let widens = matches!(opcode, SwidenLow | SwidenHigh | UwidenLow | UwidenHigh);
    opcode.constraints().ctrl_typeset().is_some_and(|allowed| allowed.contains(ty))
        && !(widens && ty.is_dynamic_vector() && ty.min_lane_count() == 2)
}

fn require(opcode: Opcode, ty: Type) -> Result<(), String> {
    takes(opcode, ty)
        .then_some(())
        .ok_or_else(|| respelled(format!("`{opcode}` does not take the type {ty}")))
}

fn dynamic_type(base: &str) -> Result<Type, String> {
    let problem = || format!("a dynamic vector's base is a vector of at most 256 bits, and not `{base}`");
    value::parse_type(base).and_then(value::made_dynamic).ok_or_else(problem)
}

/// The base of a type that is spelled like `f32x4xN`.
fn spelled_base<'a>(token: &Token<'a>) -> Option<&'a str> {
    token.text.strip_suffix("xN").filter(|base| value::parse_type(base).is_some())
}

fn value_number(token: &Token) -> Option<u32> {
    token.entity.filter(|entity| entity.0 == "v").map(|entity| entity.1)
}

/// Adds the `edits` that hide a function's dynamic vectors. Returns `None` if it has none.
pub(super) fn erase(tokens: &[Token], edits: &mut Vec<Edit>) -> Result<Option<Erased>, Fault> {
    let is_dynamic = |token: &Token| {
        matches!(token.entity, Some(("dt" | "dss", _)))
            || matches!(token.text, "dyn_scale_target_const" | "extract_vector")
            || spelled_base(token).is_some()
    };
    if !tokens.iter().any(is_dynamic) {
        return Ok(None);
    }
    let body = tokens.iter().position(|token| matches!(token.entity, Some(("block", _))));
    let (preamble, body) = tokens.split_at(body.unwrap_or(tokens.len()));
    let (mut erased, mut declared) = (Erased::default(), HashMap::new());
    for window in preamble.windows(3) {
        read_declaration(window, &mut declared).map_err(|message| (window[0].line, message))?;
    }
    for pair in preamble.windows(2).filter(|pair| matches!(pair[0].text, "(" | "," | ">")) {
        if let Some(base) = spelled_base(&pair[1]) {
            dynamic_type(base).map_err(|message| (pair[1].line, message))?;
            edits.push((pair[1].range(), format!("{base} {MARK}")));
        }
    }
    for (index, token) in body.iter().enumerate() {
        let (before, after) = (&body[..index], &body[index + 1..]);
        erased.erase_type(before, token, &declared, edits).map_err(|message| (token.line, message))?;
        let operand = after.get(if after.first().is_some_and(|next| next.text == ".") { 2 } else { 0 });
        if let ("extract_vector", [.., result, Token { text: "=", .. }], Some(operand)) =
            (token.text, before, operand)
            && let (Some(result), Some(_)) = (value_number(result), value_number(operand))
        {
            erased.extracts.insert(result);
            edits.push((token.range(), "insertlane".to_owned()));
            edits.push((operand.range(), format!("{0}, {0}", operand.text)));
        }
    }
    Ok(Some(erased))
}

fn read_declaration(tokens: &[Token], declared: &mut HashMap<u32, Type>) -> Result<(), String> {
    let word = tokens[2].text;
    match (tokens[0].text, tokens[0].entity, tokens[1].text) {
        (_, Some(("dt", number)), "=") => _ = declared.insert(number, dynamic_type(word)?),
        (name, Some(("dss", _)), "=") if word != "explicit_dynamic_slot" => {
            return Err(format!("`{name}` must be an `explicit_dynamic_slot`"));
        }
        ("dyn_scale_target_const", ..) if !value::parse_type(word).is_some_and(Type::is_vector) => {
            return Err(format!("`dyn_scale_target_const` takes a fixed vector type, and not `{word}`"));
        }
        _ => {}
    }
    Ok(())
}

impl Erased {
    fn erase_type(
        &mut self,
        before: &[Token],
        token: &Token,
        declared: &HashMap<u32, Type>,
        edits: &mut Vec<Edit>,
    ) -> Result<(), String> {
        let ty = match (token.entity, spelled_base(token)) {
            (Some(("dt", number)), _) => {
                Some(*declared.get(&number).ok_or_else(|| format!("`{}` is not defined", token.text))?)
            }
            (_, Some(base)) => Some(dynamic_type(base)?),
            _ => value::parse_type(token.text),
        };
        let Some(ty) = ty else { return Ok(()) };
        let defined = match before {
            [.., parameter, Token { text: ":", .. }] => Some(parameter),
            [rest @ .., opcode, Token { text: ".", .. }] => {
                if let (Ok(opcode), true) = (opcode.text.parse(), ty.is_dynamic_vector()) {
                    require(opcode, ty)?;
                }
                if let [.., result, Token { text: "=", .. }] = rest { Some(result) } else { None }
            }
            _ => return Ok(()),
        };
        self.stated.extend(defined.and_then(value_number).map(|number| (number, ty)));
        if ty.is_dynamic_vector() {
            edits.push((token.range(), ty.dynamic_to_vector().expect("a base").to_string()));
        }
        Ok(())
    }

    /// Makes the parsed function's vectors dynamic again. An error names the instruction at fault.
    pub(super) fn restore(&self, function: &mut Function) -> Result<(), (Inst, String)> {
        restore_signature(&mut function.signature);
        function.dfg.signatures.values_mut().for_each(restore_signature);
        for block in Vec::from_iter(function.layout.blocks()) {
            let dfg = &mut function.dfg;
            let types = Vec::from_iter(
                dfg.block_params(block)
                    .iter()
                    .map(|x| self.stated.get(&x.as_u32()).copied().unwrap_or(dfg.value_type(*x))),
            );
            retype::parameters(dfg, block, &types);
        }
        let insts = Vec::from_iter(instructions(function));
        for &inst in &insts {
            self.restore_instruction(function, inst).map_err(|message| (inst, message))?;
        }
        let dfg = &mut function.dfg;
        for value in Vec::from_iter(dfg.values()) {
            let original = dfg.resolve_aliases(value);
            if dfg.value_type(original) != dfg.value_type(value) {
                dfg.make_value_alias_for_serialization(original, value);
            }
        }
        // The verifier takes the controlling type from an operand, whatever the text states.
        for inst in insts {
            let (opcode, control) = (dfg.insts[inst].opcode(), dfg.ctrl_typevar(inst));
            if control.is_dynamic_vector() || opcode == Opcode::ExtractVector {
                require(opcode, control).map_err(|message| (inst, message))?;
            }
        }
        Ok(())
    }

    fn restore_instruction(&self, function: &mut Function, inst: Inst) -> Result<(), String> {
        let dfg = &mut function.dfg;
        let Some(result) = dfg.inst_results(inst).first().map(|result| result.as_u32()) else {
            return Ok(());
        };
        if let InstructionData::TernaryImm8 { args: [arg, _], imm, .. } = dfg.insts[inst]
            && self.extracts.contains(&result)
        {
            dfg.insts[inst] = InstructionData::BinaryImm8 { opcode: Opcode::ExtractVector, arg, imm };
            return Ok(());
        }
        let (data, opcode) = (dfg.insts[inst], dfg.insts[inst].opcode());
        let operand =
            data.typevar_operand(&dfg.value_lists).filter(|_| opcode.constraints().use_typevar_operand());
        let inferred = operand.map(|operand| dfg.value_type(dfg.resolve_aliases(operand)));
        let control = self.stated.get(&result).copied().or(inferred).unwrap_or_default();
        if control.is_dynamic_vector() {
            require(opcode, control)?;
        }
        if control.is_dynamic_vector() || opcode.is_call() {
            retype::results(dfg, inst, control);
        }
        Ok(())
    }
}

fn restore_signature(signature: &mut Signature) {
    for param in
        signature.params.iter_mut().chain(&mut signature.returns).filter(|param| param.purpose == MARK)
    {
        if let Some(ty) = value::made_dynamic(param.value_type) {
            (param.value_type, param.purpose) = (ty, ArgumentPurpose::Normal);
        }
    }
}
