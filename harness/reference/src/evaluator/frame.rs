//! The values of a running function, and its current instruction.

use cranelift_codegen::ir::{Block, BlockArg, BlockCall, Function, Inst, Type, Value};

use crate::{Config, Datum, Lane, Stop};

/// One activation of a function.
pub(super) struct Frame<'a> {
    pub function: &'a Function,
    /// The instruction being executed: in a caller's frame, the call.
    pub inst: Inst,
    pub values: Vec<Datum>,
    pub config: Config,
    /// The addresses of the sized stack slots, and then of the dynamic ones.
    pub slots: Vec<u64>,
    pub memory_mark: usize,
}

impl Frame<'_> {
    pub fn get(&self, value: Value) -> &Datum {
        &self.values[self.function.dfg.resolve_aliases(value).as_u32() as usize]
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.config.actual_type(self.function.dfg.value_type(value)).expect("the call has checked the types")
    }

    pub fn get_all(&self, values: &[Value]) -> Vec<Datum> {
        values.iter().map(|&value| self.get(value).clone()).collect()
    }

    pub fn set_all(&mut self, values: &[Value], data: impl IntoIterator<Item = Datum>) {
        for (value, datum) in values.iter().zip(data) {
            self.values[value.as_u32() as usize] = datum;
        }
    }

    pub fn set_result(&mut self, datum: Datum) {
        self.values[self.function.dfg.first_result(self.inst).as_u32() as usize] = datum;
    }

    /// Sets each result of the current instruction to a splat of the matching lane.
    pub fn fill_results(&mut self, lanes: &[Lane]) {
        let dfg = &self.function.dfg;
        for (&value, &lane) in dfg.inst_results(self.inst).iter().zip(lanes) {
            self.values[value.as_u32() as usize] = Datum::filled(self.type_of(value), lane);
        }
    }

    pub fn is_true(&self, value: Value) -> Result<bool, Stop> {
        self.get(value).scalar().truth().ok_or(Stop::Unspecified)
    }

    pub fn advance(&mut self) {
        self.inst = self.function.layout.next_inst(self.inst).expect("a block ends with a terminator");
    }

    pub fn enter(&mut self, block: Block, arguments: Vec<Datum>) {
        self.set_all(self.function.dfg.block_params(block), arguments);
        self.inst = self.function.layout.first_inst(block).expect("a block is not empty");
    }

    /// Takes an edge. `returned` holds the results of the `try_call` that it leaves, if it leaves one.
    pub fn branch(&mut self, edge: BlockCall, returned: &[Datum]) {
        let pool = &self.function.dfg.value_lists;
        let arguments = edge.args(pool).map(|argument| match argument {
            BlockArg::Value(value) => self.get(value).clone(),
            BlockArg::TryCallRet(index) => returned[index as usize].clone(),
            BlockArg::TryCallExn(_) => unreachable!("nothing in CLIF throws"),
        });
        self.enter(edge.block(pool), arguments.collect());
    }

    /// Continues after the current instruction, a call.
    pub fn resume(&mut self, returned: Vec<Datum>) {
        let dfg = &self.function.dfg;
        if let Some(table) = dfg.insts[self.inst].exception_table() {
            self.branch(*dfg.exception_tables[table].normal_return(), &returned);
        } else {
            self.set_all(dfg.inst_results(self.inst), returned);
            self.advance();
        }
    }
}
