//! Trampolines and library calls for the functions under test. They are CLIF, so one version serves every target.

use std::ops::Range;

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    AbiParam, Endianness, Function, InstBuilder, LibCall, MemFlagsData, Signature, Type, UserFuncName,
};
use cranelift_codegen::isa::CallConv;
use eyot::Target;
use eyot_machine::listing::symbol_of_libcall;

/// Where in memory a trampoline reads the arguments and writes the results. The callee's address comes first.
pub(super) struct Frame {
    pub params: Vec<Range<usize>>,
    pub results: Vec<Range<usize>>,
    pub bytes: usize,
}

impl Frame {
    pub fn of(signature: &Signature) -> Self {
        let mut end = 8usize;
        let mut place = |param: &AbiParam| {
            let size = param.value_type.bytes() as usize;
            end = end.next_multiple_of(size) + size;
            end - size..end
        };
        let params = signature.params.iter().map(&mut place).collect();
        let results = signature.returns.iter().map(&mut place).collect();
        Self { params, results, bytes: end }
    }
}

/// A C function that takes the address of a [`Frame`], and makes the call that it describes.
pub(super) fn trampoline(callee: &Signature, pointer: Type) -> Function {
    let mut signature = Signature::new(CallConv::SystemV);
    signature.params.push(AbiParam::new(pointer));
    // No CLIF text can spell this name.
    let mut function = Function::with_name_signature(UserFuncName::testcase("(trampoline)"), signature);
    let callee_signature = function.import_signature(callee.clone());
    let block = function.dfg.make_block();
    let base = function.dfg.append_block_param(block, pointer);
    let mut cursor = FuncCursor::new(&mut function);
    cursor.insert_block(block);

    let (frame, flags) = (Frame::of(callee), MemFlagsData::trusted().with_endianness(Endianness::Little));
    let address = cursor.ins().load(pointer, flags, base, 0);
    let load = |(param, place): (&AbiParam, &Range<usize>)| {
        cursor.ins().load(param.value_type, flags, base, place.start as i32)
    };
    let arguments: Vec<_> = callee.params.iter().zip(&frame.params).map(load).collect();
    let call = cursor.ins().call_indirect(callee_signature, address, &arguments);
    for (index, place) in frame.results.iter().enumerate() {
        let result = cursor.func.dfg.inst_results(call)[index];
        cursor.ins().store(flags, result, base, place.start as i32);
    }
    cursor.ins().return_(&[]);
    function
}

/// An implementation of a library call.
pub(super) fn libcall(libcall: LibCall, target: &Target) -> Function {
    let operation = |opcode: &str, ty: &str, operands: usize| {
        let list = |item: &dyn Fn(usize) -> String| (0..operands).map(item).collect::<Vec<_>>().join(", ");
        let (types, params) = (list(&|_| ty.to_owned()), list(&|n| format!("v{n}: {ty}")));
        let values = list(&|n| format!("v{n}"));
        format!("function %f({types}) -> {ty} {{\nblock0({params}):\nv9 = {opcode} {values}\nreturn v9\n}}")
    };
    let text = match libcall {
        LibCall::CeilF32 => operation("ceil", "f32", 1),
        LibCall::CeilF64 => operation("ceil", "f64", 1),
        LibCall::FloorF32 => operation("floor", "f32", 1),
        LibCall::FloorF64 => operation("floor", "f64", 1),
        LibCall::TruncF32 => operation("trunc", "f32", 1),
        LibCall::TruncF64 => operation("trunc", "f64", 1),
        LibCall::NearestF32 => operation("nearest", "f32", 1),
        LibCall::NearestF64 => operation("nearest", "f64", 1),
        LibCall::FmaF32 => operation("fma", "f32", 3),
        LibCall::FmaF64 => operation("fma", "f64", 3),
        LibCall::X86Pshufb => operation("x86_pshufb", "i8x16", 2),
        LibCall::Memcpy | LibCall::Memmove => MEMMOVE.to_owned(),
        LibCall::Memset => MEMSET.to_owned(),
        LibCall::Memcmp => MEMCMP.to_owned(),
        LibCall::ElfTlsGetAddr | LibCall::ElfTlsGetOffset => RESOLVE_THREAD_LOCAL.to_owned(),
        LibCall::Probestack => PROBE_STACK.to_owned(),
    };
    let mut function = parse(&text, target).remove(0);
    function.name = UserFuncName::testcase(symbol_of_libcall(libcall));
    function
}

/// Parses CLIF of the harness's own, in which `iptr` is the target's pointer type.
pub(super) fn parse(text: &str, target: &Target) -> Vec<Function> {
    let text = text.replace("iptr", &target.pointer_type().to_string());
    let default_calling_convention = target.default_call_conv();
    let options = cranelift_reader::ParseOptions { default_calling_convention, ..Default::default() };
    let file = cranelift_reader::parse_test(&text, options).expect("the harness's own CLIF parses");
    file.functions.into_iter().map(|(function, _)| function).collect()
}

const MEMMOVE: &str = "
function %f(iptr, iptr, iptr) -> iptr {
block0(v0: iptr, v1: iptr, v2: iptr):
    v3 = icmp ule v0, v1
    v4 = iconst.iptr 1
    brif v2, block1(v2), block2
block1(v5: iptr):
    v6 = isub v2, v5
    v7 = isub v5, v4
    v8 = select v3, v6, v7
    v9 = iadd v1, v8
    v10 = load.i8 notrap v9
    v11 = iadd v0, v8
    store notrap v10, v11
    brif v7, block1(v7), block2
block2:
    return v0
}";

const MEMSET: &str = "
function %f(iptr, i32, iptr) -> iptr {
block0(v0: iptr, v1: i32, v2: iptr):
    v3 = iconst.iptr 1
    brif v2, block1(v2), block2
block1(v4: iptr):
    v5 = isub v4, v3
    v6 = iadd v0, v5
    istore8 notrap v1, v6
    brif v5, block1(v5), block2
block2:
    return v0
}";

const MEMCMP: &str = "
function %f(iptr, iptr, iptr) -> i32 {
block0(v0: iptr, v1: iptr, v2: iptr):
    v3 = iconst.iptr 1
    v4 = iconst.i32 0
    brif v2, block1(v0, v1, v2), block3(v4)
block1(v5: iptr, v6: iptr, v7: iptr):
    v8 = uload8.i32 notrap v5
    v9 = uload8.i32 notrap v6
    v10 = isub v8, v9
    brif v10, block3(v10), block2
block2:
    v11 = iadd v5, v3
    v12 = iadd v6, v3
    v13 = isub v7, v3
    brif v13, block1(v11, v12, v13), block3(v4)
block3(v14: i32):
    return v14
}";

/// The TLS resolver, which reads the address from a GOT entry. Where the code adds the thread pointer, that is zero.
const RESOLVE_THREAD_LOCAL: &str = "
function %f(iptr) -> iptr {
block0(v0: iptr):
    v1 = load.iptr notrap aligned v0+8
    return v1
}";

/// An empty stack probe is enough: the whole stack is mapped, and no frame can skip its guard region.
const PROBE_STACK: &str = "
function %f() {
block0:
    return
}";
