//! The routines that flush instruction caches are what their comments say. No emulator has a cache to try them on.

use eyot_link::flush::{POWER, SPARC};
use eyot_table_check::Llvm;

fn check(options: &'static [&'static str], code: &[[u8; 4]], expected: &str) {
    if let Some(llvm) = Llvm::find(options) {
        let bytes: String = code.as_flattened().iter().map(|byte| format!("{byte:#x} ")).collect();
        assert_eq!(llvm.run("--disassemble", bytes).join("; ").replace('\t', " "), expected);
    }
}

#[test]
fn power() {
    let text = "rldicr 3, 3, 0, 58; mr 5, 3; dcbst 0, 5; addi 5, 5, 32; cmpld 5, 4; bt 0, .-12; sync; \
                icbi 0, 3; addi 3, 3, 32; cmpld 3, 4; bt 0, .-12; sync; isync; blr";
    check(&["--triple=powerpc64le"], &POWER.map(u32::to_le_bytes), text);
}

#[test]
fn sparc() {
    let text = "flush %o0; add %o0, 8, %o0; cmp %o0, %o1; bcs %xcc, .-12; nop; retl; nop";
    check(&["--triple=sparcv9"], &SPARC.map(u32::to_be_bytes), text);
}
