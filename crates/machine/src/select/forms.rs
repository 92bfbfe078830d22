//! Chooses an instruction's row and folds its operands. This waits until the rule has finished, when the operands'
//! other uses are known.

use std::ops::Range;

use cranelift_codegen::ir::{Inst, InstructionData, Opcode, Type, Value};
use eyot_ir::ErrorKind;
use regalloc2::{Operand as Constraint, VReg};

use super::loads::Piece;
use super::{Pending, Select, Selector};
use crate::assembler::Encode;
use crate::operand::{Address, Area, Base, Condition, Operand, Register};
use crate::table::{Accepts, Instruction, Kind, Role, Row, Slot};
use crate::vcode::{Action, Traits, WHOLE};

/// A rule with more operands than this, such as a call's, folds no load, which keeps the time linear.
const CLAIM_LIMIT: usize = 64;

pub(super) struct Request<E: 'static> {
    instruction: &'static Instruction<E>,
    ty: Type,
    inputs: Range<usize>,
    results: [VReg; 3],
    /// The subregister that its result is written to. The rest of that register is preserved.
    destination: Option<(VReg, u8)>,
    /// The instruction whose source location it has, if that is not the root.
    pub origin: Option<Inst>,
}

impl<E> Request<E> {
    fn written(&self, result: VReg) -> Operand {
        self.destination
            .filter(|_| result == self.results[0])
            .map_or(result.into(), |(_, start)| Operand::Part(Register::Virtual(result), start))
    }

    fn result_slot(&self) -> Option<&'static Slot> {
        self.instruction
            .rows_for(self.ty)
            .next_back()?
            .slots
            .iter()
            .find(|slot| !matches!(slot.role, Role::In(_)))
    }

    /// An instruction that produces neither a register nor flags must have a side effect.
    pub fn has_effect(&self) -> bool {
        self.results[0] == VReg::invalid() && !self.instruction.writes_flags
    }
}

/// A value whose register a rule fills with a result, from the low end up.
#[derive(Clone, Copy)]
pub(super) struct Overwriting {
    original: VReg,
    latest: VReg,
    /// From this byte on, `latest` still has the original's contents.
    intact: u32,
}

/// How a row takes an input.
#[derive(Clone, Copy)]
enum Fit {
    AsItIs,
    Immediate(i64),
    Constant(Value),
    Load(Piece),
}

type Fits = smallvec::SmallVec<[Fit; 6]>;

impl<T: Select> Selector<'_, T> {
    /// Queues an instruction, and returns its first two results.
    pub fn emit(
        &mut self,
        instruction: &'static Instruction<T::Encoding>,
        ty: Type,
        inputs: &[Operand],
    ) -> [Operand; 2] {
        let general = instruction.rows_for(ty).next_back().unwrap_or(&instruction.rows[0]);
        let mut results = [VReg::invalid(); 3];
        let outputs = general.slots.iter().filter(|slot| !matches!(slot.role, Role::In(_)));
        for (result, slot) in results.iter_mut().zip(outputs) {
            *result = self.code.register(slot.kind.class().expect("a result is a register"));
        }
        if inputs
            .iter()
            .any(|input| matches!(input, Operand::Condition(test) if test.writer != self.flag_writers))
        {
            self.fail(
                ErrorKind::Internal,
                format!("`{}` reads flags that were overwritten", instruction.name),
            );
        }
        if instruction.writes_flags {
            self.flag_writers += 1;
            self.flag_writer_result = Some(results[0].into());
        }
        self.code.usage.calls |= instruction.calls;
        let start = self.state.inputs.len();
        self.state.inputs.extend_from_slice(inputs);
        if let Some(Overwriting { original, latest, intact }) = self.overwriting {
            for input in &mut self.state.inputs[start..] {
                if input.register() == Some(Register::Virtual(original)) && input.start() >= intact {
                    *input = Operand::Part(Register::Virtual(latest), input.start() as u8);
                }
            }
        }
        let inputs = start..self.state.inputs.len();
        let request = Request { instruction, ty, inputs, results, destination: None, origin: None };
        self.state.pending.push(Pending::Request(request));
        [results[0].into(), results[1].into()]
    }

    /// Redirects the last instruction's `result` to a subregister, and returns the updated whole register.
    pub fn merged(&mut self, part: Operand, result: Operand) -> Operand {
        let whole = self.virtual_register(part);
        let merged = self.code.register(whole.class());
        match self.state.pending.last_mut() {
            Some(Pending::Request(request)) if result == request.results[0].into() => {
                (request.results[0], request.destination) = (merged, Some((whole, part.start() as u8)));
                if let Some(own) = self.overwriting.as_mut().filter(|own| own.latest == whole) {
                    let bytes = request.result_slot().map_or(WHOLE, |slot| (slot.kind.bytes)(request.ty));
                    (own.latest, own.intact) = (merged, own.intact.max(part.start() + bytes));
                }
            }
            _ => self.fail(ErrorKind::Internal, "a rule merges what is not the last result"),
        }
        merged.into()
    }

    /// The register of a value, for the rule to [merge](Self::merged) its result into. The rule's later instructions then
    /// read the value's remaining parts from the merged register, so that the allocator needs no copy.
    pub fn overwrite(&mut self, value: Value) -> Operand {
        let original = self.virtual_register(value.into());
        self.overwriting = Some(Overwriting { original, latest: original, intact: 0 });
        Operand::Part(Register::Virtual(original), 0)
    }

    /// Whether `result` is the last instruction's, has `bytes` bytes, and could be written straight to `part`.
    pub fn can_merge(&self, part: Operand, result: Operand, bytes: u32) -> bool {
        let Some(Pending::Request(request)) = self.state.pending.last() else { return false };
        let suits = |slot: &Slot| {
            slot.role == Role::Out && slot.kind.takes(&part) && (slot.kind.bytes)(request.ty) == bytes
        };
        result == request.results[0].into()
            && request.destination.is_none()
            && request.result_slot().is_some_and(suits)
    }

    /// If the last instruction makes only `register`, gives it the source location of `value`. A rule may compute a value
    /// that is not its root's, as a branch does that advances a loop counter.
    pub(super) fn attribute(&mut self, register: VReg, value: Value) {
        if let Some(Pending::Request(request)) = self.state.pending.last_mut()
            && request.results[..2] == [register, VReg::invalid()]
        {
            request.origin = self.state.uses.source(value);
        }
    }

    /// The last of the last instruction's results, since [`emit`](Self::emit) returns only two.
    pub fn last_result(&self) -> Operand {
        let Some(Pending::Request(request)) = self.state.pending.last() else {
            unreachable!("the rule has emitted an instruction")
        };
        let result = request.results.into_iter().rfind(|&result| result != VReg::invalid());
        result.expect("the instruction has a result").into()
    }

    /// The flags as they are now.
    pub fn flags(&self) -> Condition {
        Condition { code: 0, writer: self.flag_writers }
    }

    pub fn flags_of(&mut self, result: Operand) -> Condition {
        if self.flag_writer_result != Some(result) {
            self.fail(ErrorKind::Internal, "a rule reads flags that were overwritten");
        }
        self.flags()
    }

    /// Marks each input that cannot be folded as needed, so that it does not seem dead when the root's uses are
    /// released.
    pub(super) fn claim_inputs(&mut self) {
        for index in 0..self.state.inputs.len() {
            if let Operand::Value(value) = self.state.inputs[index]
                && self.integer(value).is_none()
                && self.piece(value).is_none()
                && !self.is_pooled(value)
            {
                self.register(value.into());
            }
        }
    }

    #[inline]
    fn integer(&self, value: Value) -> Option<i64> {
        let InstructionData::UnaryImm { imm, .. } = *self.definition(value)? else { return None };
        let unused = 64 - self.dfg().value_type(value).bits();
        Some(imm.bits() << unused >> unused)
    }

    #[inline]
    fn fit(&self, kind: &Kind, ty: Type, input: Operand) -> Option<Fit> {
        let Operand::Value(value) = input else { return kind.takes(&input).then_some(Fit::AsItIs) };
        if let Accepts::Immediate(fits) | Accepts::Flexible(_, fits) = kind.accepts
            && let Some(number) = self.integer(value).filter(|&number| fits(number))
        {
            return Some(Fit::Immediate(number));
        }
        if kind.takes_memory() && !self.state.uses.is_demanded(value) {
            if let Some(piece) = self.piece(value)
                && !self.had_effect
                && self.state.inputs.len() <= CLAIM_LIMIT
                && self.can_absorb(value, piece, (kind.bytes)(ty), self.claims(piece))
            {
                return Some(Fit::Load(piece));
            }
            if self.is_pooled(value) && !self.is_kept(value) {
                return Some(Fit::Constant(value));
            }
        }
        kind.takes(&self.register_of(value).into()).then_some(Fit::AsItIs)
    }

    fn claims(&self, piece: Piece) -> usize {
        let shares = |input: &&Operand| matches!(**input, Operand::Value(other) if self.piece(other).is_some_and(|other| other.loaded == piece.loaded));
        self.state.inputs.iter().filter(shares).count()
    }

    fn input(&self, request: &Request<T::Encoding>, index: usize, swapped: bool) -> Operand {
        self.state.inputs[request.inputs.start + if swapped && index < 2 { 1 - index } else { index }]
    }

    /// Scores a row, if it takes the inputs. Folding an input saves an instruction, and tying the result to an input
    /// that dies here may save a move. `fits` receives how the row takes each input.
    fn score(
        &self,
        request: &Request<T::Encoding>,
        row: &Row<T::Encoding>,
        swapped: bool,
        fits: &mut Fits,
    ) -> Option<u32> {
        let (mut results, mut score) = (request.results.iter(), 0);
        fits.clear();
        for slot in row.slots {
            let result = if let Role::In(_) = slot.role { None } else { results.next() };
            let (Role::In(index) | Role::InOut(index)) = slot.role else {
                slot.kind.takes(&request.written(*result?)).then_some(())?;
                continue;
            };
            let input = self.input(request, index, swapped);
            let fit = self.fit(slot.kind, request.ty, input)?;
            fits.push(fit);
            score += match (fit, slot.role, input) {
                (Fit::AsItIs, Role::InOut(_), Operand::Value(value)) => {
                    self.state.uses.dies_at(value, self.root).into()
                }
                (Fit::AsItIs, Role::InOut(_), _) => 1,
                (Fit::AsItIs, ..) => 0,
                _ => 2,
            };
        }
        Some(score)
    }

    /// The pending instructions after the first that writes the flags, up to the last that reads them.
    pub(super) fn live_flags(&self, pending: &[Pending<T::Encoding>]) -> Range<usize> {
        let writes =
            |item: &Pending<_>| matches!(item, Pending::Request(own) if own.instruction.writes_flags);
        let reads = |item: &Pending<_>| {
            let Pending::Request(own) = item else { return false };
            self.state.inputs[own.inputs.clone()].iter().any(|input| matches!(input, Operand::Condition(_)))
        };
        let first = pending.iter().position(writes).map_or(usize::MAX, |writer| writer + 1);
        first..pending.iter().rposition(reads).map_or(0, |reader| reader + 1)
    }

    /// Whether an instruction with these operands, of which only its result is a register, could run anywhere.
    fn is_constant(&self, instruction: &Instruction<T::Encoding>, operands: &[Operand]) -> bool {
        use Opcode::{F16const, F32const, F64const, F128const, Iconst, StackAddr, Vconst};
        let opcode = self.dfg().insts[self.root].opcode();
        let mut is_known =
            matches!(opcode, Iconst | F16const | F32const | F64const | F128const | Vconst | StackAddr)
                || opcode.is_call();
        let is_fixed = operands.iter().all(|operand| match *operand {
            Operand::Register(Register::Virtual(_)) | Operand::Immediate(_) => true,
            Operand::Memory(Address { base: Base::Frame(Area::Slot(_)), index: None, .. }) => {
                opcode == StackAddr
            }
            Operand::Memory(Address { base: Base::Label(_), index: None, .. }) => {
                is_known = true;
                true
            }
            _ => false,
        });
        is_known && is_fixed && !instruction.writes_flags && !instruction.calls
    }

    pub(super) fn fulfil(
        &mut self,
        request: &Request<T::Encoding>,
        traits: &mut Traits,
    ) -> Option<Action<T::Encoding>> {
        let Request { instruction, ty, .. } = *request;
        // Decide on every input before folding any, since folding a load marks its address registers as needed.
        let mut fits = [Fits::new(), Fits::new()];
        let chosen = instruction.rows_for(ty).find_map(|row| {
            let straight = self.score(request, row, false, &mut fits[0]);
            let swapped =
                instruction.commutes.then(|| self.score(request, row, true, &mut fits[1])).flatten();
            straight.or(swapped).map(|_| (row, swapped > straight))
        });
        let Some((row, swapped)) = chosen else {
            self.error.get_or_insert(instruction.no_row(ty, &self.state.inputs[request.inputs.clone()]));
            return None;
        };
        self.code.usage.prerequisites |= row.encoding.prerequisites(ty);
        let mut fits = fits[usize::from(swapped)].iter();
        let (start, first_constraint) = (self.code.operands.len(), self.code.constraints.len());
        let (mut results, mut commuting) = (request.results.into_iter(), [None; 2]);
        for slot in row.slots {
            let input = match slot.role {
                Role::In(index) | Role::InOut(index) => {
                    Some((self.input(request, index, swapped), *fits.next()?))
                }
                _ => None,
            };
            let bytes = (slot.kind.bytes)(ty);
            let mut operand = match input {
                Some((input @ Operand::Value(_), Fit::AsItIs)) => Operand::Register(self.register(input)),
                Some((input, Fit::AsItIs)) => input,
                Some((_, Fit::Immediate(number))) => number.into(),
                Some((_, Fit::Constant(value))) => {
                    self.leave_in_memory(value);
                    self.constant_address(value, bytes).into()
                }
                Some((_, Fit::Load(piece))) => self.absorb(piece).into(),
                None => request.written(results.next()?),
            };
            if let Some(class) = slot.kind.class().and(operand.register()).map(Register::class) {
                self.code.usage.touch(class, operand.start() + bytes);
                self.code.usage.confine(class, slot.kind.nameable);
            }
            self.code.usage.takes_addresses |=
                matches!(operand, Operand::Symbol(_) | Operand::Memory(Address { base: Base::Label(_), .. }));
            let position = self.code.constraints.len() - first_constraint;
            self.constrain(slot, &mut operand, bytes);
            if let (
                Role::In(index @ 0..2) | Role::InOut(index @ 0..2),
                Operand::Register(Register::Virtual(_)),
            ) = (slot.role, operand)
            {
                commuting[index] = Some(position as u8);
            }
            if let Role::InOut(_) = slot.role {
                self.code.constraints.push(match slot.kind.accepts {
                    Accepts::Fixed(fixed) => Constraint::reg_fixed_def(results.next()?, fixed),
                    _ => Constraint::reg_reuse_def(results.next()?, position),
                });
            }
            self.code.operands.push(operand);
        }
        if let Some((whole, _)) = request.destination {
            // The preserved register's constraint comes last, past those that emission matches to operands.
            let constraints = &mut self.code.constraints;
            let reuse = Constraint::reg_reuse_def(request.results[0], constraints.len() - first_constraint);
            *constraints[first_constraint..].iter_mut().find(|own| own.vreg() == reuse.vreg())? = reuse;
            constraints.push(Constraint::reg_use(whole));
            self.code.read(whole, WHOLE);
        }
        traits.commutes = commuting[0].zip(commuting[1]).filter(|_| instruction.commutes).map(Into::into);
        traits.is_constant = matches!(self.code.constraints[first_constraint..], [only] if only == Constraint::reg_def(only.vreg()))
            && self.is_constant(instruction, &self.code.operands[start..]);
        Some(Action::Row { row, ty, operands: start as u32, calls: instruction.calls })
    }

    /// Tells the allocator about the virtual registers of an operand.
    fn constrain(&mut self, slot: &Slot, operand: &mut Operand, bytes: u32) {
        match (operand.register(), operand) {
            (Some(Register::Virtual(register)), operand) => {
                if let Role::In(_) | Role::InOut(_) = slot.role {
                    self.code.read(register, operand.start() + bytes);
                }
                self.code.constraints.push(match (slot.role, slot.kind.accepts) {
                    (Role::Out, Accepts::Fixed(fixed)) => Constraint::reg_fixed_def(register, fixed),
                    (Role::Out, _) => Constraint::reg_def(register),
                    (Role::Early, Accepts::Fixed(fixed)) => {
                        Constraint::reg_fixed_def_at_start(register, fixed)
                    }
                    (Role::Early, _) => Constraint::reg_def_at_start(register),
                    (_, Accepts::Fixed(fixed)) => Constraint::reg_fixed_use(register, fixed),
                    (Role::In(_), Accepts::RegisterOrMemory(_)) => Constraint::any_use(register),
                    _ => Constraint::reg_use(register),
                });
            }
            (_, Operand::Memory(address)) => {
                for register in address.registers() {
                    if let Register::Virtual(register) = *register {
                        self.code.read(register, T::POINTER.bytes());
                        self.code.constraints.push(Constraint::reg_use(register));
                    }
                }
            }
            _ => {}
        }
    }
}
