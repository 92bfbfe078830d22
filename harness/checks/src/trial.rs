//! A case with its inputs, and the reference evaluator's results for them.

use std::fmt;

use cranelift_codegen::ir::{Endianness, Function, Inst, InstructionData, Opcode, TrapCode, Type};
use eyot_generator::{Case, DATA_SYMBOL, Operand};
use eyot_reference::{Bytes, Config, Datum, Evaluator, Nans, Stop};

/// The target properties on which a case's results depend. Subjects with the same model share expected results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Model {
    pub pointer: Type,
    pub byte_order: Endianness,
    pub nans: Nans,
    pub vector_scale: u32,
}

impl Model {
    /// The configuration that admits every result CLIF allows.
    pub fn config(self) -> Config {
        let Self { pointer, byte_order, nans, vector_scale } = self;
        Config { pointer, byte_order, nans, vector_scale, ..Config::default() }
    }
}

/// How one call ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The call returned, and left these bytes in its buffer.
    Returned(Bytes),
    /// The call trapped. The bytes are its buffer at that point, if the subject can report them.
    Trapped(TrapCode, Option<Bytes>),
    /// The call did something that no valid case does, such as faulting.
    Broke(String),
}

impl Outcome {
    pub(crate) fn buffer(&self) -> Option<&Bytes> {
        match self {
            Self::Returned(bytes) => Some(bytes),
            Self::Trapped(_, bytes) => bytes.as_ref(),
            Self::Broke(_) => None,
        }
    }

    fn ends_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Returned(_), Self::Returned(_)) => true,
            (Self::Trapped(code, _), Self::Trapped(other, _)) => code == other,
            _ => false,
        }
    }

    /// The offset of the first wrong byte in `actual`'s buffer, if both outcomes end in the same way.
    pub(crate) fn first_wrong_byte(&self, actual: &Self) -> Option<usize> {
        self.buffer().filter(|_| self.ends_as(actual))?.first_excess(actual.buffer()?)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Returned(_) => f.write_str("a return"),
            Self::Trapped(code, _) => write!(f, "trap {code}"),
            Self::Broke(how) => f.write_str(how),
        }
    }
}

/// Evaluates the first of `functions` on a buffer with these contents, and returns what it leaves there.
pub fn evaluate(functions: &[Function], config: Config, input: Bytes) -> Result<Bytes, Stop> {
    match outcome_after(&[], functions, config, input)? {
        Outcome::Trapped(code, _) => Err(Stop::Trap(code)),
        outcome => Ok(outcome.buffer().expect("it returned").clone()),
    }
}

/// As [`evaluate`], but a trap is an outcome too.
pub(crate) fn outcome(functions: &[Function], config: Config, input: &[u8]) -> Result<Outcome, Stop> {
    outcome_after(&[], functions, config, Bytes::exact(input))
}

/// Like [`outcome`], but moves every address: `padding` goes before the functions, and unmapped pages before the data.
pub(crate) fn outcome_after(
    padding: &[Function],
    functions: &[Function],
    config: Config,
    input: Bytes,
) -> Result<Outcome, Stop> {
    let mut evaluator = Evaluator::new(padding.iter().chain(functions), config);
    (0..64 * padding.len()).for_each(|_| _ = evaluator.allocate(&[]));
    for name in [eyot_legalize::ATOMIC_LOCK, DATA_SYMBOL] {
        let zeros = evaluator.allocate(&[0; 4]);
        evaluator.define_symbol(&format!("%{name}"), zeros);
    }
    let buffer = evaluator.allocate(&[]);
    *evaluator.buffer(buffer) = input;
    let ending = evaluator.call(padding.len(), &[Datum::from_bits(config.pointer, buffer.into())]);
    let left = std::mem::take(evaluator.buffer(buffer));
    match ending {
        Ok(_) => Ok(Outcome::Returned(left)),
        Err(Stop::Trap(code)) => Ok(Outcome::Trapped(code, Some(left))),
        Err(stop) => Err(stop),
    }
}

/// A case and the calls to make to it.
#[derive(Clone, Debug)]
pub struct Trial {
    pub case: Case,
    pub model: Model,
    pub calls: Vec<Call>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub input: Vec<u8>,
    pub expected: Outcome,
}

/// The first way in which a subject failed a trial.
#[derive(Clone, Debug)]
pub enum Finding {
    /// The subject could not compile or load the case, for this reason.
    Refused(String),
    /// The call at this index did not end as expected.
    Differs { call: usize, actual: Outcome },
}

impl Trial {
    /// Evaluates `case` on `inputs`, and drops each input on which a branch, an address or a trap depends on
    /// unspecified bits. Fails if the case is not valid.
    pub fn new(case: Case, model: Model, inputs: Vec<Vec<u8>>) -> Result<Self, Stop> {
        let mut calls = Vec::new();
        for input in inputs {
            let expected = match outcome(&case.functions, model.config(), &input) {
                Err(Stop::Unspecified) => continue,
                expected => expected?,
            };
            calls.push(Call { input, expected });
        }
        Ok(Self { case, model, calls })
    }

    /// Compares the outcomes of the calls, in order, with those expected.
    pub fn judge(&self, outcomes: impl IntoIterator<Item = Outcome>) -> Option<Finding> {
        let mut outcomes = outcomes.into_iter();
        self.calls.iter().enumerate().find_map(|(index, call)| {
            let actual = outcomes.next().expect("every call has an outcome");
            let agrees = call.expected.ends_as(&actual) && call.expected.first_wrong_byte(&actual).is_none();
            (!agrees).then_some(Finding::Differs { call: index, actual })
        })
    }

    /// One line about a finding, with the operands if they are few.
    pub fn describe(&self, finding: &Finding) -> String {
        let (call, actual) = match finding {
            Finding::Refused(reason) => return reason.lines().collect::<Vec<_>>().join(" | "),
            Finding::Differs { call, actual } => (&self.calls[*call], actual),
        };
        let show =
            |bytes: &Bytes, at: &Operand| bytes.read(at.offset, at.ty, self.model.byte_order).to_string();
        let difference = match call.expected.first_wrong_byte(actual) {
            Some(offset) => {
                let at = self.stored_at(offset);
                let when =
                    if let Outcome::Trapped(..) = actual { format!(" on {actual}") } else { String::new() };
                let [expected, actual] =
                    [&call.expected, actual].map(|x| show(x.buffer().expect("it differs"), &at));
                format!("{} at +{}{when}: expected {expected}, got {actual}", at.ty, at.offset)
            }
            None => format!("expected {}, got {actual}", call.expected),
        };
        if !(1..=3).contains(&self.case.operands.len()) {
            return difference;
        }
        let input = Bytes::exact(&call.input);
        let operands: Vec<String> = self.case.operands.iter().map(|operand| show(&input, operand)).collect();
        format!("{difference}, from {}", operands.join(", "))
    }

    /// The stored result that covers `offset`, or else the single byte there.
    fn stored_at(&self, offset: usize) -> Operand {
        let stores = self.case.functions.iter().flat_map(|function| {
            instructions(function).into_iter().filter_map(|inst| match function.dfg.insts[inst] {
                InstructionData::Store { opcode: Opcode::Store, args: [value, _], offset, .. } => {
                    Some(Operand {
                        offset: i32::from(offset).try_into().ok()?,
                        ty: function.dfg.value_type(value),
                    })
                }
                _ => None,
            })
        });
        let end = |store: &Operand| store.offset + store.ty.bytes() as usize;
        let mut covering = stores
            .filter(|store| (store.offset..end(store)).contains(&offset) && end(store) <= self.case.len);
        covering.next().unwrap_or(Operand { offset, ty: cranelift_codegen::ir::types::I8 })
    }
}

pub(crate) fn instructions(function: &Function) -> Vec<Inst> {
    function.layout.blocks().flat_map(|block| function.layout.block_insts(block)).collect()
}
