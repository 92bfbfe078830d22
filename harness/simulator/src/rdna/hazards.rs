//! The hazards that the hardware leaves to the compiler. Results are never late in the simulator; instead, code that
//! violates a hazard stops the wave.

use super::counters::Counters;
use super::decode::{Instruction, Operation};
use super::operand::{Class, EXEC, LITERAL, NULL, Operand, SCC, TTMP2, VCC, VGPR};
use super::table::Action;

/// A transcendental result is unsafe to read for this many later VALU instructions, or this many later transcendental
/// ones, whichever ends first.
const WINDOW: (u64, u64) = (5, 1);

#[derive(Default)]
pub struct Hazards {
    /// Recent transcendental results, each with the two instruction counts that `WINDOW` limits.
    transcendentals: Vec<(Operand, u64, u64)>,
}

impl Hazards {
    /// `va_vdst(0)`.
    pub fn wait_for_vector_results(&mut self) {
        self.transcendentals.clear();
    }

    /// Checks `instruction` for hazards with earlier instructions, and records its own pending results.
    pub fn issue(&mut self, instruction: &Instruction, counters: &Counters) -> Result<(), String> {
        for operation in instruction.operations() {
            counters
                .check(operation)
                .and_then(|()| self.check(operation))
                .map_err(|problem| format!("`{}` {problem}", operation.name()))?;
        }
        let first @ &Operation { outputs: [register, _], segment, .. } = &instruction.first;
        if first.is_valu() {
            let is_transcendental = matches!(first.entry.action, Action::Transcendental(_));
            self.transcendentals.retain_mut(|(_, vectors, transcendentals)| {
                (*vectors, *transcendentals) =
                    (*vectors + 1, *transcendentals + u64::from(is_transcendental));
                *vectors <= WINDOW.0 && *transcendentals <= WINDOW.1
            });
            self.transcendentals.extend(is_transcendental.then_some((register, 0, 0)));
        } else if segment.is_some() {
            self.wait_for_vector_results();
        }
        Ok(())
    }

    fn check(&self, operation: &Operation) -> Result<(), String> {
        let is_read = |result: Operand| {
            operation.is_valu() && operation.inputs.iter().any(|input| input.overlaps(result))
        };
        match self.transcendentals.iter().find(|(result, ..)| is_read(*result)) {
            Some((result, ..)) => {
                Err(format!("reads {result} from a transcendental without s_waitcnt_depctr va_vdst(0)"))
            }
            None => Ok(()),
        }
    }
}

/// Checks the rules that concern `instruction` alone.
pub fn check_form(instruction: &Instruction, vector_registers: usize) -> Result<(), String> {
    let first = &instruction.first;
    let blame = |operation: &Operation, problem: String| format!("`{}` {problem}", operation.name());
    for operation in instruction.operations() {
        check_operation(operation, vector_registers).map_err(|problem| blame(operation, problem))?;
    }
    if !first.is_valu() {
        return Ok(());
    }
    let inputs = || instruction.operations().flat_map(|operation| &operation.inputs);
    let on_bus =
        inputs().filter(|input| input.is_scalar() || matches!(input.code, LITERAL | SCC | 235..=238));
    let scalars = on_bus.fold([0u128; 2], |mut codes, input| {
        codes[usize::from(input.code / 128)] |= 1 << (input.code % 128);
        codes
    });
    let (count, is_long_shift) =
        (scalars[0].count_ones() + scalars[1].count_ones(), matches!(first.entry.opcode, 828..=830));
    let limit = if is_long_shift { 1 } else { 2 };
    if count > limit {
        return Err(blame(
            first,
            format!("has {count} scalar sources, and the constant bus carries {limit}"),
        ));
    }
    let pairs = instruction
        .second
        .iter()
        .flat_map(|second| first.inputs.into_iter().zip(second.inputs).zip([4, 4, 2]));
    for ((x, y), banks) in pairs {
        if x.is_vector() && y.is_vector() && x.code % banks == y.code % banks {
            return Err(blame(first, format!("and its dual read {x} and {y} from one bank")));
        }
    }
    Ok(())
}

fn check_operation(operation: &Operation, vector_registers: usize) -> Result<(), String> {
    let Operation { entry, outputs, inputs, modifiers, .. } = operation;
    for &operand in outputs.iter().chain(inputs).filter(|operand| operand.code != NULL) {
        let (code, end) = (operand.code, operand.code + operand.words());
        let problem = match code {
            VGPR.. if operand.kind.class == Class::Mask => "cannot hold a lane mask",
            VGPR.. if usize::from(end - VGPR) > vector_registers => "is beyond the wave's vector registers",
            VGPR.. | SCC => continue,
            // LLVM saves M0 in TTMP2 while it interrupts the host.
            TTMP2 if operand.words() == 1 => continue,
            128.. if operand.constant(0).is_some() => continue,
            ..128 if code % operand.words().min(4) != 0 => "is misaligned",
            ..128 if end <= VCC + 2 || (code > NULL && end <= EXEC + 2) => continue,
            _ => "is reserved",
        };
        return Err(format!("uses {operand}, which {problem}"));
    }
    let is_signless = |index: usize| {
        inputs[index].kind.class != Class::Float && (modifiers.neg | modifiers.abs) >> index & 1 != 0
    };
    let problem = match entry.action {
        _ if modifiers.omod != 0 => "has an output modifier, which IEEE mode ignores",
        _ if (0..3).any(is_signless)
            && !entry.name.starts_with("v_cndmask")
            && !entry.name.ends_with("mov_b16") =>
        {
            "has neg or abs on an integer"
        }
        Action::Packed(_) if modifiers.packed_neg != [0, 0] && outputs[0].kind.class != Class::Float => {
            "has neg or abs on an integer"
        }
        _ if operation.is_wide_multiply()
            && [inputs[0], inputs[1], Operand::new(inputs[2].code, b'u')]
                .iter()
                .any(|input| input.overlaps(outputs[0])) =>
        {
            return Err(format!("writes {} over a source, which gfx11 forwards wrongly", outputs[0]));
        }
        Action::ReadLane | Action::ReadFirstLane if !inputs[0].is_vector() || inputs[1].is_vector() => {
            "needs a vector source and a scalar lane"
        }
        Action::WriteLane if inputs[0].is_vector() || inputs[1].is_vector() => "needs scalar sources",
        _ => return Ok(()),
    };
    Err(problem.into())
}
