//! Reads the operands of an instruction and checks their types.

use super::body::{Body, Name};
use super::meaning::{Action, Meaning, Space};
use super::program::{Operand, Symbol, fits};
use super::types::{Class, Type};
use crate::Stop;
use crate::shared::SHARED_WINDOW;

fn is_shared(operand: Operand) -> bool {
    matches!(operand, Operand::Symbol(symbol) if symbol.is_shared())
}

impl Body<'_, '_> {
    /// Reads up to the semicolon, and returns how many of the operands are destinations.
    pub fn operands(&mut self, meaning: Meaning) -> Result<usize, Stop> {
        let start = self.function.operands.len();
        let mut destinations = 0;
        match meaning.action {
            Action::Unknown => return self.tokens.skip_statement().map(|()| 0),
            Action::Call => destinations = self.call()?,
            _ => {}
        }
        let (outputs, inputs) = meaning.signature.split_once('=').unwrap_or(("", meaning.signature));
        let extra = meaning.combine.filter(|_| matches!(meaning.action, Action::Compare)).map(|_| 'p');
        for (index, letter) in outputs.chars().chain(inputs.chars()).chain(extra).enumerate() {
            if index > 0 {
                self.tokens.expect(",")?;
            }
            let is_output = index < outputs.len();
            self.operand(letter, meaning, is_output)?;
            if is_output {
                destinations = self.function.operands.len() - start;
            }
        }
        self.tokens.expect(";")?;
        Ok(destinations)
    }

    /// See the table for what each `letter` stands for.
    fn operand(&mut self, letter: char, meaning: Meaning, is_output: bool) -> Result<(), Stop> {
        let Meaning { ty, from, .. } = meaning;
        match letter {
            't' | 'T' => self.value(ty, is_output, letter == 'T'),
            'f' | 'F' => self.value(from, is_output, letter == 'F'),
            'w' => self.value(Type::new(ty.class, ty.bits * 2), is_output, false),
            'u' => self.value(Type::U32, is_output, false),
            'q' => self.value(Type::U64, is_output, false),
            'p' => self.value(Type::PREDICATE, is_output, false),
            'P' => {
                self.value(Type::PREDICATE, true, false)?;
                if ty.is_packed || self.tokens.next == "|" {
                    self.tokens.expect("|")?;
                    self.value(Type::PREDICATE, true, false)?;
                }
                Ok(())
            }
            'o' => {
                self.value(ty, true, false)?;
                if self.tokens.eat("|") { self.value(Type::PREDICATE, true, false) } else { Ok(()) }
            }
            'v' if meaning.lanes == 1 && self.tokens.next != "{" => self.value(ty, is_output, true),
            'v' => self.vector(ty, meaning.lanes, is_output, true),
            'm' if self.tokens.next == "{" => {
                let mut ahead = *self.tokens;
                let inside =
                    std::iter::from_fn(|| Some(ahead.take()).filter(|token| !matches!(*token, "}" | "")));
                let lanes = 1 + inside.filter(|&token| token == ",").count() as u32;
                if ty.class != Class::Bits || !matches!(lanes, 2 | 4) || ty.bits < 8 * lanes {
                    return self.tokens.broken(format_args!("{ty} does not divide into {lanes} parts"));
                }
                self.vector(Type::new(Class::Bits, ty.bits / lanes), lanes, is_output, false)
            }
            'm' if is_output => self.value(ty, true, false),
            'm' => self.movable(ty),
            'a' => self.address(meaning, matches!(meaning.action, Action::Load | Action::Store)),
            'l' => self.tokens.name().map(|label| self.jump_to(label)),
            _ => {
                let name = self.tokens.name()?;
                let Some(Name::Targets(list)) = self.find(name) else {
                    return self.tokens.broken(format_args!("`{name}` is not a list of branch targets"));
                };
                self.target_lists[list].clone().into_iter().for_each(|label| self.jump_to(label));
                Ok(())
            }
        }
    }

    fn push(&mut self, operand: Operand) -> Result<(), Stop> {
        self.function.operands.push(operand);
        Ok(())
    }

    /// The slot and width of a register that suits `ty`.
    pub fn register(&mut self, ty: Type, may_be_wider: bool) -> Result<(u32, u32), Stop> {
        let name = self.tokens.name()?;
        match self.find(name) {
            Some(Name::Register { slot, ty: actual }) if ty.accepts(actual, may_be_wider) => {
                Ok((slot, actual.bits))
            }
            Some(Name::Register { ty: actual, .. }) => self
                .tokens
                .broken(format_args!("the {actual} register `{name}` cannot be an operand of type {ty}")),
            _ => self.tokens.broken(format_args!("`{name}` is not a declared register")),
        }
    }

    fn value(&mut self, ty: Type, is_output: bool, may_be_wider: bool) -> Result<(), Stop> {
        let operand = if is_output && ty.bits <= 64 && self.tokens.eat("_") {
            Operand::Sink
        } else if !is_output && self.tokens.is_at_number() {
            Operand::Constant(self.tokens.constant(ty)?)
        } else if !is_output && ty == Type::PREDICATE && self.tokens.eat("!") {
            Operand::Negated { slot: self.register(ty, false)?.0 }
        } else {
            match self.register(ty, may_be_wider)? {
                (slot, 128) => {
                    self.push(Operand::Register { slot, bits: 64 })?;
                    Operand::Register { slot: slot + 1, bits: 64 }
                }
                (slot, bits) => Operand::Register { slot, bits },
            }
        };
        self.push(operand)
    }

    fn vector(&mut self, ty: Type, lanes: u32, is_output: bool, may_be_wider: bool) -> Result<(), Stop> {
        for lane in 0..lanes {
            self.tokens.expect(if lane == 0 { "{" } else { "," })?;
            self.value(ty, is_output, may_be_wider)?;
        }
        self.tokens.expect("}")
    }

    /// The address that `name` stands for, unless it is a register.
    fn variable_address(&self, name: &str) -> Option<Operand> {
        match self.find(name) {
            Some(Name::Variable { offset, size, .. }) => Some(Operand::Frame { offset, size }),
            Some(Name::Shared(symbol)) => Some(Operand::Symbol(symbol)),
            Some(_) => None,
            None => self.module.symbols.get(name).copied().map(Operand::Symbol),
        }
    }

    /// The source of `mov` or `cvta`. An address is followed by its offset.
    fn movable(&mut self, ty: Type) -> Result<(), Stop> {
        let name = self.tokens.next;
        let special = name.split_once('.').and_then(|(register, axis)| {
            let register =
                ["%tid", "%ntid", "%ctaid", "%nctaid"].iter().position(|&known| known == register)?;
            let axis = ["x", "y", "z"].iter().position(|&known| known == axis)?;
            Some(Operand::Special { register: register as u8, axis: axis as u8 })
        });
        let special = special.or((name == "%laneid").then_some(Operand::Lane));
        let Some(operand) = special.or_else(|| self.variable_address(name)) else {
            return self.value(ty, false, false);
        };
        self.tokens.take();
        let is_short = special.is_some() || (is_shared(operand) && ty.bits == 32);
        if !ty.accepts(if is_short { Type::U32 } else { Type::U64 }, false) {
            return self.tokens.broken(format_args!("`{name}` cannot be an operand of type {ty}"));
        }
        let offset = self.tokens.offset()?;
        self.push(operand)?;
        self.push(Operand::Constant(offset))
    }

    /// A base and an offset between brackets.
    fn address(&mut self, meaning: Meaning, allows_frame: bool) -> Result<(), Stop> {
        self.tokens.expect("[")?;
        let name = self.tokens.next;
        let base = self.variable_address(name);
        match base {
            Some(base) => {
                self.tokens.take();
                self.push(base)?;
            }
            None => {
                let is_short = matches!(self.find(name), Some(Name::Register { ty, .. }) if ty.bits == 32);
                let ty = if is_short && meaning.space == Space::Shared { Type::U32 } else { Type::U64 };
                self.value(ty, false, false)?;
            }
        }
        let mut offset = self.tokens.offset()?;
        if i32::try_from(offset as i64).is_err() {
            return self.tokens.broken(format_args!("the offset {offset} does not fit in 32 signed bits"));
        }
        let is_in_space = match (self.find(name), meaning.space) {
            (Some(Name::Variable { size, is_parameter: true, .. }), Space::Parameter) => {
                offset.saturating_add((meaning.ty.bits / 8 * meaning.lanes).into()) <= size.into()
            }
            (Some(Name::Variable { is_parameter: false, .. }), Space::Generic) => {
                offset = offset.wrapping_add(super::LOCAL_WINDOW);
                allows_frame
            }
            (Some(Name::Variable { is_parameter, .. }), space) => !is_parameter && space == Space::Local,
            (_, Space::Generic) if base.is_some_and(is_shared) => {
                offset = offset.wrapping_add(SHARED_WINDOW);
                true
            }
            (_, space) if base.is_some_and(is_shared) => space == Space::Shared,
            (_, space) => base.is_none() || matches!(space, Space::Generic | Space::Global),
        };
        if !is_in_space {
            return self.tokens.broken(format_args!("the access is outside `{name}` or its state space"));
        }
        self.push(Operand::Constant(offset))?;
        self.tokens.expect("]")
    }

    /// Adds the results, the callee and the arguments, and returns the number of results.
    fn call(&mut self) -> Result<usize, Stop> {
        let has_results = self.tokens.next == "(";
        let results = self.list(Self::argument)?;
        if has_results {
            self.tokens.expect(",")?;
        }
        self.function.operands.extend(&results);
        let callee = self.tokens.next;
        let direct = self.variable_address(callee);
        match direct {
            Some(symbol) => self.tokens.name().and_then(|_| self.push(symbol))?,
            None => self.value(Type::U64, false, false)?,
        }
        let has_arguments = self.tokens.eat(",") && self.tokens.next == "(";
        let arguments = self.list(Self::argument)?;
        let formal = match direct {
            Some(Operand::Symbol(Symbol::Function(index))) => {
                let function = &self.module.functions[index as usize];
                (&function.results, &function.parameters)
            }
            _ => {
                if has_arguments {
                    self.tokens.expect(",")?;
                }
                let name = self.tokens.name()?;
                let Some(Name::Prototype(index)) = self.find(name) else {
                    return self.tokens.broken(format_args!("`{name}` is not a prototype"));
                };
                (&self.prototypes[index].0, &self.prototypes[index].1)
            }
        };
        if !fits(&results, formal.0) || !fits(&arguments, formal.1) {
            return self.tokens.broken(format_args!("the call does not match the prototype of `{callee}`"));
        }
        self.function.operands.extend(arguments);
        Ok(results.len())
    }

    fn argument(&mut self) -> Result<Operand, Stop> {
        if self.tokens.is_at_number() {
            return self.tokens.integer().map(Operand::Constant);
        }
        let name = self.tokens.name()?;
        match self.find(name) {
            Some(Name::Register { slot, ty }) => Ok(Operand::Register { slot, bits: ty.bits }),
            Some(Name::Variable { offset, size, is_parameter: true }) => Ok(Operand::Frame { offset, size }),
            _ => self.tokens.broken(format_args!("`{name}` is neither a register nor a parameter")),
        }
    }
}
