//! A condition on its own, in a canonical form.

use rustc_hash::FxHashMap;

use super::{Args, Node, Op, Sort, Term, Terms};

/// A condition whose terms and variables are numbered in the order of first use. Conditions that differ only in the
/// names of their variables, such as those of two lanes, give equal formulas.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Formula {
    /// Arguments precede their users, and the condition comes last.
    pub(super) nodes: Vec<Node>,
}

impl Formula {
    pub fn of(condition: Term) -> Self {
        Self::with_variables(condition).0
    }

    /// Also returns the condition's variables, in the formula's order.
    pub fn with_variables(condition: Term) -> (Self, Vec<Term>) {
        let source = condition.terms.nodes.borrow();
        let (mut nodes, mut variables) = (Vec::new(), Vec::new());
        let mut numbers = FxHashMap::default();
        let mut stack = vec![condition.id];
        while let Some(&id) = stack.last() {
            let node = &source[id as usize];
            if let Some(&arg) = node.args.iter().find(|&arg| !numbers.contains_key(arg)) {
                stack.push(arg);
                continue;
            }
            let mut op = node.op;
            if let Op::Variable { index, .. } = &mut op {
                *index = variables.len() as u32;
                variables.push(Term { id, ..condition });
            }
            numbers.insert(id, nodes.len() as u32);
            nodes.push(Node {
                op,
                sort: node.sort,
                args: node.args.iter().map(|arg| numbers[arg]).collect(),
            });
            stack.pop();
        }
        (Self { nodes }, variables)
    }

    /// Each operation, with the sort of its result.
    pub fn operations(&self) -> impl Iterator<Item = (Op, Sort)> {
        self.nodes.iter().map(|node| (node.op, node.sort))
    }

    /// Builds the condition in `terms`, with new variables. `replace` is given each operation and its rebuilt arguments,
    /// and may return a term to use in its place.
    pub fn rebuild<'t>(
        &self,
        terms: &'t Terms,
        mut replace: impl FnMut(Op, Sort, &[Term<'t>]) -> Option<Term<'t>>,
    ) -> Term<'t> {
        let mut built: Vec<Term> = Vec::with_capacity(self.nodes.len());
        for &Node { op, sort, ref args } in &self.nodes {
            let args: Args = args.iter().map(|&arg| built[arg as usize]).collect();
            built.push(replace(op, sort, &args).unwrap_or_else(|| match op {
                Op::Variable { operand, .. } => terms.new_variable(sort, operand),
                _ => terms.make(op, sort, &args),
            }));
        }
        built.pop().expect("a formula has a condition")
    }
}

impl<'t> Term<'t> {
    /// The term, with the first of each pair replaced by the second.
    pub fn substitute(self, pairs: &[(Self, Self)]) -> Self {
        let mut copies: Vec<Self> = Vec::new();
        for id in 0..=self.id {
            let term = Self { id, ..self };
            let args: Args = term.args().iter().map(|arg| copies[arg.id as usize]).collect();
            let replacement = pairs.iter().find(|(old, _)| *old == term).map(|&(_, new)| new);
            copies.push(replacement.unwrap_or_else(|| self.terms.make(term.op(), term.sort(), &args)));
        }
        copies[self.id as usize]
    }
}
