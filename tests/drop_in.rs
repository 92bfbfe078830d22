//! What front ends use of `cranelift-jit` and `cranelift-object`, on this host.

#![cfg(all(
    feature = "jit",
    feature = "object",
    any(
        all(feature = "x86_64", target_arch = "x86_64"),
        all(feature = "aarch64", target_arch = "aarch64"),
        target_arch = "riscv64"
    )
))]
#![expect(unsafe_code, reason = "calls compiled code")]
#![allow(clippy::result_large_err, reason = "`ModuleError` is Cranelift's")]

use std::io;
use std::sync::{Arc, Mutex};

use eyot::cranelift_codegen::ir::{
    LibCall, RelSourceLoc, Value, ValueLabel, ValueLabelAssignments, ValueLabelStart,
};
use eyot::cranelift_codegen::isa::{self, OwnedTargetIsa};
use eyot::cranelift_codegen::settings::{self, Configurable};
use eyot::cranelift_codegen::{CodegenError, Context, LabelValueLoc};
use eyot::cranelift_module::{
    DataDescription, FuncId, Linkage, Module, ModuleError, ModuleRelocTarget, ModuleResult,
    default_libcall_names,
};
use eyot::drop_in::{
    ArenaMemoryProvider, BranchProtection, JITBuilder, JITMemoryKind, JITMemoryProvider, JITModule,
    ObjectBuilder, ObjectModule,
};
use eyot::object::{Object, ObjectSymbol};
use eyot::{Engine, JitModule, Target, TargetBuilder, ValuePlace};

fn flags(values: &[(&str, &str)]) -> settings::Flags {
    let mut flags = settings::builder();
    values.iter().for_each(|(name, value)| flags.set(name, value).unwrap());
    settings::Flags::new(flags)
}

fn host_isa(values: &[(&str, &str)]) -> OwnedTargetIsa {
    cranelift_native::builder().unwrap().finish(flags(values)).unwrap()
}

/// The context of a function from an `i64` to an `i64`.
fn context(module: &dyn Module, body: &str) -> Context {
    let default_calling_convention = module.target_config().default_call_conv;
    let options = cranelift_reader::ParseOptions { default_calling_convention, ..Default::default() };
    let text = format!("function u0:0(i64) -> i64 {{ {body} }}");
    Context::for_function(cranelift_reader::parse_test(&text, options).unwrap().functions.remove(0).0)
}

fn define(module: &mut dyn Module, context: &mut Context) -> FuncId {
    let id = module.declare_anonymous_function(&context.func.signature).unwrap();
    module.define_function(id, context).unwrap();
    id
}

fn define_text(module: &mut dyn Module, body: &str) -> FuncId {
    let mut context = context(module, body);
    define(module, &mut context)
}

fn call(code: *const u8, argument: i64) -> i64 {
    // SAFETY: every function of these tests has this signature.
    unsafe { std::mem::transmute::<*const u8, extern "C" fn(i64) -> i64>(code)(argument) }
}

fn each_engine(values: &[(&str, &str)]) -> [Target; 2] {
    let isa = host_isa(values);
    [Target::like_isa(isa.clone()).unwrap(), Target::from_isa(isa).unwrap()]
}

#[test]
fn an_isa_gives_the_native_engine_with_its_own_flags() {
    let target = Target::like_isa(host_isa(&[("is_pic", "true")])).unwrap();
    assert_eq!(target.engine(), Target::host().unwrap().finish().unwrap().engine());
    assert_eq!(target.flags().to_string(), flags(&[("is_pic", "true")]).to_string());

    let only_in_cranelift = host_isa(&[("machine_code_cfg_info", "true")]);
    assert_eq!(Target::like_isa(only_in_cranelift.clone()).unwrap().engine(), Engine::Stock);
    assert!(TargetBuilder::like_isa(&*only_in_cranelift).unwrap().engine(Engine::Native).finish().is_err());
    if cfg!(feature = "x86_64") {
        let mut builder = isa::lookup_by_name("x86_64").unwrap();
        let engine =
            |builder: &isa::Builder| Target::like_isa(builder.finish(flags(&[])).unwrap()).unwrap().engine();
        assert_eq!(engine(&builder), Engine::Stock);
        builder.enable("x86-64-v3").unwrap();
        assert_eq!(engine(&builder), Engine::Native);
    }
}

const CALLING: &str = "fn0 = %FloorF64(i64) -> i64\nblock0(v0: i64):\nv1 = call fn0(v0)\nreturn v1";

const CATCHING: &str = "
    sig0 = (i64) -> i64 tail
    fn0 = %callee sig0
block0(v0: i64):
    @0010 v1 = udiv v0, v0
    @0020 try_call fn0(v1), sig0, block1(ret0), [tag7: block2]
block1(v2: i64):
    return v2
block2:
    return v0";

#[test]
fn the_context_holds_the_compiled_code() {
    let checking = [("enable_incremental_compilation_cache_checks", "true")];
    for target in each_engine(&[]).into_iter().chain(each_engine(&checking)) {
        let mut module = JitModule::new(&target).unwrap();
        for wants_listing in [true, false] {
            let mut context = context(&module, CATCHING);
            let given = context.func.clone();
            context.set_disasm(wants_listing);
            let id = define(&mut module, &mut context);
            assert!(context.func == given && context.want_disasm == wants_listing);

            let (theirs, ours) = (context.compiled_code().unwrap(), module.compiled_function(id).unwrap());
            assert_eq!(theirs.code_buffer(), ours.bytes());
            assert_eq!((theirs.vcode.as_deref(), theirs.vcode.is_some()), (ours.listing(), wants_listing));
            assert_eq!(theirs.buffer.relocs()[0].offset, ours.relocations()[0].offset);
            assert_eq!(theirs.buffer.traps()[0].offset, ours.traps()[0].offset);
            let site = theirs.buffer.call_sites().next().unwrap();
            assert_eq!(
                (site.ret_addr, site.exception_handlers.len()),
                (ours.call_sites()[0].return_address, 1)
            );
            let covering = |offset| {
                theirs.buffer.get_srclocs_sorted().iter().find(|run| (run.start..run.end).contains(&offset))
            };
            assert_eq!(covering(site.ret_addr - 1).unwrap().loc.bits(), 0x20);
            assert!(
                !theirs.buffer.unwind_info.is_empty()
                    && theirs.create_unwind_info(module.isa()).unwrap().is_some()
            );
        }
    }
}

#[test]
fn the_context_holds_the_ranges_of_value_labels() {
    for target in each_engine(&[]) {
        let mut module = JitModule::new(&target).unwrap();
        let mut context = context(&module, CATCHING);
        let (label, from) = (ValueLabel::from_u32(5), RelSourceLoc::new(0));
        context.func.collect_debug_info();
        let labels = context.func.dfg.values_labels.as_mut().unwrap();
        labels
            .insert(Value::from_u32(0), ValueLabelAssignments::Starts(vec![ValueLabelStart { from, label }]));
        let id = define(&mut module, &mut context);

        let theirs = context.compiled_code().unwrap().value_labels_ranges[&label].iter().map(|range| {
            let place = match range.loc {
                LabelValueLoc::Reg(register) => {
                    ValuePlace::Register(module.isa().map_regalloc_reg_to_dwarf(register).unwrap())
                }
                LabelValueLoc::CFAOffset(offset) => ValuePlace::CfaOffset(offset),
            };
            (range.start..range.end, place)
        });
        let code = module.compiled_function(id).unwrap();
        assert!(theirs.eq(code.value_locations().iter().map(|own| (own.code.clone(), own.place))));
        let call = code.call_sites()[0].return_address - 1;
        assert!(code.value_locations().iter().any(|own| own.code.contains(&call)));
    }
}

#[test]
fn a_module_may_declare_the_variadic_marker() {
    let mut module = JITModule::new(JITBuilder::new(default_libcall_names()).unwrap());
    let signature = module.make_signature();
    for name in ["eyot_variadic", "sprintf"] {
        module.declare_function(name, Linkage::Import, &signature).unwrap();
    }
    let body = "
        fn0 = u0:0(f64)
        fn1 = u0:1(i64, i64) -> i32
    block0(v0: i64):
        v1 = f64const 0x2.8
        v2 = iconst.i64 8
        v3 = iadd v0, v2
        call fn0(v1)
        v4 = call fn1(v3, v0)
        return v3";
    let id = define_text(&mut module, body);
    module.finalize_definitions().unwrap();
    let mut buffer = *b"%.2f\0\0\0\0........";
    call(module.get_finalized_function(id), buffer.as_mut_ptr() as i64);
    assert_eq!(&buffer[8..13], b"2.50\0");
}

#[test]
fn an_invalid_function_has_all_the_verifiers_errors() {
    let body = "block0(v0: i64):\nv1 = iconst.i32 1\nv2 = iadd v0, v1\nv3 = isub v0, v1\nreturn v3";
    for target in each_engine(&[]) {
        let mut module = JitModule::new(&target).unwrap();
        let mut context = context(&module, body);
        let id = module.declare_anonymous_function(&context.func.signature).unwrap();
        let Err(ModuleError::Compilation(CodegenError::Verifier(errors))) =
            module.define_function(id, &mut context)
        else {
            panic!("the function is invalid");
        };
        assert_eq!(
            errors.0.iter().map(|error| error.location.to_string()).collect::<Vec<_>>(),
            ["inst1", "inst2"]
        );
    }
}

extern "C" fn triple(number: i64) -> i64 {
    3 * number
}

#[test]
fn a_jit_renames_library_calls_and_looks_up_addresses() {
    let mut builder = JITBuilder::new(Box::new(|libcall| format!("own_{libcall}"))).unwrap();
    builder.symbols([("own_FloorF64", triple as *const u8)]);
    builder.symbol_lookup_fn(Box::new(|name| (name == "helper").then_some(triple as *const u8)));
    // A module can move to another thread.
    let mut module = std::thread::spawn(|| JITModule::new(builder)).join().unwrap();
    let first = define_text(&mut module, CALLING);
    // As in Cranelift, a function that is given an address need not be declared as an import.
    let signature = module.declarations().get_function_decl(first).signature.clone();
    let helper = module.declare_function("helper", Linkage::Local, &signature).unwrap();
    let second = define_text(
        &mut module,
        "fn0 = colocated u0:1(i64) -> i64\nblock0(v0: i64):\nv1 = call fn0(v0)\nreturn v1",
    );
    module.finalize_definitions().unwrap();

    let code = module.get_finalized_function(second);
    assert_eq!([call(module.get_finalized_function(first), 9), call(code, 9)], [27, 27]);
    let targets = [
        helper.into(),
        ModuleRelocTarget::LibCall(LibCall::FloorF64),
        ModuleRelocTarget::FunctionOffset(second, 4),
    ];
    assert_eq!(
        targets.map(|target| module.get_address(&target)),
        [triple as _, triple as _, code.wrapping_add(4)]
    );
    let size = module.compiled_function(second).unwrap().bytes().len();
    let found = [0, size - 1, size].map(|offset| module.function_at(code.wrapping_add(offset)));
    assert_eq!(found, [Some((second, 0)), Some((second, size as u32 - 1)), None]);
}

/// Gives out dirty memory, each allocation from a reservation of its own that is too large for any 32-bit reference to
/// cross, until it has given `most` of them.
struct Scattered {
    arenas: Vec<ArenaMemoryProvider>,
    most: Arc<Mutex<usize>>,
}

impl JITMemoryProvider for Scattered {
    fn allocate(&mut self, bytes: usize, alignment: u64, kind: JITMemoryKind) -> io::Result<*mut u8> {
        if self.arenas.len() >= *self.most.lock().unwrap() {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        // Windows would commit the whole reservation.
        let span = if cfg!(windows) { 1 << 20 } else { 5 << 30 };
        let start = self
            .arenas
            .push_mut(ArenaMemoryProvider::new_with_size(span).unwrap())
            .allocate(bytes, alignment, kind)?;
        // SAFETY: the bytes have just been allocated.
        unsafe { start.write_bytes(0xcc, bytes) };
        Ok(start)
    }

    fn finalize(&mut self, protection: BranchProtection) -> ModuleResult<()> {
        self.arenas.iter_mut().try_for_each(|arena| JITMemoryProvider::finalize(arena, protection))
    }

    unsafe fn free_memory(&mut self) {
        // SAFETY: as the caller has promised.
        self.arenas.drain(..).for_each(|mut arena| unsafe { JITMemoryProvider::free_memory(&mut arena) });
        *self.most.lock().unwrap() = 0;
    }
}

#[test]
fn a_memory_provider_may_run_out_or_scatter_the_module() {
    let reading = "
        gv0 = symbol colocated u1:0
        gv1 = symbol colocated u1:1
    block0(v0: i64):
        v1 = symbol_value.i64 gv0
        v2 = load.i64 v1
        v3 = symbol_value.i64 gv1
        v4 = atomic_rmw.i64 add v3, v0
        v5 = iadd v2, v4
        return v5";
    let calling_twice = "
        sig0 = (i64) -> i64
        fn0 = colocated u0:0 sig0
    block0(v0: i64):
        v1 = call fn0(v0)
        v2 = func_addr.i64 fn0
        v3 = call_indirect sig0, v2(v1)
        return v3";
    for target in each_engine(&[]).into_iter().chain(each_engine(&[("is_pic", "true")])) {
        let most = Arc::new(Mutex::new(1));
        let provider = Box::new(Scattered { arenas: Vec::new(), most: most.clone() });
        let mut module = JitModule::with_memory_provider(&target, provider).unwrap();
        let (mut hundred, mut zero) = (DataDescription::new(), DataDescription::new());
        hundred.define(100_i64.to_ne_bytes().into());
        zero.define_zeroinit(8);
        for (is_writable, description) in [(false, hundred), (true, zero)] {
            let id = module.declare_anonymous_data(is_writable, false).unwrap();
            module.define_data(id, &description).unwrap();
        }
        define_text(&mut module, reading);
        assert!(matches!(module.finalize_definitions(), Err(ModuleError::Allocation { .. })));
        *most.lock().unwrap() = 5;
        module.finalize_definitions().unwrap();
        let id = define_text(&mut module, calling_twice);
        module.finalize_definitions().unwrap();
        assert_eq!(call(module.get_finalized_function(id).unwrap(), 7), 107);
        // SAFETY: nothing of the module's is used again.
        unsafe { module.free_memory() };
        assert_eq!((*most.lock().unwrap(), Arc::strong_count(&most)), (0, 1));
    }
}

#[test]
fn an_object_has_its_name_and_its_library_calls() {
    for has_unwind_tables in [true, false] {
        let mut builder =
            ObjectBuilder::new(host_isa(&[("is_pic", "true")]), "unit.toy", default_libcall_names()).unwrap();
        builder.unwind_info(has_unwind_tables);
        let mut module = ObjectModule::new(builder);
        define_text(&mut module, CALLING);
        let bytes = module.finish().emit().unwrap();
        let file = eyot::object::File::parse(&*bytes).unwrap();
        let has = |name| file.symbols().any(|symbol| symbol.name().unwrap().ends_with(name));
        assert!(has("floor") && (has("unit.toy") || cfg!(target_os = "macos")));
        assert_eq!(
            file.section_by_name(if cfg!(windows) { ".pdata" } else { ".eh_frame" }).is_some(),
            has_unwind_tables
        );
    }
}
