//! What a front end can ask of an `ObjectModule` besides its code: sections, symbols and the target's description.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;

use eyot::cranelift_codegen::Context;
use eyot::cranelift_codegen::isa::CallConv;
use eyot::cranelift_module::{DataDescription, Linkage, Module};
use eyot::object::write::{Relocation, Symbol, SymbolSection};
use eyot::object::{
    RelocationEncoding, RelocationFlags, RelocationKind, SectionKind, SymbolFlags, SymbolKind, SymbolScope,
};
use eyot::{ObjectModule, Target, internals};
use eyot_harness::testing::has_program;

use crate::modules::{HOST, define, fill, parse};
use crate::{Folder, machine};

const MAIN: &str = "int puts(const char *); int main(void) { puts(twice_over() ? \"yes\" : \"no\"); }";

/// The module of `fill`, with a function and data that nothing uses.
fn with_spares(target: &str, has_sections: bool) -> ObjectModule {
    let mut module = ObjectModule::new(&target.parse().unwrap());
    module.per_function_section(has_sections).per_data_object_section(has_sections).source_file("a.toy");
    fill(&mut module).unwrap();
    let text = "function u0:0() {\nfn0 = u0:2()\nblock0:\n@0001 call fn0()\nreturn\n}";
    let function = parse(text, &module).remove(0);
    let id = module.declare_function("spare_function", Linkage::Hidden, &function.signature).unwrap();
    define(&mut module, id, &function).unwrap();
    let mut description = DataDescription::new();
    description.define(Box::new([1; 8]));
    let id = module.declare_data("spare_data", Linkage::Hidden, false, false).unwrap();
    module.define_data(id, &description).unwrap();
    let id = module.declare_data("wanted_data", Linkage::Export, false, false).unwrap();
    module.define_data(id, &description).unwrap();
    module
}

#[test]
fn linkers_drop_the_sections_that_nothing_uses() {
    if !has_program("llvm-nm-22") || !has_program("lld-link-22") {
        return;
    }
    let folder = Folder::with(&[("main.c", &format!("{HOST}{MAIN}"))]);
    for has_sections in [false, true] {
        let check = |target: &str, link: &[&str], output: &str| {
            fs::write(folder.path("a.o"), with_spares(target, has_sections).finish().unwrap()).unwrap();
            let linked = crate::finish(&mut folder.command(link[0], &link[1..]));
            assert_eq!(linked.code, 0, "{target}: {}", linked.stderr);
            let symbols = folder.quietly("llvm-nm-22", &[output]);
            let kept =
                ["check", "wanted_data", "spare_function", "spare_data"].map(|name| symbols.contains(name));
            assert_eq!(kept, [true, true, !has_sections, !has_sections], "{target}: {symbols}");
        };
        for machine in machine::available() {
            let link = [
                machine.cc,
                "-Wl,--gc-sections,--fatal-warnings,-u,wanted_data",
                "main.c",
                "a.o",
                "-o",
                "main",
            ];
            check(&format!("{} is_pic", machine.target), &link, "main");
            assert_eq!(machine.run(&folder), "yes\n", "{}", machine.target);
        }
        let link = "lld-link-22 /dll /noentry /debug:dwarf /opt:ref /force:unresolved /export:check /include:wanted_data a.o";
        for target in ["x86_64-pc-windows-msvc x86-64-v3", "aarch64-pc-windows-msvc"] {
            check(target, &link.split(' ').collect::<Vec<_>>(), "a.dll");
        }
    }
}

#[test]
fn a_front_end_adds_a_section_that_refers_to_any_declaration() {
    let main = "extern void *added[]; int puts(const char *); int unused(int x) { return x; }
        int main(void) { puts(twice_over() && added[0] == check && added[1] == unused && added[2] == pair ? \"yes\" : \"no\"); }";
    let folder = Folder::with(&[("main.c", &format!("{HOST}{main}"))]);
    for machine in machine::available() {
        let mut module = with_spares(&format!("{} is_pic", machine.target), true);
        let (signature, bytes) = (module.make_signature(), module.target().pointer_type().bytes() as usize);
        let unused = module.declare_function("unused", Linkage::Import, &signature).unwrap();
        let pair = module.declare_data("pair", Linkage::Import, true, false).unwrap();
        let check = module.declarations().get_functions().next().unwrap().0;
        let mut product = module.finish_product().unwrap();
        assert_eq!([check, unused].map(|id| product.functions[id].unwrap().1), [true, false]);

        let symbols =
            [product.function_symbol(check), product.function_symbol(unused), product.data_symbol(pair)];
        let section = product.object.add_section(Vec::new(), b"own".to_vec(), SectionKind::Data);
        for symbol in symbols {
            let offset = product.object.append_section_data(section, &vec![0; bytes], bytes as u64);
            let (kind, encoding) = (RelocationKind::Absolute, RelocationEncoding::Generic);
            let flags = RelocationFlags::Generic { kind, encoding, size: 8 * bytes as u8 };
            product.object.add_relocation(section, Relocation { offset, symbol, addend: 0, flags }).unwrap();
        }
        product.object.add_symbol(Symbol {
            name: b"added".to_vec(),
            value: 0,
            size: 3 * bytes as u64,
            kind: SymbolKind::Data,
            scope: SymbolScope::Linkage,
            weak: false,
            section: SymbolSection::Section(section),
            flags: SymbolFlags::None,
        });
        fs::write(folder.path("a.o"), product.emit().unwrap()).unwrap();
        folder.quietly(machine.cc, &["main.c", "a.o", "-o", "main"]);
        assert_eq!(machine.run(&folder), "yes\n", "{}", machine.target);
    }
    let error = ObjectModule::new(&"wasm32".parse().unwrap()).finish_product().unwrap_err();
    assert!(error.to_string().contains("cannot write the output of wasm32"), "{error}");
}

#[test]
fn every_target_has_its_own_triple_and_compiled_code() {
    let names = internals::descriptions().flat_map(|description| description.variants).copied();
    for name in names.chain([
        "wasm32-unknown-unknown",
        "wasm32-wasi",
        "wasm64-unknown-unknown",
        "armv7-unknown-linux-gnueabihf",
    ]) {
        let target: Target = name.parse().unwrap();
        let mut module = ObjectModule::new(&target);
        assert_eq!(module.isa().triple().architecture, target.triple().architecture);
        assert!(name.starts_with("wasm") || module.isa().triple() == target.triple(), "{name}");
        assert_eq!(module.make_signature().call_conv, CallConv::SystemV, "{name}");

        let text = "function u0:0(i32) -> i32 {\nblock0(v0: i32):\nv1 = udiv v0, v0\nreturn v1\n}";
        let mut context = Context::for_function(parse(text, &module).remove(0));
        let id = module.declare_function("f", Linkage::Export, &context.func.signature).unwrap();
        module.define_function(id, &mut context).unwrap();
        let code = module.compiled_function(id).unwrap();
        assert_eq!(context.compiled_code().unwrap().code_buffer(), code.bytes(), "{name}");
    }
}
