//! Runs trials as compiled code.

use std::cell::RefCell;

use anyhow::Result;
use eyot::Target;
use eyot_harness::execute::{self, Argument, Executor, Loaded, Program, Runner};
use eyot_harness::object::is_gpu;
use eyot_harness::unit::Unit;
use eyot_reference::Bytes;

use crate::trial::Call;
use crate::{Finding, Outcome, Trial};

thread_local! {
    /// Each thread keeps its emulators running from one batch to the next.
    static EXECUTOR: RefCell<Executor> = RefCell::default();
}

/// Calls function `index` on `buffer`. If the call does not return, the error says how it ended.
pub fn call(loaded: &mut Loaded, index: usize, buffer: &mut [u8]) -> Result<(), Outcome> {
    returned(loaded.call(index, &[Argument::Pointer(0)], buffer)).map_err(|outcome| match outcome {
        Outcome::Trapped(code, _) => Outcome::Trapped(code, Some(Bytes::exact(buffer))),
        broke => broke,
    })
}

fn returned(ending: Result<execute::Outcome>) -> Result<(), Outcome> {
    match ending {
        Ok(execute::Outcome::Returned(_)) => Ok(()),
        Ok(execute::Outcome::Trapped(code)) => Err(Outcome::Trapped(code, None)),
        Ok(fault) => Err(Outcome::Broke(fault.to_string())),
        Err(error) => Err(Outcome::Broke(format!("{error:#}"))),
    }
}

fn call_alone(loaded: &mut Loaded, index: usize, input: &[u8]) -> Outcome {
    let mut buffer = Bytes::exact(input);
    call(loaded, index, &mut buffer.bits).err().unwrap_or(Outcome::Returned(buffer))
}

/// Makes calls that should all return.
fn call_batch(loaded: &mut Loaded, index: usize, inputs: &[&[u8]]) -> Vec<Outcome> {
    let mut buffers: Vec<_> = inputs.iter().map(|input| input.to_vec()).collect();
    let Err(stop) = returned(loaded.call_batch(index, &mut buffers)) else {
        return buffers.iter().map(|buffer| Outcome::Returned(Bytes::exact(buffer))).collect();
    };
    // Single calls show which input is at fault, unless the fault needs the whole batch.
    let alone: Vec<_> = inputs.iter().map(|input| call_alone(loaded, index, input)).collect();
    match alone.iter().all(|outcome| matches!(outcome, Outcome::Returned(_))) {
        true => vec![stop; inputs.len()],
        false => alone,
    }
}

/// Makes the calls of a trial. Those that should return go in batches, which saves time, and on a GPU tests
/// divergence.
fn outcomes(loaded: &mut Loaded, index: usize, trial: &Trial) -> Vec<Outcome> {
    let batch_len = loaded.batch_len(trial.case.len);
    let shares_data = trial.case.functions.iter().any(|function| !function.global_values.is_empty());
    let is_batched =
        |call: &Call| batch_len > 1 && !shares_data && matches!(call.expected, Outcome::Returned(_));
    let inputs: Vec<_> =
        trial.calls.iter().filter(|call| is_batched(call)).map(|call| &call.input[..]).collect();
    let batched: Vec<_> =
        inputs.chunks(batch_len).flat_map(|batch| call_batch(loaded, index, batch)).collect();
    let mut batched = batched.into_iter();
    let outcome = |call: &Call| match is_batched(call) {
        true => batched.next().expect("each input has an outcome"),
        false => call_alone(loaded, index, &call.input),
    };
    trial.calls.iter().map(outcome).collect()
}

/// Loads the code of all the trials as one program, and makes their calls.
pub fn run(
    target: &Target,
    qemu_cpu: &[String],
    trials: &[&Trial],
    compiled: Vec<Result<Vec<Unit>, String>>,
) -> Vec<Option<Finding>> {
    let mut all = Vec::new();
    let mut add = |units: Vec<Unit>| {
        let first = all.len();
        all.extend(units);
        first
    };
    let entries: Vec<Result<usize, String>> = compiled.into_iter().map(|units| units.map(&mut add)).collect();
    let program = Program::from_units(target, all);
    // Always simulate a GPU: a real one cannot put a guard page after a buffer, and has no room for the largest frames.
    let found =
        if is_gpu(target) { Runner::emulating(target) } else { Runner::with_qemu_cpu(target, qemu_cpu) };
    let runner = match found {
        Ok(runner) => runner,
        Err(why) => return vec![Some(Finding::Refused(why.to_string())); trials.len()],
    };
    let findings = judge(runner.clone(), &program, trials, &entries);
    let differs = findings.iter().any(|finding| matches!(finding, Some(Finding::Differs { .. })));
    let careful = runner.clone().careful();
    if differs && careful != runner { judge(careful, &program, trials, &entries) } else { findings }
}

/// Runs the trials on `runner`. `entries` holds the index of each trial's function, or why it did not compile.
fn judge(
    runner: Runner,
    program: &Program,
    trials: &[&Trial],
    entries: &[Result<usize, String>],
) -> Vec<Option<Finding>> {
    EXECUTOR.with_borrow_mut(|executor| {
        let mut loaded = executor.load_on(runner, program).map_err(|error| format!("{error:#}"));
        let mut judge = |trial: &Trial, entry: Result<usize, String>| {
            let (index, loaded) = (entry?, loaded.as_mut().map_err(|error| error.clone())?);
            Ok(trial.judge(outcomes(loaded, index, trial)))
        };
        let verdicts = trials.iter().zip(entries).map(|(trial, entry)| judge(trial, entry.clone()));
        verdicts.map(|verdict| verdict.unwrap_or_else(|reason| Some(Finding::Refused(reason)))).collect()
    })
}
