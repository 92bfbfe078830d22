//! Passing a struct reads only its own bytes, at any alignment.

use super::compile;
use super::signature::{STRUCTS, bytes};
use crate::Folder;
use crate::machine::{self, AARCH64, RISCV64, S390X, X86_64_BASELINE};

/// Calls each function with a struct at the start of a page, at an odd address, and at the end of the page.
const MAIN: &str = "#include <stdio.h>
    #include <sys/mman.h>
    #include <unistd.h>
    static unsigned char *page;
    static long size;
    static void try(int (*ends)(void *), int bytes) {
        unsigned char *starts[] = {page, page + 1, page + size - bytes};
        for (int i = 0; i < 3; i++)
            if (ends(starts[i]) != (starts[i][0] << 8 | starts[i][bytes - 1])) printf(\"%d bytes differ\\n\", bytes);
    }
    int main(void) {
        size = sysconf(_SC_PAGESIZE);
        page = (unsigned char *)mmap(0, 3 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + size;
        mprotect(page, size, PROT_READ | PROT_WRITE);
        for (long i = 0; i < size; i++) page[i] = 7 * i + 1;
";

/// A function that passes a struct by value, and its callee, which returns the struct's first and last bytes.
fn functions(bytes: usize, convention: &str) -> String {
    let (signature, last) = (format!("(iptr sarg({bytes})) -> i32 uext {convention}"), bytes - 1);
    format!(
        "function %read_{convention}{bytes}{signature} {{
        block0(v0: iptr):
            v1 = uload8.i32 v0
            v2 = uload8.i32 v0+{last}
            v3 = iconst.i32 8
            v4 = ishl v1, v3
            v5 = bor v4, v2
            return v5
        }}
        function %pass_{convention}{bytes}(iptr) -> i32 uext {{
            fn0 = colocated %read_{convention}{bytes}{signature}
        block0(v0: iptr):
            v1 = call fn0(v0)
            return v1
        }}
        "
    )
}

#[test]
fn a_struct_may_lie_next_to_an_unmapped_page() {
    let native = machine::available().map(|machine| (machine, "native", &["system_v", "tail"][..]));
    let stock =
        [X86_64_BASELINE, AARCH64, RISCV64, S390X].into_iter().filter(|machine| machine.is_available());
    for (machine, engine, conventions) in
        native.chain(stock.map(|machine| (machine, "stock", &["system_v"][..])))
    {
        let (mut clif, mut c) = (String::new(), MAIN.to_owned());
        for (bytes, convention) in
            STRUCTS.iter().flat_map(|ty| conventions.iter().map(|name| (bytes(ty), name)))
        {
            clif += &functions(bytes, convention);
            c += &format!("int pass_{convention}{bytes}(void *); try(pass_{convention}{bytes}, {bytes});\n");
        }
        let folder =
            Folder::with(&[("a.clif", &machine.clif(&clif)), ("main.c", &(c + "puts(\"done\"); }"))]);
        compile(machine, &folder, "a", engine);
        folder.quietly(machine.cc, &["main.c", &format!("{engine}-a.o"), "-o", "main"]);
        assert_eq!(machine.run(&folder), "done\n", "{} on the {engine} engine", machine.target);
    }
}
