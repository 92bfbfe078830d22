//! `eyot explain`.

use std::fmt::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use eyot::cranelift_codegen::cursor::{Cursor, FuncCursor};
use eyot::cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use eyot::cranelift_codegen::ir::instructions::{InstructionFormat, ResolvedConstraint};
use eyot::cranelift_codegen::ir::{
    AbiParam, AtomicRmwOp, ConstantData, Endianness, Function, InstBuilder, InstBuilderBase, InstructionData,
    MemFlagsData, Opcode, Signature, TrapCode, Type, UserFuncName, Value, types,
};
use eyot::internals::dynamic::{self, respelled};
use eyot::internals::{fixed_signature, listed_instructions, vector_scale, with_steps};
use eyot::{Compiler, Target, VectorInstBuilder};
use eyot_harness::clif::{Choice, takes, value};

/// An operation, as the command line gives it.
struct Operation<'a> {
    opcode: Opcode,
    /// A condition code, an atomic operator or a lane.
    detail: Option<&'a str>,
    /// The controlling type.
    ty: Type,
    /// The type of the operand that `ty` does not determine.
    other: Option<Type>,
}

pub fn explain(opcode: &str, types: &[String], choice: &Choice) -> Result<String> {
    let target = choice.resolve()?;
    let operation = Operation::parse(opcode, types)?;
    let function = operation.function(&target.target)?;
    let mut compiler = Compiler::new(&target.target);
    compiler.set_listing(true);
    let (steps, code) = with_steps(&mut compiler, |compiler| compiler.compile(&function))
        .with_context(|| format!("cannot compile `{opcode}` at {}", types.join(" ")))?;

    let mut text =
        format!("{opcode} {} on {}, {} engine\n", types.join(" "), target.name, target.target.engine());
    if dynamic::is_used(&function) {
        writeln!(text, "Dynamic vectors have the scale {}", vector_scale(&target.target))?;
    }
    text += "\nLegalizing:\n";
    for step in &steps {
        writeln!(text, "  {step}")?;
    }
    if steps.is_empty() {
        text += "  legal as it is\n";
    }
    let signature = fixed_signature(&target.target, &function.signature)?;
    write!(text, "\nCode for {signature}:\n{}", code.listing().unwrap_or_default())?;
    let count = listed_instructions(&code).unwrap_or_default();
    let noun = if count == 1 { "instruction" } else { "instructions" };
    writeln!(text, "\n{count} {noun} in {} bytes", code.bytes().len())?;
    Ok(text)
}

impl<'a> Operation<'a> {
    fn parse(opcode: &'a str, types: &[String]) -> Result<Self> {
        let (name, detail) =
            opcode.split_once([' ', '.']).map_or((opcode, None), |(name, rest)| (name, Some(rest)));
        let opcode = match name {
            "fp_extend" => Opcode::Fpromote,
            "fp_round" => Opcode::Fdemote,
            _ => name.parse().map_err(|_| anyhow!("unknown opcode `{name}`"))?,
        };
        let parse =
            |name: &String| value::parse_any_type(name).with_context(|| format!("unknown type `{name}`"));
        let (ty, other) = match types.iter().map(parse).collect::<Result<Vec<_>>>()?[..] {
            [ty] => (ty, None),
            [ty, other] => (ty, Some(other)),
            _ => bail!("`{name}` takes one type, or a result's and an operand's"),
        };
        Ok(Self { opcode, detail, ty, other })
    }

    /// A function that takes the operands, and returns the results.
    fn function(&self, target: &Target) -> Result<Function> {
        let signature = Signature::new(target.default_call_conv());
        let mut function = Function::with_name_signature(UserFuncName::testcase("explain"), signature);
        let block = function.dfg.make_block();
        let operand_types = self.operand_types(target)?;
        let operands: Vec<_> =
            operand_types.iter().map(|&ty| function.dfg.append_block_param(block, ty)).collect();
        let mut cursor = FuncCursor::new(&mut function);
        cursor.insert_block(block);
        let results = self.build(&mut cursor, &operands, target)?;
        cursor.ins().return_(&results);

        let params =
            |values: &[Value]| values.iter().map(|&x| AbiParam::new(function.dfg.value_type(x))).collect();
        (function.signature.params, function.signature.returns) = (params(&operands), params(&results));
        let is_shown = |ty| {
            function.signature.params.iter().chain(&function.signature.returns).any(|p| p.value_type == ty)
        };
        if let Some(stray) = [self.ty].into_iter().chain(self.other).find(|&ty| !is_shown(ty)) {
            let (opcode, signature) = (self.opcode, &function.signature);
            bail!(respelled(format!("`{opcode}` has the signature {signature}, with no {stray}")));
        }
        Ok(function)
    }

    fn is_conversion(&self) -> bool {
        use Opcode::*;
        matches!(self.opcode, Sextend | Uextend | Ireduce | Fpromote | Fdemote)
    }

    fn operand_types(&self, target: &Target) -> Result<Vec<Type>> {
        let (opcode, constraints) = (self.opcode, self.opcode.constraints());
        let needs_second = || anyhow!("`{opcode}` takes two types: the result's and then the operand's");
        if self.is_conversion() {
            return Ok(vec![self.other.ok_or_else(needs_second)?]);
        }
        let ty = self.controlling_type(target)?;
        let operand = |index| match constraints.value_argument_constraint(index, ty) {
            ResolvedConstraint::Bound(ty) => Ok(ty),
            ResolvedConstraint::Free(_) if opcode.can_load() || opcode.can_store() => {
                Ok(target.pointer_type())
            }
            // If there are several operands, the one with a free type is a shift amount or a condition.
            ResolvedConstraint::Free(_) if constraints.num_fixed_value_arguments() > 1 => {
                Ok(self.other.unwrap_or(types::I32))
            }
            ResolvedConstraint::Free(_) => self.other.ok_or_else(needs_second),
        };
        (0..constraints.num_fixed_value_arguments()).map(operand).collect()
    }

    /// The controlling type: the operand's type if that determines the result's, and otherwise `ty`.
    fn controlling_type(&self, target: &Target) -> Result<Type> {
        let constraints = self.opcode.constraints();
        if !constraints.is_polymorphic() {
            return Ok(types::INVALID);
        }
        let gives_first = |other: &Type| {
            takes(self.opcode, *other)
                && constraints.num_fixed_results() > 0
                && constraints.result_type(0, *other) == self.ty
        };
        let address = self.opcode.can_load().then(|| target.pointer_type());
        let ty = self.other.or(address).filter(gives_first).unwrap_or(self.ty);
        ensure!(takes(self.opcode, ty), "`{}` does not take the type {}", self.opcode, respelled(ty));
        Ok(ty)
    }

    fn build(&self, cursor: &mut FuncCursor, operands: &[Value], target: &Target) -> Result<Vec<Value>> {
        let (builder, to) = (cursor.ins(), self.ty);
        let converted = match self.opcode {
            Opcode::Sextend => builder.vector_sextend(to, operands[0]),
            Opcode::Uextend => builder.vector_uextend(to, operands[0]),
            Opcode::Ireduce => builder.vector_ireduce(to, operands[0]),
            Opcode::Fpromote => builder.fp_extend(to, operands[0]),
            Opcode::Fdemote => builder.fp_round(to, operands[0]),
            _ => {
                let data = self.instruction(cursor.func, operands)?;
                let (inst, dfg) = cursor.ins().build(data, self.controlling_type(target)?);
                return Ok(dfg.inst_results(inst).to_vec());
            }
        };
        Ok(vec![converted?])
    }

    fn instruction(&self, function: &mut Function, operands: &[Value]) -> Result<InstructionData> {
        use {InstructionData as Data, InstructionFormat as Format};
        let opcode = self.opcode;
        let flags = function.dfg.mem_flags.insert_unchecked(MemFlagsData::new());
        let (offset, code) = (0.into(), TrapCode::INTEGER_OVERFLOW);
        Ok(match (opcode.format(), operands) {
            (Format::Unary, &[arg]) => Data::Unary { opcode, arg },
            (Format::Binary, &[x, y]) => Data::Binary { opcode, args: [x, y] },
            (Format::Ternary, &[x, y, z]) => Data::Ternary { opcode, args: [x, y, z] },
            (Format::BinaryImm8, &[arg]) => {
                Data::BinaryImm8 { opcode, arg, imm: self.detail(u8::from(opcode != Opcode::ExtractVector))? }
            }
            (Format::TernaryImm8, &[x, y]) => {
                Data::TernaryImm8 { opcode, args: [x, y], imm: self.detail(1)? }
            }
            (Format::IntCompare, &[x, y]) => {
                Data::IntCompare { opcode, args: [x, y], cond: self.detail(IntCC::Equal)? }
            }
            (Format::FloatCompare, &[x, y]) => {
                Data::FloatCompare { opcode, args: [x, y], cond: self.detail(FloatCC::Equal)? }
            }
            (Format::IntAddTrap, &[x, y]) => Data::IntAddTrap { opcode, args: [x, y], code },
            (Format::CondTrap, &[arg]) => Data::CondTrap { opcode, arg, code },
            (Format::Shuffle, &[x, y]) => {
                // The even bytes of both operands.
                let imm = function.dfg.immediates.push((0..32).step_by(2).collect::<ConstantData>());
                Data::Shuffle { opcode, args: [x, y], imm }
            }
            (Format::Load, &[arg]) => Data::Load { opcode, arg, flags, offset },
            (Format::Store, &[x, y]) => Data::Store { opcode, args: [x, y], flags, offset },
            (Format::LoadNoOffset, &[arg]) if opcode == Opcode::Bitcast => {
                let little = MemFlagsData::new().with_endianness(Endianness::Little);
                Data::LoadNoOffset { opcode, arg, flags: function.dfg.mem_flags.insert_unchecked(little) }
            }
            (Format::LoadNoOffset, &[arg]) => Data::LoadNoOffset { opcode, arg, flags },
            (Format::StoreNoOffset, &[x, y]) => Data::StoreNoOffset { opcode, args: [x, y], flags },
            (Format::AtomicCas, &[x, y, z]) => Data::AtomicCas { opcode, args: [x, y, z], flags },
            (Format::AtomicRmw, &[x, y]) => {
                Data::AtomicRmw { opcode, args: [x, y], flags, op: self.detail(AtomicRmwOp::Add)? }
            }
            _ => bail!("`{opcode}` depends on more than types: write it in a file, and use `eyot compile`"),
        })
    }

    fn detail<T: std::str::FromStr>(&self, default: T) -> Result<T> {
        let parse =
            |text: &str| text.parse().map_err(|_| anyhow!("`{}` does not take `{text}`", self.opcode));
        self.detail.map_or(Ok(default), parse)
    }
}
