//! Cuts a kernel down while it keeps some property.

use super::program::{Block, Expr, Kernel, Kind, Op, WAVE};

impl Kernel {
    /// A smaller kernel for which `keeps` still holds. It must refuse a kernel that does not evaluate.
    pub fn shrink(&self, keeps: impl FnMut(&Kernel) -> bool) -> Kernel {
        let mut shrinker = Shrinker { best: self.clone(), keeps };
        loop {
            let before = shrinker.best.size();
            shrinker.launch();
            shrinker.each_block(Shrinker::exit);
            shrinker.each_block(Shrinker::statements);
            // Expressions are many, so they wait until the larger cuts have run out.
            if shrinker.best.size() == before {
                shrinker.each_block(Shrinker::expressions);
            }
            if shrinker.best.size() == before {
                return shrinker.best;
            }
        }
    }

    fn size(&self) -> usize {
        let of_routine = |index: usize| self.routines[index].operations().count();
        self.called_from(0).into_iter().map(of_routine).sum()
    }
}

struct Shrinker<F> {
    best: Kernel,
    keeps: F,
}

/// The indices of a function and of its block.
type Place = (usize, usize);

fn node_mut<'a>(expr: &'a mut Expr, skipped: &mut usize) -> Option<&'a mut Expr> {
    let Some(rest) = skipped.checked_sub(1) else { return Some(expr) };
    *skipped = rest;
    expr.operands.iter_mut().find_map(|operand| node_mut(operand, skipped))
}

impl<F: FnMut(&Kernel) -> bool> Shrinker<F> {
    /// Keeps a change if `change` says that it made one, and the property survives it.
    fn attempt(&mut self, change: impl FnOnce(&mut Kernel) -> bool) -> bool {
        let mut candidate = self.best.clone();
        let is_kept = change(&mut candidate) && (self.keeps)(&candidate);
        if is_kept {
            self.best = candidate;
        }
        is_kept
    }

    fn block(&self, (routine, block): Place) -> &Block {
        &self.best.routines[routine].blocks[block]
    }

    fn edit(&mut self, (routine, block): Place, change: impl FnOnce(&mut Block)) -> bool {
        self.attempt(|kernel| {
            change(&mut kernel.routines[routine].blocks[block]);
            true
        })
    }

    fn each_block(&mut self, cut: fn(&mut Self, Place)) {
        for routine in 0..self.best.routines.len() {
            for block in self.best.routines[routine].reachable() {
                let is_called = self.best.called_from(0).contains(&routine);
                if is_called && self.best.routines[routine].reachable().contains(&block) {
                    cut(self, (routine, block));
                }
            }
        }
    }

    fn launch(&mut self) {
        self.attempt(|kernel| std::mem::replace(&mut kernel.grid, [1; 3]) != [1; 3]);
        for threads in [1, 2, 4, WAVE as u32] {
            self.attempt(|kernel| {
                std::mem::replace(&mut kernel.block, [threads, 1, 1]).iter().product::<u32>() > threads
            });
        }
    }

    fn exit(&mut self, place: Place) {
        let targets = self.block(place).targets.clone();
        if targets.len() > 1 {
            let nothing = || Expr::constant(Kind::Nothing, 0);
            let mut jumps = targets.into_iter().rev();
            jumps.any(|to| self.edit(place, |block| (block.exit, block.targets) = (nothing(), vec![to])));
        } else if place.1 != 0 {
            self.attempt(|kernel| kernel.routines[place.0].bypass(place.1));
        }
    }

    fn statements(&mut self, place: Place) {
        let mut run = self.block(place).statements.len();
        while run > 0 {
            let mut end = self.block(place).statements.len();
            while end > 0 {
                let start = end.saturating_sub(run);
                self.edit(place, |block| _ = block.statements.drain(start..end));
                end = start;
            }
            run /= 2;
        }
    }

    /// Replaces each node by zero, by one, or by a node of its kind from below it.
    fn expressions(&mut self, place: Place) {
        for index in 0.. {
            let Some(node) = self.block(place).roots().flat_map(Expr::nodes).nth(index) else { return };
            if node.kind == Kind::Nothing || matches!(node.op, Op::Constant(_)) {
                continue;
            }
            let below = node.nodes().into_iter().skip(1).filter(|below| below.kind == node.kind).take(4);
            let constants = [0, 1].map(|value| Expr::constant(node.kind, value));
            let constants = constants.into_iter().filter(|_| node.kind != Kind::Pointer);
            let simpler: Vec<Expr> = constants.chain(below.cloned()).collect();
            simpler.into_iter().any(|simpler| {
                self.edit(place, |block| {
                    let (mut roots, mut skipped) =
                        (block.statements.iter_mut().chain([&mut block.exit]), index);
                    *roots.find_map(|root| node_mut(root, &mut skipped)).expect("it was found above") =
                        simpler;
                })
            });
        }
    }
}
