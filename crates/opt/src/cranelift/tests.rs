//! Eyot's copy of the steps of `Context::optimize` starts the same passes as the original, and gives the same function.

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::{Function, types};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::timing::{self, Pass, Profiler};
use cranelift_codegen::{Context, isa};
use eyot_generator::cases::walks;
use eyot_generator::{Dice, random};

use super::{egraph, shield, simplify_cfg};

struct Recorder(Rc<RefCell<Vec<Pass>>>);

impl Profiler for Recorder {
    fn start_pass(&self, pass: Pass) -> Box<dyn Any> {
        self.0.borrow_mut().push(pass);
        Box::new(())
    }
}

/// The passes that `steps` starts, and the function that it leaves.
fn observe(function: &Function, steps: impl FnOnce(&mut Context)) -> (Vec<Pass>, String) {
    let mut context = Context::for_function(function.clone());
    let hidden = shield::hide(&mut context.func, true);
    let passes = Rc::default();
    let previous = timing::set_thread_profiler(Box::new(Recorder(Rc::clone(&passes))));
    steps(&mut context);
    timing::set_thread_profiler(previous);
    hidden.reveal(&mut context.func);
    (passes.take(), context.func.to_string())
}

#[test]
fn the_steps_are_those_of_context_optimize() {
    for level in ["none", "speed", "speed_and_size"] {
        let mut flags = settings::builder();
        flags.set("opt_level", level).unwrap();
        flags.set("enable_verifier", "off").unwrap();
        let isa = &*isa::lookup_by_name("pulley64").unwrap().finish(Flags::new(flags)).unwrap();
        let cases = (0..40).flat_map(|seed| {
            [random::case, walks::case].map(|case| case("f", types::I64, &mut Dice::seeded(seed)))
        });
        let mut changed = 0;
        for function in cases.flat_map(|case| case.functions) {
            let original =
                observe(&function, |context| context.optimize(isa, &mut ControlPlane::default()).unwrap());
            let copy = observe(&function, |context| {
                simplify_cfg(context, isa).unwrap();
                if level != "none" {
                    egraph(context, isa).unwrap();
                }
            });
            assert!(!original.0.is_empty(), "Cranelift reports no passes");
            assert_eq!(copy, original, "at opt_level={level}, of\n{function}");
            changed += usize::from(original.1 != function.to_string());
        }
        assert!(changed > 0, "at opt_level={level} no function was changed");
    }
}
