//! Encodes a prologue as Windows's `UNWIND_INFO`, for both engines. Windows recognizes epilogues by their instructions.

use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::UnwindStep;
use eyot_machine::unwind::{Steps, WindowsUnwind, prologue};

// DWARF's register numbers.
const RBP: u16 = 6;
const RETURN_ADDRESS: u16 = 16;
const XMM0: u16 = 17;

const VERSION: u8 = 1;
const PUSH_NONVOL: u8 = 0;
const ALLOC_LARGE: u8 = 1;
const ALLOC_SMALL: u8 = 2;
const SET_FPREG: u8 = 3;
const SAVE_NONVOL: u8 = 4;
const SAVE_XMM128: u8 = 8;
/// How far the frame register may be above the base that saved registers' offsets count from.
const MOST_FRAME_OFFSET: u32 = 240;

/// An unwind code, and the offset of the end of its instruction.
struct Code {
    at: u32,
    operation: u8,
    info: u8,
    operand: Vec<u8>,
}

pub(crate) fn encode(steps: &Steps, code: &[u8]) -> Result<Vec<WindowsUnwind>> {
    let steps = prologue(steps);
    let sets_rbp = |(_, step): &(u32, _)| matches!(step, UnwindStep::FrameAddress { register: RBP, .. });
    let (codes, frame) = match steps.iter().position(sets_rbp) {
        Some(index) => with_frame_pointer(&steps[..index], &steps[index..])?,
        None => (without_frame_pointer(steps), 0),
    };
    let prologue_bytes = u8::try_from(codes.last().map_or(0, |last| last.at))
        .map_err(|_| indescribable("a prologue of over 255 bytes"))?;
    let mut slots = Vec::new();
    for Code { at, operation, info, operand } in codes.into_iter().rev() {
        slots.extend([at as u8, info << 4 | operation]);
        slots.extend(operand);
    }
    let mut data = [&[VERSION, prologue_bytes, (slots.len() / 2) as u8, frame], &slots[..]].concat();
    data.resize(data.len().next_multiple_of(4), 0);
    Ok(vec![WindowsUnwind::new(0..code.len() as u32, data)])
}

fn indescribable(what: &str) -> Error {
    let message =
        format!("Windows has no unwind codes for {what}: set `unwind_info=false` to do without them");
    Error::new(ErrorKind::Unsupported, message)
}

/// Each step moves RSP or saves a register, and RSP is fixed afterwards.
fn without_frame_pointer(steps: &Steps) -> Vec<Code> {
    let (mut codes, mut depth) = (Vec::<Code>::new(), 8);
    for &(at, step) in steps {
        match step {
            UnwindStep::FrameAddress { offset, .. } if offset > depth => {
                codes.push(allocation(at, (offset - depth) as u32));
                depth = offset;
            }
            // The step before this one has described the same `push` as an allocation.
            UnwindStep::Saved { register: register @ ..RETURN_ADDRESS, .. }
                if codes.last().is_some_and(|last| last.at == at) =>
            {
                codes.pop();
                codes.push(push(at, register));
            }
            UnwindStep::Saved { register, offset } if is_kept(register) => {
                codes.push(save(at, register, (depth + offset) as u32));
            }
            _ => {}
        }
    }
    codes
}

/// Returns the codes and the header's frame byte.
///
/// Windows counts saved registers upward from a base, but these lie below RBP, which points at the frame record. So the
/// codes say that `mov rbp, rsp` also allocates room for them. RSP does not matter after that.
fn with_frame_pointer(before: &Steps, after: &Steps) -> Result<(Vec<Code>, u8)> {
    let (mut saves, mut record_depth) = (Vec::new(), 0);
    for &(at, step) in after {
        match step {
            UnwindStep::FrameAddress { offset, .. } => record_depth = offset,
            UnwindStep::Saved { register, offset } if is_kept(register) => {
                saves.push((at, register, (-offset - record_depth) as u32));
            }
            _ => {}
        }
    }
    let room = saves.iter().map(|&(.., below)| below.next_multiple_of(16)).max().unwrap_or(0);
    if room > MOST_FRAME_OFFSET {
        return Err(indescribable("saved registers that are over 240 bytes below the frame pointer"));
    }
    let (mut codes, at) = (without_frame_pointer(before), after[0].0);
    codes.extend((room > 0).then(|| allocation(at, room)));
    codes.push(Code { at, operation: SET_FPREG, info: 0, operand: Vec::new() });
    codes.extend(saves.into_iter().map(|(at, register, below)| save(at, register, room - below)));
    Ok((codes, room as u8 | number(RBP)))
}

/// Whether Windows expects a callee to preserve the register: RBX, RSI, RDI, R12 to R15, or XMM6 to XMM15.
fn is_kept(register: u16) -> bool {
    matches!(register, 3..=5 | 12..=15) || register >= XMM0 + 6
}

/// The number that an instruction encodes the register by.
fn number(register: u16) -> u8 {
    match register {
        XMM0.. => (register - XMM0) as u8,
        _ => crate::general_register(register),
    }
}

fn push(at: u32, register: u16) -> Code {
    Code { at, operation: PUSH_NONVOL, info: number(register), operand: Vec::new() }
}

fn allocation(at: u32, bytes: u32) -> Code {
    if bytes <= 128 {
        return Code { at, operation: ALLOC_SMALL, info: (bytes / 8 - 1) as u8, operand: Vec::new() };
    }
    let (is_far, operand) = scaled_or_far(bytes, 8);
    Code { at, operation: ALLOC_LARGE, info: is_far.into(), operand }
}

/// The far form of each operation has the next number.
fn save(at: u32, register: u16, offset: u32) -> Code {
    let (operation, bytes) = if register >= XMM0 { (SAVE_XMM128, 16) } else { (SAVE_NONVOL, 8) };
    let (is_far, operand) = scaled_or_far(offset, bytes);
    Code { at, operation: operation + u8::from(is_far), info: number(register), operand }
}

/// An operand as 16 bits that count units, or else, with the flag set, as 32 bits that count bytes.
fn scaled_or_far(bytes: u32, unit: u32) -> (bool, Vec<u8>) {
    match u16::try_from(bytes / unit) {
        Ok(units) => (false, units.to_le_bytes().into()),
        Err(_) => (true, bytes.to_le_bytes().into()),
    }
}
