//! Adds what a GPU runtime needs to a program's definitions: each kernel's descriptor, and the metadata.

use std::collections::HashSet;

use crate::elf::REL64;
use cranelift_codegen::ir::{Signature, Type};
use cranelift_codegen::isa::CallConv;
use eyot_ir::{Error, ErrorKind, Result};
use eyot_machine::code::{RelocationKind, Resources};
use eyot_machine::definition::{Data, Definition, Kind, Reference, Referent, Visibility};
use eyot_machine::gpu::{TRAP_POINTER, kernel_parameter_alignment, kernel_parameters};
use eyot_machine::listing::quoted;
use serde_json::{Value, json};

use crate::registers::FIRST_BLOCK_INDEX;

pub const KERNEL_ALIGNMENT: u32 = 256;

const METADATA_NOTE: u32 = 32;
const CODE_END: u32 = 0xbf9f_0000;
/// The hardware prefetches up to three cache lines of code past the one that it executes.
const CACHE_LINE: usize = 128;
/// The number of VGPRs in each of the four SIMDs that run a block's waves, and their allocation granularity.
const REGISTERS_OF_SIMD: u32 = 1536;
const REGISTER_UNIT: u32 = 24;

/// The symbol by which a runtime launches a kernel.
pub fn descriptor_name(kernel: &str) -> String {
    format!("{kernel}.kd")
}

/// The extra definitions of a code object: the trap pointer, the kernel descriptors, the metadata and the code padding.
pub fn supplements(definitions: &[Definition]) -> Result<Vec<Definition>> {
    let (mut added, mut kernels) =
        (vec![Definition::zeros(TRAP_POINTER, Visibility::Weak, 8, 8)], Vec::new());
    for kernel @ Definition { name, kind, resources, .. } in definitions.iter().filter(|own| own.is_kernel) {
        let (Kind::Function { signature, .. }, Some(resources)) = (kind, *resources) else {
            let message = format!(
                "%{name} is a kernel, whose descriptor needs it to be compiled and not given as bytes"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let (offsets, parameter_bytes) = kernel_parameters(signature);
        let types = || signature.params.iter().map(|parameter| parameter.value_type);
        let parameter_bytes = parameter_bytes.next_multiple_of(4);
        let argument =
            |(offset, size)| json!({ ".offset": offset, ".size": size, ".value_kind": "by_value" });
        let waves = REGISTERS_OF_SIMD / resources.vector_registers.next_multiple_of(REGISTER_UNIT);
        added.push(descriptor(kernel, resources, parameter_bytes));
        kernels.push(json!({
            ".name": name,
            ".symbol": descriptor_name(name),
            ".args": offsets.into_iter().zip(types().map(Type::bytes)).map(argument).collect::<Vec<_>>(),
            ".kernarg_segment_size": parameter_bytes,
            ".kernarg_segment_align": types().map(kernel_parameter_alignment).fold(4, u32::max),
            ".group_segment_fixed_size": resources.shared_bytes,
            ".private_segment_fixed_size": resources.stack_bytes,
            ".uses_dynamic_stack": resources.calls,
            ".wavefront_size": 32,
            ".sgpr_count": 108,
            ".vgpr_count": resources.vector_registers,
            ".max_flat_workgroup_size": (4 * 32 * waves).min(1024),
        }));
    }
    let target = "amdgcn-amd-amdhsa--gfx1100";
    added
        .push(note(&json!({ "amdhsa.version": [1, 2], "amdhsa.target": target, "amdhsa.kernels": kernels })));
    let padding = CODE_END.to_le_bytes().repeat(3 * CACHE_LINE / 4);
    let signature = Signature::new(CallConv::SystemV);
    let end = Definition::new("eyot.code_end", Kind::function(signature), padding, CACHE_LINE as u64);
    added.push(Definition { visibility: Visibility::Local, ..end });

    let names: HashSet<&str> = added.iter().map(|own| own.name.as_str()).collect();
    match definitions.iter().find(|own| names.contains(own.name.as_str())) {
        Some(Definition { name, .. }) => Err(Error::new(
            ErrorKind::Invalid,
            format!("%{name} is reserved in a code object, and cannot be defined"),
        )),
        None => Ok(added),
    }
}

/// The [`supplements`] as assembly, to follow that of the functions.
pub fn assembly(definitions: &[Definition]) -> Result<String> {
    let mut lines = vec![String::new()];
    // A shared object can have a PC-relative reference only to a symbol that cannot be preempted.
    lines.extend(definitions.iter().map(|own| format!("    .protected {}", quoted(&own.name))));
    for own in supplements(definitions)? {
        let section = match own.data() {
            None => ".text",
            Some(Data { is_writable: true, .. }) => ".data",
            Some(Data { section: None, .. }) => ".section .rodata",
            Some(_) => ".section .note, \"a\", %note",
        };
        let name = quoted(&own.name);
        lines.push(format!("\n    {section}\n    .balign {}", own.alignment));
        if own.visibility != Visibility::Local {
            let binding = if own.visibility == Visibility::Weak { "weak" } else { "globl" };
            lines.push(format!(
                "    .{binding} {name}\n    .type {name}, %object\n    .size {name}, {}\n{name}:",
                own.size
            ));
        }
        for (offset, bytes) in (0..).step_by(8).zip(own.contents().chunks(8)) {
            let entry = own
                .references
                .iter()
                .find(|entry| entry.offset == offset)
                .and_then(|entry| entry.referent.name());
            let bytes: Vec<_> = bytes.iter().map(|byte| format!("{byte:#04x}")).collect();
            lines.push(match entry {
                Some(kernel) => format!("    .quad {}@rel64 - {name}", quoted(kernel)),
                None => format!("    .byte {}", bytes.join(", ")),
            });
        }
    }
    Ok(lines.join("\n") + "\n")
}

fn descriptor(kernel: &Definition, resources: Resources, parameter_bytes: u32) -> Definition {
    const ENTRY_OFFSET: u32 = 16;
    // Keep subnormals, use IEEE NaN handling, let a block span a workgroup processor, and complete accesses in order.
    const MODES: u32 = 15 << 16 | 1 << 21 | 1 << 23 | 7 << 29;
    // The three block indices follow the user SGPRs, and each thread gets its three thread indices.
    const INDICES: u32 = (FIRST_BLOCK_INDEX as u32) << 1 | 7 << 7 | 2 << 11;
    // The user SGPRs hold the addresses of the dispatch packet and of the kernel arguments. A wave has 32 lanes.
    const PROPERTIES: u32 = 1 << 1 | 1 << 3 | 1 << 10;
    let mut words = [0; 16];
    words[..3].copy_from_slice(&[resources.shared_bytes, resources.stack_bytes, parameter_bytes]);
    words[12] = MODES | (resources.vector_registers.div_ceil(8) - 1);
    words[13] = INDICES | u32::from(resources.stack_bytes > 0);
    words[14] = PROPERTIES | u32::from(resources.calls) << 11;
    let entry = Reference {
        offset: ENTRY_OFFSET,
        kind: RelocationKind::Elf(REL64),
        referent: Referent::Function(kernel.name.clone()),
        addend: ENTRY_OFFSET.into(),
        signature: None,
    };
    let (name, bytes) = (descriptor_name(&kernel.name), words.map(u32::to_le_bytes).concat());
    let plain = Definition::new(name, Kind::Data(Data::default()), bytes, 64);
    Definition { references: vec![entry], visibility: kernel.visibility, ..plain }
}

fn note(metadata: &Value) -> Definition {
    let packed = rmp_serde::to_vec(metadata).expect("MessagePack holds any JSON");
    let header = [7, packed.len() as u32, METADATA_NOTE].map(u32::to_le_bytes);
    let mut bytes = [header.as_flattened(), b"AMDGPU\0\0", &packed].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    let data = Data { section: Some(".note".to_owned()), ..Data::default() };
    Definition {
        visibility: Visibility::Local,
        ..Definition::new("eyot.metadata", Kind::Data(data), bytes, 4)
    }
}
