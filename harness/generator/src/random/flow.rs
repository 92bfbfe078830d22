//! Blocks, branches and calls.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{
    ArgumentExtension, Block, BlockArg, BlockCall, ExceptionTableData, ExceptionTableItem, FuncRef,
    InstBuilder, JumpTableData, TrapCode, Value,
};
use cranelift_codegen::isa::CallConv;

use super::{Body, Style};
use crate::Dice;
use crate::writer::block_arguments;

/// The successors of each block. The first successor is always a later block. The others are any block but the entry,
/// so loops may nest, overlap or be irreducible. The last block returns.
fn plan_edges(count: usize, dice: &mut Dice) -> Vec<Vec<usize>> {
    let mut edges: Vec<Vec<usize>> = Vec::new();
    for block in 0..count - 1 {
        let next_is_reached = edges.iter().flatten().any(|&target| target == block + 1);
        let skip = if next_is_reached { dice.below((count - 1 - block) as u32) as usize } else { 0 };
        let others =
            (0..dice.pick(&[0, 1, 1, 1, 1, 2, 5])).map(|_| 1 + dice.below(count as u32 - 1) as usize);
        edges.push([block + 1 + skip].into_iter().chain(others).collect());
    }
    edges.push(Vec::new());
    edges
}

/// The blocks that strictly dominate each block, as bit sets.
fn dominators(edges: &[Vec<usize>]) -> Vec<u32> {
    let mut sets = vec![u32::MAX; edges.len()];
    sets[0] = 0;
    for _ in edges {
        for (block, targets) in edges.iter().enumerate() {
            targets.iter().for_each(|&target| sets[target] &= sets[block] | 1 << block);
        }
    }
    sets
}

impl Body<'_, '_> {
    pub(super) fn write(mut self) {
        let is_top = self.style.depth == 0;
        let count = if is_top { self.dice.pick(&[1, 1, 2, 3, 4, 6, 9]) } else { self.dice.pick(&[1, 1, 3]) };
        let edges = plan_edges(count, self.dice);
        let mut blocks = vec![self.writer.block];
        for _ in 1..count {
            // The first parameter is a fuel counter. No back edge is taken once it reaches zero.
            let most = self.dice.pick(&[2, 2, 6]);
            let parameters = [vec![I32], self.passed_types(most)].concat();
            blocks.push(self.writer.new_block(&parameters));
            if self.dice.one_in(8) {
                self.writer.function.layout.set_cold(blocks[blocks.len() - 1]);
            }
        }
        if !is_top && self.dice.one_in(3) {
            self.early_return();
        }
        self.prepare_memory();
        // These values stay live to the end, to raise register pressure and force spills.
        let pressure = if is_top && self.dice.one_in(6) { 12 + self.dice.below(28) } else { 0 };
        let ballast: Vec<Value> = (0..pressure)
            .map(|_| {
                let ty = self.any_type();
                self.writer.input(if ty.bits() > 256 { I64 } else { ty })
            })
            .collect();
        self.visible.extend(&ballast);

        let mut defined: Vec<Vec<Value>> = Vec::new();
        let mut fuel = self.writer.uniform(I32, (2 + self.dice.below(6)).into());
        for (index, dominators) in dominators(&edges).into_iter().enumerate() {
            let mut start = 0;
            if index > 0 {
                let inherited = (0..index).filter(|earlier| dominators >> earlier & 1 == 1);
                self.visible = inherited.flat_map(|earlier| defined[earlier].clone()).collect();
                start = self.visible.len();
                let parameters = self.writer.enter(blocks[index]);
                fuel = parameters[0];
                self.visible.extend(&parameters[1..]);
            }
            for _ in 0..=self.dice.below(if is_top { 6 + 18 / count as u32 } else { 4 }) {
                self.statement();
            }
            self.output_unused(start);
            let targets: Vec<Block> = edges[index].iter().map(|&target| blocks[target]).collect();
            if targets.is_empty() {
                ballast.iter().for_each(|&value| self.writer.output(value));
                self.leave();
            } else {
                self.branch(&targets, edges[index].iter().any(|&target| target <= index), fuel);
            }
            defined.push(self.visible[start..].to_vec());
        }
    }

    fn edge(&mut self, target: Block, fuel: Value) -> Vec<BlockArg> {
        let dfg = &self.writer.function.dfg;
        let types: Vec<Type> = dfg.block_params(target)[1..].iter().map(|&x| dfg.value_type(x)).collect();
        block_arguments(&[vec![fuel], self.values(&types)].concat())
    }

    fn block_call(&mut self, target: Block, arguments: Vec<BlockArg>) -> BlockCall {
        BlockCall::new(target, arguments, &mut self.writer.function.dfg.value_lists)
    }

    fn branch(&mut self, targets: &[Block], may_loop: bool, fuel: Value) {
        let has_fuel = may_loop.then(|| self.writer.at().ins().icmp_imm_s(IntCC::SignedGreaterThan, fuel, 0));
        let fuel = if may_loop { self.writer.at().ins().iadd_imm_s(fuel, -1) } else { fuel };
        let edges: Vec<_> = targets.iter().map(|&target| self.edge(target, fuel)).collect();
        let unless_spent = |this: &mut Self, choice: Value, forward: u128| match has_fuel {
            Some(has_fuel) => {
                let forward = this.writer.uniform(this.writer.type_of(choice), forward);
                this.writer.at().ins().select(has_fuel, choice, forward)
            }
            None => choice,
        };
        match *targets {
            [forward] => _ = self.writer.at().ins().jump(forward, &edges[0]),
            [forward, other] => {
                let condition = has_fuel.filter(|_| self.dice.one_in(2)).unwrap_or_else(|| {
                    let condition = self.condition();
                    unless_spent(self, condition, 0)
                });
                self.writer.at().ins().brif(condition, other, &edges[1], forward, &edges[0]);
            }
            _ => {
                let index = self.value(I32);
                let index = self.writer.at().ins().band_imm_u(index, self.dice.pick(&[3, 7, 7, 0x8000_0003]));
                let index = unless_spent(self, index, u128::MAX);
                let calls: Vec<_> =
                    targets.iter().zip(edges).map(|(&to, edge)| self.block_call(to, edge)).collect();
                let table = self.writer.function.create_jump_table(JumpTableData::new(calls[0], &calls[1..]));
                self.writer.at().ins().br_table(index, table);
            }
        }
    }

    /// Ends the function with a return, a tail call or, rarely, a loop that runs until it traps.
    fn leave(&mut self) {
        if !self.style.cells.is_empty() && self.dice.one_in(24) {
            let choice = self.value(I32);
            return self.endless_loop(choice);
        }
        let signature = &self.writer.function.signature;
        let results: Vec<Type> = signature.returns.iter().map(|result| result.value_type).collect();
        if signature.call_conv != CallConv::Tail
            || self.style.depth > 2
            || self.style.lacks.tail_calls
            || self.dice.one_in(2)
        {
            let results = self.values(&results);
            self.writer.at().ins().return_(&results);
            return;
        }
        let (callee, arguments) = self.callee(CallConv::Tail, &results);
        let signature = self.writer.function.dfg.ext_funcs[callee].signature;
        match self.sometimes_address(callee) {
            Some(address) => self.writer.at().ins().return_call_indirect(signature, address, &arguments),
            None => self.writer.at().ins().return_call(callee, &arguments),
        };
    }

    /// A new function, and arguments for it.
    fn callee(&mut self, call_conv: CallConv, results: &[Type]) -> (FuncRef, Vec<Value>) {
        // Pulley has the most argument registers to exhaust. Wide vectors exhaust them sooner.
        let most = self.dice.pick(&[3, 3, 3, 3, 14, if self.style.widest > 128 { 14 } else { 36 }]);
        let parameters = self.passed_types(most);
        let style = Style { depth: self.style.depth + 1, ..self.style.clone() };
        let callee = self.writer.callee(call_conv, &parameters, results, |writer, parameters| {
            Body::new(writer, self.dice, style, parameters).write();
        });
        // A tail callee's results must have the same extension attributes as its caller's.
        if (call_conv != CallConv::Tail || results.is_empty()) && self.dice.one_in(3) {
            self.writer
                .extend_values(callee, self.dice.pick(&[ArgumentExtension::Uext, ArgumentExtension::Sext]));
        }
        self.writer.function.dfg.ext_funcs[callee].colocated = !self.dice.one_in(4);
        (callee, [vec![self.writer.base], self.values(&parameters)].concat())
    }

    fn sometimes_address(&mut self, callee: FuncRef) -> Option<Value> {
        let pointer = self.writer.pointer;
        self.dice.one_in(4).then(|| self.writer.at().ins().func_addr(pointer, callee))
    }

    pub(super) fn call(&mut self) {
        use CallConv::*;
        let call_conv =
            self.dice.pick(&[SystemV, SystemV, SystemV, Tail, Tail, Fast, WindowsFastcall, PreserveAll]);
        let most = if call_conv == PreserveAll { 0 } else { self.dice.pick(&[1, 2, 5]) };
        let types = self.passed_types(most);
        let (callee, arguments) = self.callee(call_conv, &types);
        let signature = self.writer.function.dfg.ext_funcs[callee].signature;
        let address = self.sometimes_address(callee);
        if !matches!(call_conv, SystemV | Tail) || self.style.lacks.exceptions || !self.dice.one_in(6) {
            let call = match address {
                Some(address) => self.writer.at().ins().call_indirect(signature, address, &arguments),
                None => self.writer.at().ins().call(callee, &arguments),
            };
            return self.visible.extend(self.writer.results(call));
        }

        let (normal, handler) =
            (self.writer.new_block(&types), self.writer.new_block(&[self.writer.pointer]));
        let returned = self.block_call(normal, (0..types.len() as u32).map(BlockArg::TryCallRet).collect());
        let caught = ExceptionTableItem::Default(self.block_call(handler, vec![BlockArg::TryCallExn(0)]));
        let table = self.writer.function.dfg.exception_tables.push(ExceptionTableData::new(
            signature,
            returned,
            [caught],
        ));
        match address {
            Some(address) => self.writer.at().ins().try_call_indirect(address, &arguments, table),
            None => self.writer.at().ins().try_call(callee, &arguments, table),
        };
        // Nothing throws, but the handler still keeps a value alive.
        self.writer.enter(handler);
        self.writer.output(arguments[arguments.len() - 1]);
        self.writer.at().ins().trap(TrapCode::unwrap_user(9));
        self.visible.extend(self.writer.enter(normal));
    }

    /// A conditional trap that few inputs trigger.
    pub(super) fn rare_trap(&mut self) {
        let [x, y] = [I16; 2].map(|ty| self.writer.input(ty));
        let code = TrapCode::unwrap_user(1 + self.dice.below(5) as u8);
        if self.dice.one_in(2) {
            let is_equal = self.writer.at().ins().icmp(IntCC::Equal, x, y);
            self.writer.at().ins().trapnz(is_equal, code);
        } else {
            let difference = self.writer.at().ins().bxor(x, y);
            self.writer.at().ins().trapz(difference, code);
        }
    }
}
