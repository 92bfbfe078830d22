//! Makes the call of a function that has a wave operation a wave operation itself.
//!
//! Only the caller knows which lanes make a call together. It cannot wait for its wave before every call, since the call
//! may be in a critical section. So this runs on a whole module, when the callees are known.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, FuncRef, Function, GlobalValueData, Inst, InstBuilder, InstructionData, Signature,
    UserFuncName, Value,
};
use eyot_ir::Result;
use eyot_ir::working::{import_symbol, instructions};

use super::{Intrinsic, is_real_call, is_wave_operation, unsupported};
use crate::definition::{Definition, Visibility};
use crate::listing::symbol_of_external;

/// A function to compile.
pub struct Revision {
    pub name: String,
    pub function: Function,
    /// The index of the definition that it was made from. It replaces that if it has the same name.
    pub origin: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Callee {
    Named(String),
    /// Any function with these parameters and results. A GPU has only one calling convention.
    Pointer([Vec<AbiParam>; 2]),
}

impl Callee {
    fn pointer(signature: &Signature) -> Self {
        Self::Pointer([signature.params.clone(), signature.returns.clone()])
    }

    fn of(func: &Function, inst: Inst) -> Option<Self> {
        let signature = func.dfg.call_signature(inst).filter(|_| is_real_call(func, inst))?;
        Some(match func.dfg.insts[inst] {
            InstructionData::Call { func_ref, .. } => Self::Named(name_of(func, func_ref)),
            _ => Self::pointer(&func.dfg.signatures[signature]),
        })
    }
}

fn name_of(func: &Function, callee: FuncRef) -> String {
    symbol_of_external(&func.dfg.ext_funcs[callee].name, func)
}

/// The functions that reach a wave operation.
#[derive(Default)]
struct Reach {
    /// By the indices of their definitions, each with whether it calls another.
    functions: BTreeMap<usize, bool>,
    /// Those that each callee may be.
    callees: HashMap<Callee, Vec<usize>>,
}

impl Reach {
    fn of(definitions: &[Definition]) -> Self {
        let (mut reach, mut callers, mut taken) =
            (Self::default(), HashMap::<_, Vec<_>>::new(), HashSet::new());
        for (index, definition) in definitions.iter().enumerate() {
            let Some(func) = definition.source.as_ref().map(|source| &source.function) else {
                taken.extend(definition.names_used().map(str::to_owned));
                continue;
            };
            for inst in instructions(func) {
                if let Some(callee) = Callee::of(func, inst) {
                    callers.entry(callee).or_default().push(index);
                } else if let InstructionData::FuncAddr { func_ref, .. } = func.dfg.insts[inst] {
                    taken.insert(name_of(func, func_ref));
                } else if is_wave_operation(func, inst) {
                    reach.functions.insert(index, false);
                }
            }
            let symbols = func.global_values.values().filter_map(|value| match value {
                GlobalValueData::Symbol { name, .. } => Some(symbol_of_external(name, func)),
                _ => None,
            });
            taken.extend(symbols);
        }
        let mut pending: Vec<usize> = reach.functions.keys().copied().collect();
        while let Some(index) = pending.pop() {
            let definition @ Definition { name, .. } = &definitions[index];
            if definition.is_kernel {
                continue;
            }
            let pointer = taken.contains(name).then(|| Callee::pointer(&function_of(definition).signature));
            for callee in pointer.into_iter().chain([Callee::Named(name.clone())]) {
                let Some(callers) = callers.get_mut(&callee) else { continue };
                pending.extend(
                    callers.drain(..).filter(|&caller| reach.functions.insert(caller, true).is_none()),
                );
                reach.callees.entry(callee).or_default().push(index);
            }
        }
        reach
    }
}

fn function_of(definition: &Definition) -> &Function {
    &definition.source.as_ref().expect("only a function with a source reaches a wave operation").function
}

/// The functions to compile again, and those to add. If `passes_mask`, each callee gets a copy whose last parameter is
/// the member mask.
pub fn revise_callers(definitions: &[Definition], passes_mask: bool) -> Result<Vec<Revision>> {
    let reach = Reach::of(definitions);
    let mut names: HashSet<String> = definitions
        .iter()
        .flat_map(|definition| definition.names_used().chain([&*definition.name]))
        .map(str::to_owned)
        .collect();
    let mut unused_name = |mut name: String| {
        while !names.insert(name.clone()) {
            name.push('_');
        }
        name
    };
    let mut rewriter = Rewriter { passes_mask, entries: HashMap::new() };
    for index in reach.callees.values().flatten().copied().collect::<BTreeSet<usize>>() {
        let Definition { name, visibility, .. } = &definitions[index];
        // If another module replaced the function, the calls of its copy would not follow.
        if passes_mask && *visibility == Visibility::Weak {
            return Err(unsupported(format!(
                "%{name} reaches a wave operation and is called in its module, so on this GPU it cannot be `Preemptible`"
            )));
        }
        let entry = if passes_mask { unused_name(format!("{name}_masked")) } else { name.clone() };
        rewriter.entries.insert(Callee::Named(name.clone()), entry);
    }

    let mut revisions = Vec::new();
    let mut pointers: Vec<_> =
        reach.callees.iter().filter(|(callee, _)| matches!(callee, Callee::Pointer(_))).collect();
    pointers.sort_by_key(|(_, targets)| targets[0]);
    for (number, (callee, targets)) in pointers.into_iter().enumerate() {
        let name = unused_name(format!("eyot_dispatch{number}"));
        let mut function = dispatcher(&name, targets.iter().map(|&index| &definitions[index]));
        // Its own indirect call stays, since that callee has no entry yet.
        rewriter.rewrite_calls(&mut function);
        if passes_mask {
            take_mask(&mut function);
        }
        rewriter.entries.insert(callee.clone(), name.clone());
        revisions.push(Revision { name, function, origin: None });
    }
    for (index, calls_another) in reach.functions {
        let (mut function, origin) = (function_of(&definitions[index]).clone(), Some(index));
        rewriter.rewrite_calls(&mut function);
        let name = definitions[index].name.clone();
        if passes_mask && let Some(copy) = rewriter.entries.get(&Callee::Named(name.clone())) {
            let mut function = function.clone();
            take_mask(&mut function);
            revisions.push(Revision { name: copy.clone(), function, origin });
        }
        if calls_another {
            revisions.push(Revision { name, function, origin });
        }
    }
    Ok(revisions)
}

struct Rewriter {
    passes_mask: bool,
    /// What to call in place of each callee that reaches a wave operation.
    entries: HashMap<Callee, String>,
}

impl Rewriter {
    fn rewrite_calls(&self, func: &mut Function) {
        let entry = |inst| Some((inst, self.entries.get(&Callee::of(func, inst)?)?));
        for (inst, entry) in instructions(func).filter_map(entry).collect::<Vec<_>>() {
            let signature = func.dfg.call_signature(inst).expect("it is a call");
            let (mut signature, mut arguments) =
                (func.dfg.signatures[signature].clone(), func.dfg.inst_args(inst).to_vec());
            let mut colocated = true;
            match func.dfg.insts[inst] {
                InstructionData::Call { func_ref, .. } => colocated = func.dfg.ext_funcs[func_ref].colocated,
                _ => {
                    arguments.rotate_left(1);
                    signature.params.push(AbiParam::new(I64));
                }
            }
            let location = func.srcloc(inst);
            let mut cursor = FuncCursor::new(func).at_inst(inst).with_srcloc(location);
            if self.passes_mask {
                arguments.extend(call_intrinsic(&mut cursor, Intrinsic::MemberMask, &[]));
                signature.params.push(AbiParam::new(I32));
            } else {
                let one = cursor.ins().iconst(I32, 1);
                call_intrinsic(&mut cursor, Intrinsic::Ballot, &[one]);
            }
            let callee = import_symbol(&mut func.dfg, entry, signature);
            func.dfg.ext_funcs[callee].colocated = colocated;
            func.replace(inst).call(callee, &arguments);
        }
    }
}

fn call_intrinsic(cursor: &mut FuncCursor, intrinsic: Intrinsic, arguments: &[Value]) -> Option<Value> {
    let [params, returns] =
        intrinsic.signature().map(|types| types.iter().copied().map(AbiParam::new).collect());
    let signature = Signature { params, returns, call_conv: cursor.func.signature.call_conv };
    let callee = import_symbol(&mut cursor.func.dfg, intrinsic.name(), signature);
    let call = cursor.ins().call(callee, arguments);
    cursor.func.dfg.inst_results(call).first().copied()
}

fn take_mask(func: &mut Function) {
    let entry = func.layout.entry_block().expect("a checked function has a block");
    func.signature.params.push(AbiParam::new(I32));
    let mask = func.dfg.append_block_param(entry, I32);
    call_intrinsic(&mut FuncCursor::new(func).at_first_inst(entry), Intrinsic::EnterWithMask, &[mask]);
}

/// A function that calls the pointer in its last parameter, by name if that is one of `targets`.
fn dispatcher<'a>(name: &str, targets: impl Iterator<Item = &'a Definition>) -> Function {
    let mut targets = targets.peekable();
    let signature = function_of(targets.peek().expect("there is a target")).signature.clone();
    let mut func = Function::with_name_signature(UserFuncName::testcase(name), signature.clone());
    func.signature.params.push(AbiParam::new(I64));
    let entry = func.dfg.make_block();
    let types = signature.params.iter().map(|param| param.value_type);
    let arguments: Vec<Value> = types.map(|ty| func.dfg.append_block_param(entry, ty)).collect();
    let pointer = func.dfg.append_block_param(entry, I64);
    let return_results = |cursor: &mut FuncCursor, call: Inst| {
        let results = cursor.func.dfg.inst_results(call).to_vec();
        cursor.ins().return_(&results);
    };

    let mut cursor = FuncCursor::new(&mut func);
    cursor.insert_block(entry);
    for target in targets {
        let callee = import_symbol(&mut cursor.func.dfg, &target.name, signature.clone());
        let [found, next] = [(); 2].map(|()| cursor.func.dfg.make_block());
        let address = cursor.ins().func_addr(I64, callee);
        let is_found = cursor.ins().icmp(IntCC::Equal, pointer, address);
        cursor.ins().brif(is_found, found, &[], next, &[]);
        cursor.insert_block(found);
        let call = cursor.ins().call(callee, &arguments);
        return_results(&mut cursor, call);
        cursor.insert_block(next);
    }
    let signature = cursor.func.import_signature(signature);
    let call = cursor.ins().call_indirect(signature, pointer, &arguments);
    return_results(&mut cursor, call);
    func
}
