//! The unwind information of a function that Cranelift has compiled.
//!
//! Cranelift's tables for Windows restore registers from the wrong places, and libgcc misreads how it marks a signed
//! return address. In those cases Eyot turns the prologue's annotations into its own steps.

use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::{UnwindInfo, UnwindInst};
use cranelift_codegen::{CompiledCode, RegClass};
use eyot_ir::Result;
use eyot_machine::code::{Key, Unwind, UnwindStep};
use eyot_machine::unwind::Description;
use target_lexicon::{Architecture, BinaryFormat, OperatingSystem};

use super::{backend_error, is_set};

pub(super) const RECORD_BYTES: i32 = 16;

/// A machine's DWARF register numbers, and how its prologues start.
pub(super) struct Machine {
    stack_pointer: u16,
    frame_pointer: u16,
    pub return_address: u16,
    general: fn(u16) -> u16,
    first_vector: u16,
    /// How much of the frame record a call pushes.
    pushed_by_call: i32,
    /// The length of the instruction that sets the frame pointer, which follows the push of the record.
    setting_bytes: u32,
}

const X86_64: Machine = Machine {
    stack_pointer: 7,
    frame_pointer: 6,
    return_address: 16,
    general: |number| [0, 2, 1, 3, 7, 6, 4, 5].get(usize::from(number)).copied().unwrap_or(number),
    first_vector: 17,
    pushed_by_call: 8,
    setting_bytes: 3,
};

pub(super) const AARCH64: Machine = Machine {
    stack_pointer: 31,
    frame_pointer: 29,
    return_address: 30,
    general: |number| number,
    first_vector: 64,
    pushed_by_call: 0,
    setting_bytes: 4,
};

/// `finish` may amend the steps, if Eyot writes them.
pub(super) fn describe(
    isa: &dyn TargetIsa,
    code: &CompiledCode,
    finish: impl FnOnce(&mut Vec<(u32, UnwindStep)>),
) -> Result<Option<Description>> {
    if !isa.flags().unwind_info() {
        return Ok(None);
    }
    let triple = isa.triple();
    let is_windows =
        triple.binary_format == BinaryFormat::Coff || triple.operating_system == OperatingSystem::Windows;
    let is_marked = |(_, inst): &(_, _)| matches!(inst, UnwindInst::Aarch64SetPointerAuth { .. });
    let may_sign = || is_set(isa, "sign_return_address") || code.buffer.unwind_info.iter().any(is_marked);
    let machine = match triple.architecture {
        Architecture::X86_64 if is_windows => &X86_64,
        Architecture::Aarch64(_) if is_windows || may_sign() => &AARCH64,
        _ => {
            return Ok(match code.create_unwind_info(isa).map_err(backend_error)? {
                Some(UnwindInfo::SystemV(own)) => {
                    isa.create_systemv_cie().map(|cie| Description::Stock(cie, own))
                }
                _ => None,
            });
        }
    };
    let mut steps = steps(machine, &code.buffer.unwind_info);
    finish(&mut steps);
    Ok(Some(Description::Native {
        unwind: Unwind { return_address: machine.return_address, steps },
        address_size: 8,
    }))
}

fn steps(machine: &Machine, insts: &[(u32, UnwindInst)]) -> Vec<(u32, UnwindStep)> {
    let &Machine { stack_pointer, frame_pointer, return_address, .. } = machine;
    let frame_address = |register, offset| UnwindStep::FrameAddress { register, offset };
    let record = |depth: i32| {
        [(frame_pointer, -depth), (return_address, 8 - depth)]
            .map(|(register, offset)| UnwindStep::Saved { register, offset })
    };
    let mut steps = vec![(0, frame_address(stack_pointer, machine.pushed_by_call))];
    let (mut depth, mut saved_start) = (RECORD_BYTES, None);
    for &(at, ref inst) in insts {
        let mut add = |step| steps.push((at, step));
        match *inst {
            UnwindInst::Aarch64SetPointerAuth { return_addresses: true } => add(UnwindStep::Signed(Key::A)),
            UnwindInst::PushFrameRegs { .. } => {
                add(frame_address(stack_pointer, depth));
                record(depth).into_iter().for_each(add);
                steps.push((at + machine.setting_bytes, frame_address(frame_pointer, depth)));
            }
            // AArch64's prologue is about to move the record down, to make room for the arguments of tail calls.
            UnwindInst::StackAlloc { size } if saved_start.is_none() => {
                depth += size as i32;
                add(frame_address(stack_pointer, depth));
            }
            UnwindInst::DefineNewFrame { offset_downward_to_clobbers, .. } => {
                saved_start = Some(-depth - offset_downward_to_clobbers as i32);
                if depth > RECORD_BYTES {
                    record(depth).into_iter().chain([frame_address(frame_pointer, depth)]).for_each(add);
                }
            }
            UnwindInst::SaveReg { clobber_offset, reg } => {
                let register = match (reg.class(), reg.hw_enc().into()) {
                    (RegClass::Int, number) => (machine.general)(number),
                    (_, number) => machine.first_vector + number,
                };
                add(UnwindStep::Saved { register, offset: saved_start.unwrap_or(0) + clobber_offset as i32 });
            }
            _ => {}
        }
    }
    steps
}
