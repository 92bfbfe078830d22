//! Wraps a few gfx1100 instructions in a kernel.

use super::tool;

/// s[0:1] points to the dispatch packet and s[2:3] to the arguments. The workgroup's indices start at s13.
pub const DESCRIPTOR: &str = "next_free_vgpr 16, next_free_sgpr 32, wavefront_size32 1, float_denorm_mode_32 3, \
    user_sgpr_dispatch_ptr 1, user_sgpr_kernarg_segment_ptr 1, user_sgpr_count 13, system_sgpr_workgroup_id_y 1, \
    system_sgpr_workgroup_id_z 1, system_vgpr_workitem_id 2, enable_private_segment 1, private_segment_fixed_size 16";

/// A kernel that runs `body` with its data's address in s[4:5], and stores each lane's v1 there.
pub fn assemble(descriptor: &str, body: &str) -> Vec<u8> {
    let (descriptor, body) = (descriptor.replace(", ", "\n.amdhsa_"), body.replace("; ", "\n"));
    let text = format!(
        ".p2align 8\nk:\ns_load_b64 s[4:5], s[2:3], 0\nv_lshlrev_b32 v15, 2, v0\ns_waitcnt 0\n{body}
        s_waitcnt 0\nglobal_store_b32 v15, v1, s[4:5]\ns_endpgm
        .rodata\n.p2align 6\n.amdhsa_kernel k\n.amdhsa_{descriptor}\n.end_amdhsa_kernel"
    );
    tool("llvm-mc-22 -triple=amdgcn-amd-amdhsa -mcpu=gfx1100 -filetype=obj", text.as_bytes())
}
