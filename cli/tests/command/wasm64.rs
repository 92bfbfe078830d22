//! `wasm64` as a module, and linked with C by `wasm-ld`. It runs in Wasmtime, since Debian's Node has no 64-bit tables.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::fs;

use eyot::ObjectModule;
use eyot::cranelift_module::{DataDescription, Linkage, Module as _};
use eyot_harness::testing::{has_program, in_repository};
use wasmtime::{
    Caller, Config, Engine, Global, GlobalType, Instance, Linker, Module, Mutability, Store, Val, ValType,
};

use crate::Folder;
use crate::modules::{HOST, define, fill, object, parse};

/// Puts the data and then the stack above 4 GiB.
pub const HIGH_ADDRESSES: [&str; 3] = ["-mwasm64", "--no-stack-first", "--global-base=5368709120"];

/// An instance, whose store holds what it has printed with `puts`.
pub struct Running(pub Store<String>, pub Instance);

impl Running {
    /// `data` has the address of each data symbol that the module imports.
    pub fn start(bytes: &[u8], data: &[(&str, i64)]) -> Self {
        let mut config = Config::new();
        config.wasm_exceptions(true).shared_memory(true).memory_reservation(8 << 30).memory_init_cow(false);
        let engine = Engine::new(config.cranelift_opt_level(wasmtime::OptLevel::None)).unwrap();
        let (mut store, mut linker) = (Store::new(&engine, String::new()), Linker::new(&engine));
        linker
            .func_wrap("env", "puts", puts)
            .unwrap()
            .func_wrap("env", "from_host", |x: i32| x + 50000)
            .unwrap();
        for &(name, address) in data {
            let global =
                Global::new(&mut store, GlobalType::new(ValType::I64, Mutability::Const), Val::I64(address));
            linker.define(&store, "env", name, global.unwrap()).unwrap();
        }
        let instance = linker.instantiate(&mut store, &Module::from_binary(&engine, bytes).unwrap()).unwrap();
        Self(store, instance)
    }

    pub fn call(&mut self, name: &str, arguments: &[Val]) -> wasmtime::Result<i32> {
        let mut result = [Val::I32(0)];
        self.1.get_func(&mut self.0, name).unwrap().call(&mut self.0, arguments, &mut result)?;
        Ok(result[0].unwrap_i32())
    }

    fn global(&mut self, name: &str) -> Val {
        self.1.get_global(&mut self.0, name).unwrap().get(&mut self.0)
    }
}

fn puts(mut caller: Caller<String>, at: u64) -> i32 {
    let memory = caller.get_export("memory").unwrap().into_memory().unwrap();
    let (bytes, printed) = memory.data_and_store_mut(&mut caller);
    *printed += std::ffi::CStr::from_bytes_until_nul(&bytes[at as usize..]).unwrap().to_str().unwrap();
    printed.push('\n');
    0
}

fn link(folder: &Folder, options: &[&str]) -> Running {
    folder.quietly("wasm-ld-22", &[&HIGH_ADDRESSES[..], &["--no-entry", "-o", "out.wasm"], options].concat());
    Running::start(&fs::read(folder.path("out.wasm")).unwrap(), &[])
}

#[test]
fn each_kind_of_symbol_links_with_c() {
    if !["clang-22", "wasm-ld-22"].into_iter().all(has_program) {
        return;
    }
    let folder = Folder::with(&[("host.c", HOST)]);
    let variants: [(&str, &[&str], &[&str]); 4] = [
        ("", &[], &[]),
        ("opt_level=none", &[], &["--compress-relocations", "--strip-debug"]),
        ("is_pic", &[], &[]),
        ("has_atomics", &["-matomics"], &["--shared-memory", "--max-memory=6442450944"]),
    ];
    for (flags, compiling, linking) in variants {
        fs::write(folder.path("a.o"), object(&format!("wasm64 relocatable {flags}"))).unwrap();
        folder.quietly("clang-22", &[&["--target=wasm64", "-O2", "-c", "host.c"], compiling].concat());
        let mut running = link(&folder, &[&["--export=twice_over", "host.o", "a.o"], linking].concat());
        assert_eq!(running.call("twice_over", &[]).unwrap(), 1, "{flags}");
    }
}

#[test]
fn an_object_catches_exceptions() {
    if !has_program("wasm-ld-22") {
        return;
    }
    let (folder, input) = (Folder::with(&[]), in_repository("filetests/runtests/wasm/exceptions64.clif"));
    let target = "wasm64 has_exceptions relocatable";
    folder.quietly("eyot", &["compile", input.to_str().unwrap(), "--target", target, "-o", "a.o"]);
    assert_eq!(
        link(&folder, &["--export=upper_payload", "a.o"]).call("upper_payload", &[Val::I32(2)]).unwrap(),
        7
    );
}

#[test]
fn a_module_imports_data() {
    for target in ["wasm64", "wasm64 is_pic"] {
        let mut module = ObjectModule::new(&target.parse().unwrap());
        fill(&mut module).unwrap();
        let mut running =
            Running::start(&module.finish().unwrap(), &[("imported", 5 << 30), ("optional", 0)]);
        let memory = running.1.get_memory(&mut running.0, "memory").unwrap();
        memory.grow(&mut running.0, 5 << 14).unwrap();
        memory.write(&mut running.0, 5 << 30, &4000_i32.to_le_bytes()).unwrap();
        assert_eq!(
            [1, 2].map(|x| running.call("check", &[Val::I32(x)]).unwrap()),
            [54322, 54344],
            "{target}"
        );
    }
}

/// Reads through a pointer in data, and recurses if its argument is not zero.
const FOLLOW: &str = "
function u0:0(i32) -> i32 {
    ss0 = explicit_slot 4000
    gv0 = symbol u1:0
    fn0 = u0:0(i32) -> i32
block0(v0: i32):
    v1 = symbol_value.i64 gv0
    v2 = load.i64 v1
    v3 = load.i32 v2
    brif v0, block1, block2
block1:
    v4 = stack_addr.i64 ss0
    store v3, v4
    v5 = call fn0(v0)
    return v5
block2:
    return v3
}";

/// A module whose data `cell` follows this many blocks of 3 GiB.
fn after_gaps(target: &str, gaps: usize) -> Result<Vec<u8>, String> {
    let mut module = ObjectModule::new(&target.parse().unwrap());
    let cell = module.declare_data("cell", Linkage::Export, true, false).unwrap();
    let mut description = DataDescription::new();
    description.define_zeroinit(3 << 30);
    for _ in 0..gaps {
        let gap = module.declare_anonymous_data(true, false).unwrap();
        module.define_data(gap, &description).unwrap();
    }
    description.clear();
    description.define([0, 42].map(u64::to_le_bytes).concat().into());
    let itself = module.declare_data_in_data(cell, &mut description);
    description.write_data_addr(0, itself, 8);
    module.define_data(cell, &description).unwrap();
    let function = parse(FOLLOW, &module).remove(0);
    let id = module.declare_function("follow", Linkage::Export, &function.signature).unwrap();
    define(&mut module, id, &function).unwrap();
    module.finish().map_err(|error| error.to_string())
}

#[test]
fn a_modules_data_and_stack_can_be_above_4_gib() {
    for target in ["wasm64", "wasm64 is_pic"] {
        let mut running = Running::start(&after_gaps(target, 2).unwrap(), &[]);
        assert_eq!(running.global("cell").unwrap_i64(), (6 << 30) + 1024);
        assert_eq!(running.call("follow", &[Val::I32(0)]).unwrap(), 42);
        assert!(running.call("follow", &[Val::I32(1)]).is_err());
        assert_eq!(running.global("eyot_trap_code").unwrap_i32(), 251);
    }
    assert!(after_gaps("wasm64", 6).unwrap_err().contains("take more than 16 GiB"));
}
