//! Allocates Wasm locals to the variables that do not stay on the operand stack.
//!
//! The variables are in SSA form, so colouring them in dominance order needs no more locals of a type than are ever
//! live together. Where it can, it coalesces a block's arguments with its parameters.

use cranelift_codegen::entity::SecondaryMap;
use eyot_machine::operand::Label;
use eyot_machine::order::Order;
use eyot_structure::Graph;
use wasm_encoder::ValType;

use crate::body::{Body, Var};
use crate::stack::{Token, Tokens};

const TYPES: [ValType; 5] = [ValType::I64, ValType::F32, ValType::F64, ValType::V128, ValType::I32];

pub struct Locals {
    numbers: SecondaryMap<Var, u32>,
    pub parameters: u32,
    /// How many there are of each type after the parameters. `i32` comes last.
    pub declared: [(u32, ValType); 5],
}

#[derive(Clone, Copy, Default)]
struct State {
    /// Its index among the locals of its type, and the index that would coalesce it.
    place: Option<u32>,
    wish: Option<u32>,
    /// A parameter that it is passed to.
    partner: Option<Var>,
    /// One more than the last block in which it was found to be live.
    needed_in: usize,
}

/// The locals of one type.
#[derive(Default)]
struct Pool {
    count: u32,
    busy: Vec<u64>,
}

struct Allocator<'a> {
    body: &'a Body,
    vars: SecondaryMap<Var, State>,
    pools: [Pool; 5],
}

impl Locals {
    pub fn assign(body: &Body, order: &Order, tokens: &Tokens) -> Self {
        let mut allocator = Allocator { body, vars: SecondaryMap::new(), pools: Default::default() };
        let mut graph = Graph::default();
        for block in 0..body.blocks.len() {
            graph.push(order.successors(Label(block as u32)).iter().map(|label| label.0 as usize));
            for token in tokens.of(block) {
                if let Token::Send(from, to) = *token {
                    allocator.vars[from].partner = Some(to);
                }
            }
        }
        let live = live_on_entry(body, &graph, tokens);
        let mut ends = Vec::new();
        for block in 0..body.blocks.len() {
            let live_out = graph.successors(block).iter().flat_map(|&successor| &live[successor]);
            live_out.for_each(|&var| allocator.vars[var].needed_in = block + 1);
            allocator.block(block, &live[block], tokens.of(block), &mut ends);
        }
        allocator.number()
    }

    pub fn of(&self, var: Var) -> u32 {
        self.numbers[var]
    }
}

fn read_by(token: Token) -> Option<Var> {
    // An argument is live until its parameter is set, since the two may share a local.
    if let Token::Get(var) | Token::Receive(var, _) = token { Some(var) } else { None }
}

fn live_on_entry(body: &Body, graph: &Graph, tokens: &Tokens) -> Vec<Vec<Var>> {
    let (mut home, mut reads) = (SecondaryMap::<Var, usize>::new(), Vec::new());
    for block in 0..body.blocks.len() {
        body.parameters(block).iter().for_each(|&var| home[var] = block);
        for &token in tokens.of(block) {
            if let Token::Set(var) | Token::Tee(var) = token {
                home[var] = block;
            }
            reads.extend(read_by(token).filter(|&var| home[var] != block).map(|var| (var, block)));
        }
    }
    reads.sort_unstable();
    let predecessors = graph.reversed(0..body.blocks.len());
    let (mut live, mut pending) = (vec![Vec::new(); body.blocks.len()], Vec::new());
    for (var, block) in reads {
        pending.push(block);
        while let Some(block) = pending.pop() {
            if block != home[var] && live[block].last() != Some(&var) {
                live[block].push(var);
                pending.extend(predecessors.successors(block));
            }
        }
    }
    live
}

impl Allocator<'_> {
    /// `ends` is scratch: for each token from the last, whether it is the last to read its variable.
    fn block(&mut self, block: usize, live: &[Var], tokens: &[Token], ends: &mut Vec<bool>) {
        let mut is_last = |var: Var| std::mem::replace(&mut self.vars[var].needed_in, block + 1) != block + 1;
        ends.extend(tokens.iter().rev().map(|&token| read_by(token).is_some_and(&mut is_last)));
        self.pools.iter_mut().for_each(|pool| pool.busy.fill(0));
        live.iter().for_each(|&var| self.mark(var, true));

        // Parameters with a hint go first, so that no other takes the local that they want.
        let parameters = self.body.parameters(block);
        for has_wish in [true, false] {
            for &var in parameters {
                if self.vars[var].place.is_none() && (block == 0 || self.vars[var].wish.is_some() == has_wish)
                {
                    self.define(var);
                }
            }
        }
        for &var in parameters {
            self.mark(var, self.vars[var].needed_in == block + 1);
        }

        for &token in tokens {
            if let Token::Set(var) | Token::Tee(var) = token {
                self.define(var);
            }
            if let (Some(true), Some(var)) = (ends.pop(), read_by(token)) {
                self.mark(var, false);
            }
            if let Token::Send(from, to) = token {
                self.vars[to].wish = self.vars[to].wish.or(self.vars[from].place);
            }
        }
    }

    fn class(&self, var: Var) -> usize {
        TYPES.iter().position(|&ty| ty == self.body.types[var]).expect("a number or a vector")
    }

    fn mark(&mut self, var: Var, is_busy: bool) {
        let place = self.vars[var].place.expect("a definition precedes its uses");
        let word = &mut self.pools[self.class(var)].busy[place as usize / 64];
        *word = *word & !(1 << (place % 64)) | u64::from(is_busy) << (place % 64);
    }

    fn define(&mut self, var: Var) {
        let State { wish, partner, .. } = self.vars[var];
        let partners = partner.and_then(|partner| self.vars[partner].place.or(self.vars[partner].wish));
        let Pool { count, busy } = &mut self.pools[self.class(var)];
        busy.resize(*count as usize / 64 + 1, 0);
        let is_free = |&place: &u32| busy[place as usize / 64] >> (place % 64) & 1 == 0;
        let place = wish.into_iter().chain(partners).find(is_free).unwrap_or_else(|| {
            let full = busy.iter().take_while(|&&word| word == u64::MAX).count();
            64 * full as u32 + busy[full].trailing_ones()
        });
        *count = (*count).max(place + 1);
        self.vars[var].place = Some(place);
        self.mark(var, true);
    }

    /// The function's parameters have the first places of their types.
    fn number(self) -> Locals {
        let parameters = &self.body.parameters(0)[..self.body.arity];
        let mut numbers: [Vec<u32>; 5] = Default::default();
        parameters.iter().zip(0..).for_each(|(&var, number)| numbers[self.class(var)].push(number));
        let mut next = parameters.len() as u32;
        let declared = std::array::from_fn(|class| {
            let count = self.pools[class].count - numbers[class].len() as u32;
            numbers[class].extend(next..next + count);
            next += count;
            (count, TYPES[class])
        });
        let mut locals =
            Locals { numbers: SecondaryMap::new(), parameters: parameters.len() as u32, declared };
        for (var, state) in self.vars.iter() {
            if let Some(place) = state.place {
                locals.numbers[var] = numbers[self.class(var)][place as usize];
            }
        }
        locals
    }
}
