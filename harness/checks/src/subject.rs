//! The things that are compared with the reference evaluator.

use anyhow::{Result, anyhow};
use cranelift_codegen::ir::{Endianness, Function, Opcode, types};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_codegen::verify_function;
use eyot::internals::{description, legalize_for_backend, legalize_for_text, vector_scale};
use eyot::target_lexicon;
use eyot::{Compiler, Target};
use eyot_generator::random::Lacks;
use eyot_generator::{Case, colocate_callees};
use eyot_harness::clif::{Choice, NamedTarget};
use eyot_harness::execute::{Program, Runner};
use eyot_harness::object::is_gpu;
use eyot_harness::testing::note;
use eyot_harness::unit::Unit;
use eyot_legalize::{Extras, Minimal};
use eyot_opt::{NativeTarget, Pipeline, dynamic};
use eyot_reference::{Config, Nans};

use crate::trial::{Finding, Model, Outcome, Trial, outcome};
use crate::{filetest, machine};

/// A way to get results from CLIF: an optional legalization step, then compiled code, the evaluator or the interpreter.
pub struct Subject {
    name: String,
    /// The filetest header that reproduces this subject as closely as possible.
    header: String,
    model: Model,
    legalizing: Option<Legalizing>,
    engine: Engine,
    /// Further properties of the CPU, if QEMU runs the code.
    qemu_cpu: Vec<String>,
}

enum Legalizing {
    For(Target),
    Minimal { table: Minimal, stand_in: OwnedTargetIsa },
}

enum Engine {
    Machine(Target),
    Evaluator,
    /// The evaluator, once the functions have compiled for this target.
    EvaluatorFor(Target),
    Interpreter,
}

impl Subject {
    /// The code that Eyot compiles for a target, given as in a `.clif` file.
    pub fn compiled(line: &str) -> Result<Self> {
        let named = Choice::of(line).resolve()?;
        let is_big = named.target.triple().endianness() == Ok(target_lexicon::Endianness::Big);
        let model = Model {
            pointer: named.target.pointer_type(),
            byte_order: if is_big { Endianness::Big } else { Endianness::Little },
            nans: eyot_harness::run::allowed_nans(&named.target),
            vector_scale: vector_scale(&named.target),
        };
        let NamedTarget { target, qemu_cpu, .. } = named;
        let cpu: String = qemu_cpu.iter().map(|property| format!(" qemu_cpu={property}")).collect();
        let header = format!("test run\n{}{cpu}\n", eyot_harness::text::header(&target)?.trim_end());
        let engine = Engine::Machine(target);
        Ok(Self { name: line.to_owned(), header, model, legalizing: None, engine, qemu_cpu })
    }

    /// The CLIF that Eyot legalizes for a target, run on the reference evaluator.
    pub fn legalized(line: &str) -> Result<Self> {
        let compiled = Self::compiled(line)?;
        let legalizing = compiled.target().cloned().map(Legalizing::For);
        let header = format!("; The CLIF that `--emit clif` prints is what fails.\n{}", compiled.header);
        Ok(Self {
            name: format!("legalized {line}"),
            header,
            legalizing,
            engine: Engine::Evaluator,
            ..compiled
        })
    }

    /// As [`Self::legalized`], but the functions must compile as well.
    pub fn compile_only(line: &str) -> Result<Self> {
        let engine = Engine::EvaluatorFor(Self::compiled(line)?.target().expect("it is compiled").clone());
        Ok(Self { name: format!("compile-only {line}"), engine, ..Self::legalized(line)? })
    }

    /// The CLIF that is legalized for a minimal table under `setting`, run on the reference evaluator.
    pub fn minimal(table: Minimal, setting: &str) -> Result<Self> {
        let Minimal { pointer, byte_order, extras } = table;
        let machine = format!("{}{}", pointer.bits(), if byte_order == Endianness::Big { "be" } else { "" });
        let mut flags = settings::builder();
        let (flag, value) = setting.split_once('=').ok_or_else(|| anyhow!("`{setting}` has no value"))?;
        flags.set(flag, value)?;
        flags.set("enable_verifier", "off")?;
        let stand_in = isa::lookup_by_name(&format!("pulley{machine}"))?.finish(Flags::new(flags))?;
        let name = match extras {
            Extras::None => format!("minimal{machine} {setting}"),
            Extras::Divider => format!("minimal{machine} divides {setting}"),
            Extras::SparseUnits => format!("sparse{machine} {setting}"),
        };
        Ok(Self {
            header: format!(
                "; This fails once legalized for {name}.\ntest run\ntarget pulley{machine} {setting}\n"
            ),
            name,
            model: Model { pointer, byte_order, nans: Nans::Any, vector_scale: 1 },
            legalizing: Some(Legalizing::Minimal { table, stand_in }),
            engine: Engine::Evaluator,
            qemu_cpu: Vec::new(),
        })
    }

    fn minimal64(setting: &str) -> Result<Self> {
        Self::minimal(
            Minimal { pointer: types::I64, byte_order: Endianness::Little, extras: Extras::None },
            setting,
        )
    }

    /// A minimal table's integer-only CLIF, compiled for a 64-bit little-endian target.
    pub fn minimal_on(line: &str) -> Result<Self> {
        let engine = Self::compiled(line)?.engine;
        Ok(Self { name: format!("minimal64 on {line}"), engine, ..Self::minimal64("opt_level=speed")? })
    }

    /// A minimal table's CLIF on `cranelift-interpreter`, which is sound for that small subset. Neither shares code
    /// with the reference evaluator, so this also checks the evaluator.
    pub fn interpreted() -> Result<Self> {
        let name = "minimal64 on cranelift-interpreter".to_owned();
        Ok(Self { name, engine: Engine::Interpreter, ..Self::minimal64("opt_level=none")? })
    }

    /// The same subject, with its dynamic vectors rewritten at `scale` in place of its target's.
    pub fn at_scale(self, scale: u32) -> Self {
        let (name, model) =
            (format!("{} scale={scale}", self.name), Model { vector_scale: scale, ..self.model });
        let header = format!("; This fails where dynamic vectors have the scale {scale}.\n{}", self.header);
        Self { name, header, model, ..self }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn model(&self) -> Model {
        self.model
    }

    /// The generator's features that the subject's target refuses.
    pub fn lacks(&self) -> Lacks {
        let is_gpu = self.compiles_for().is_some_and(is_gpu);
        Lacks { tail_calls: is_gpu, exceptions: is_gpu }
    }

    /// The target that the subject compiles or legalizes for, unless it has a minimal table.
    pub fn compiles_for(&self) -> Option<&Target> {
        match &self.legalizing {
            Some(Legalizing::For(target)) => Some(target),
            _ => self.target(),
        }
    }

    pub(crate) fn header(&self) -> &str {
        &self.header
    }

    /// A filetest that fails as `trial` did.
    pub fn filetest(&self, trial: &Trial, finding: &Finding) -> String {
        filetest::text(&self.header, trial, finding)
    }

    /// The target whose compiled code the subject runs, if any.
    pub fn target(&self) -> Option<&Target> {
        match &self.engine {
            Engine::Machine(target) => Some(target),
            _ => None,
        }
    }

    /// Fails with the reason if this machine cannot run the subject.
    pub fn check_available(&self) -> Result<()> {
        self.target().map(|target| Runner::with_qemu_cpu(target, &self.qemu_cpu)).transpose()?;
        Ok(())
    }

    /// Whether `case` is a fair test of the subject. The interpreter is not always sound, and the stock engine refuses
    /// some functions.
    pub fn accepts(&self, case: &Case) -> bool {
        let only_legalizes = matches!(self.engine, Engine::Evaluator);
        let refuses = |target, function| {
            is_refused(target, function) || only_legalizes && may_need_own_probes(target, function)
        };
        if self
            .compiles_for()
            .is_some_and(|target| case.functions.iter().any(|function| refuses(target, function)))
        {
            return false;
        }
        !matches!(self.engine, Engine::Interpreter)
            || self
                .prepare(&case.functions)
                .is_ok_and(|functions| crate::interpreter::is_sound_for(&functions))
    }

    /// Applies the subject's legalization step, if it has one, and verifies the result.
    pub(crate) fn prepare(&self, functions: &[Function]) -> Result<Vec<Function>, String> {
        let mut functions = functions.to_vec();
        // Only the harness calls a case's first function, so that one can have the platform's own convention.
        if let Some(target) = self.target()
            && matches!(target.default_call_conv(), CallConv::AppleAarch64 | CallConv::WindowsFastcall)
        {
            functions[0].signature.call_conv = target.default_call_conv();
        }
        let Model { vector_scale: scale, byte_order, .. } = self.model;
        for function in &mut functions {
            if self.compiles_for().is_none_or(|target| vector_scale(target) != scale)
                || matches!(self.legalizing, Some(Legalizing::Minimal { .. }))
            {
                dynamic::fix(function, scale, byte_order).map_err(|error| error.to_string())?;
            }
            let flags = match &self.legalizing {
                None => continue,
                Some(Legalizing::For(target)) => {
                    legalize_for_text(&mut Compiler::new(target), function)
                        .map_err(|error| error.to_string())?;
                    target.flags()
                }
                Some(Legalizing::Minimal { table, stand_in }) => {
                    let target = minimal_target(table, stand_in);
                    let legalized = Pipeline::new(cfg!(debug_assertions)).to_portable_clif(function, &target);
                    legalized.map_err(|error| error.to_string())?;
                    target.flags
                }
            };
            verify_function(function, flags)
                .map_err(|errors| format!("legalized to invalid CLIF: {}", errors.0[0]))?;
        }
        Ok(functions)
    }

    /// What the subject's backend would be given for `function`: the working IR, or CLIF on the stock engine.
    pub fn for_backend(&self, function: &Function) -> Result<Function> {
        if let Some(Legalizing::Minimal { table, stand_in }) = &self.legalizing {
            let mut function = function.clone();
            Pipeline::new(cfg!(debug_assertions))
                .for_selection(&mut function, &minimal_target(table, stand_in))?;
            return Ok(function);
        }
        let target = self.compiles_for().expect("a subject has a table or a target");
        Ok(legalize_for_backend(&mut Compiler::new(target), function)?)
    }

    /// Compiles a case's functions. Fails if the subject does not run compiled code.
    pub(crate) fn program(&self, functions: &[Function]) -> Result<Program> {
        let target = self.target().ok_or_else(|| anyhow!("{} runs no code", self.name))?;
        Ok(Program::compile(target, &self.prepare(functions).map_err(anyhow::Error::msg)?))
    }

    /// Makes the calls of a trial.
    pub fn check(&self, trial: &Trial) -> Option<Finding> {
        self.check_all(&[trial]).remove(0)
    }

    /// Makes the calls of several trials, whose functions have distinct names.
    pub fn check_all(&self, trials: &[&Trial]) -> Vec<Option<Finding>> {
        let Engine::Machine(target) = &self.engine else {
            return trials.iter().map(|trial| self.check_as_clif(trial)).collect();
        };
        let mut compiler = Compiler::new(target);
        let compiled = trials.iter().map(|trial| {
            let _notice = PanicNotice { subject: self, trial };
            let mut functions = self.prepare(&trial.case.functions)?;
            if description(target).host.is_interpreted {
                functions.iter_mut().for_each(colocate_callees);
            }
            let compile =
                |function| Unit::compile(&mut compiler, function).map_err(|failure| failure.message);
            functions.iter().map(compile).collect()
        });
        machine::run(target, &self.qemu_cpu, trials, compiled.collect())
    }

    fn check_as_clif(&self, trial: &Trial) -> Option<Finding> {
        let _notice = PanicNotice { subject: self, trial };
        let functions = match self.prepare(&trial.case.functions) {
            Ok(functions) => functions,
            Err(reason) => return Some(Finding::Refused(reason)),
        };
        if let Engine::EvaluatorFor(target) = &self.engine {
            let mut compiler = Compiler::new(target);
            if let Some(error) =
                trial.case.functions.iter().find_map(|function| compiler.compile(function).err())
            {
                return Some(Finding::Refused(error.to_string()));
            }
        }
        let inputs = trial.calls.iter().map(|call| &call.input[..]);
        match self.engine {
            Engine::Interpreter => {
                trial.judge(inputs.map(|input| crate::interpreter::run(&functions, input)))
            }
            _ => trial.judge(inputs.map(|input| self.evaluate(&functions, input))),
        }
    }

    /// Evaluates with exact NaNs, since legalized code manipulates a NaN's bits in ways that free bits cannot track.
    fn evaluate(&self, functions: &[Function], input: &[u8]) -> Outcome {
        let is_left_to_cranelift = matches!(&self.legalizing, Some(Legalizing::For(target)) if target.engine() == eyot::Engine::Stock);
        let nans = if self.model.nans == Nans::Canonical && is_left_to_cranelift {
            Nans::Canonical
        } else {
            Nans::Propagated
        };
        outcome(functions, Config { nans, ..self.model.config() }, input)
            .unwrap_or_else(|stop| Outcome::Broke(stop.to_string()))
    }
}

fn minimal_target<'a>(table: &'a Minimal, stand_in: &'a OwnedTargetIsa) -> NativeTarget<'a> {
    NativeTarget { policy: table, flags: stand_in.flags(), stand_in: &**stand_in, tuning: None }
}

/// Whether the function has a 128-bit atomic access, which AArch64's stock engine refuses.
pub fn is_refused(target: &Target, function: &Function) -> bool {
    use Opcode::{AtomicCas, AtomicLoad, AtomicRmw, AtomicStore};
    let is_wide_atomic = |inst| {
        matches!(function.dfg.insts[inst].opcode(), AtomicLoad | AtomicStore | AtomicRmw | AtomicCas)
            && function.dfg.ctrl_typevar(inst) == types::I128
    };
    matches!(target.triple().architecture, target_lexicon::Architecture::Aarch64(_))
        && target.engine() == eyot::Engine::Stock
        && function.layout.blocks().flat_map(|block| function.layout.block_insts(block)).any(is_wide_atomic)
}

/// Whether this is a `preserve_all` function so large that Cranelift's stack probes may clobber a register. Only
/// `compile` can fix that, so `legalize` may reject it.
fn may_need_own_probes(target: &Target, function: &Function) -> bool {
    use target_lexicon::Architecture::{Riscv64, X86_64};
    matches!(target.triple().architecture, X86_64 | Riscv64(_))
        && target.engine() == eyot::Engine::Stock
        && function.signature.call_conv == CallConv::PreserveAll
        && function.sized_stack_slots.values().map(|slot| slot.size).sum::<u32>() > 2048
}

/// On a panic, saves the case and prints its name and the subject's, which the panic's message lacks.
struct PanicNotice<'a> {
    subject: &'a Subject,
    trial: &'a Trial,
}

impl Drop for PanicNotice<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let Subject { name, header, .. } = self.subject;
            let path = filetest::save(name, header, self.trial, &Finding::Refused("a panic".into()));
            note(format_args!("PANIC [{name}] {}: {path}", self.trial.case.name()));
        }
    }
}
