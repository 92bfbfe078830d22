//! The library functions that CLIF knows by name.

use cranelift_codegen::ir::{LibCall, Opcode, Signature, Type, types};

use crate::memory::Memory;
use crate::{Bytes, Config, Datum, Lane, Nans, Stop, operation};

pub fn call(
    libcall: LibCall,
    signature: &Signature,
    arguments: &[Datum],
    memory: &mut Memory,
    config: &Config,
) -> Result<Vec<Datum>, Stop> {
    use LibCall::*;
    use types::{F32, F64, I8X16, I32};
    let pointer = config.pointer;
    let (parameters, result): (&[Type], Type) = match libcall {
        CeilF32 | FloorF32 | TruncF32 | NearestF32 => (&[F32], F32),
        CeilF64 | FloorF64 | TruncF64 | NearestF64 => (&[F64], F64),
        FmaF32 => (&[F32; 3], F32),
        FmaF64 => (&[F64; 3], F64),
        X86Pshufb => (&[I8X16; 2], I8X16),
        Memcpy | Memmove => (&[pointer; 3], pointer),
        Memset => (&[pointer, I32, pointer], pointer),
        Memcmp => (&[pointer; 3], I32),
        Probestack | ElfTlsGetAddr | ElfTlsGetOffset => return Err(Stop::Unsupported(format!("%{libcall}"))),
    };
    // A caller's signature may omit the result.
    if !arguments.iter().map(Datum::ty).eq(parameters.iter().copied())
        || signature.returns.len() > 1
        || signature.returns.iter().any(|declared| declared.value_type != result)
    {
        return Err(Stop::Undefined(format!("a call to %{libcall} as {signature}")));
    }
    // A library is not subject to `enable_nan_canonicalization`.
    let nans = if config.nans == Nans::Canonical { Nans::Any } else { config.nans };
    let like = |opcode| operation::plain(opcode, &arguments.iter().collect::<Vec<_>>(), result, nans);
    let result = match libcall {
        CeilF32 | CeilF64 => like(Opcode::Ceil)?,
        FloorF32 | FloorF64 => like(Opcode::Floor)?,
        TruncF32 | TruncF64 => like(Opcode::Trunc)?,
        NearestF32 | NearestF64 => like(Opcode::Nearest)?,
        FmaF32 | FmaF64 => like(Opcode::Fma)?,
        X86Pshufb => like(Opcode::X86Pshufb)?,
        _ => Datum::filled(result, on_memory(libcall, arguments, memory)?),
    };
    Ok(vec![result; signature.returns.len()])
}

fn on_memory(libcall: LibCall, arguments: &[Datum], memory: &mut Memory) -> Result<Lane, Stop> {
    let [first, second, len] = [0, 1, 2].map(|index| arguments[index].scalar());
    let (address, len) = (first.require()? as u64, len.require()? as u64);
    if len == 0 {
        return Ok(if libcall == LibCall::Memcmp { Lane::ZERO } else { first });
    }
    let out_of_bounds = || Stop::Undefined(format!("%{libcall} out of bounds"));
    let mut read = |address: u64| {
        let (bytes, offset) = memory.locate(address, len).ok_or_else(out_of_bounds)?;
        Ok(bytes.slice(offset..offset + len as usize))
    };
    let old = read(address)?;
    let new = match libcall {
        LibCall::Memset => {
            Bytes { bits: vec![second.bits as u8; len as usize], free: vec![second.free as u8; len as usize] }
        }
        LibCall::Memcpy if address.abs_diff(second.require()? as u64) < len => {
            return Err(Stop::Undefined("%Memcpy between ranges that overlap".into()));
        }
        _ => read(second.require()? as u64)?,
    };
    if libcall == LibCall::Memcmp {
        return compare(&old, &new);
    }
    let (bytes, offset) = memory.locate(address, len).ok_or_else(out_of_bounds)?;
    bytes.overwrite(offset, &new);
    Ok(first)
}

/// C fixes only the sign of the result. Free bits cannot express "positive", so this gives -1, 0 or 1.
fn compare(x: &Bytes, y: &Bytes) -> Result<Lane, Stop> {
    if x.free.iter().chain(&y.free).any(|&free| free != 0) {
        return Err(Stop::Unspecified);
    }
    Ok(Lane::exact(x.bits.cmp(&y.bits) as i128 as u128))
}
