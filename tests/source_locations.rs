//! The source locations from which a front end writes its own line table.

#![cfg(all(feature = "x86_64", feature = "object"))]

use eyot::ObjectModule;
use eyot::cranelift_codegen::Context;
use eyot::cranelift_module::{Linkage, Module};

/// Without a row at a function's first byte, a debugger finds no line for a breakpoint on the function.
#[test]
fn the_prologue_has_the_default_location_on_both_engines() {
    let text = "function %forward(i64) system_v {
            sig0 = () system_v
        block0(v0: i64):
            @20 call_indirect sig0, v0()
            @30 return
        }";
    for target in ["x86_64 x86-64-v3", "x86_64"] {
        let mut module = ObjectModule::new(&target.parse().unwrap());
        let mut context = Context::for_function(cranelift_reader::parse_functions(text).unwrap().remove(0));
        let id = module.declare_function("forward", Linkage::Export, &context.func.signature).unwrap();
        module.define_function(id, &mut context).unwrap();

        let runs = context.compiled_code().unwrap().buffer.get_srclocs_sorted();
        assert!(runs[0].start == 0 && runs[0].loc.is_default(), "{target}: {runs:?}");
        let first = runs.iter().position(|run| !run.loc.is_default()).unwrap();
        assert_eq!((runs[first].start, runs[first].loc.bits()), (runs[first - 1].end, 0x20), "{target}");
    }
}
