//! Reads the statements of a function, and keeps track of the names in scope.

use rustc_hash::FxHashMap;

use super::Module;
use super::declaration::Declaration;
use super::declare::shared_variable;
use super::program::{Function, Instruction, Operand, Symbol};
use super::table::Form;
use super::tokens::Tokens;
use super::types::Type;
use crate::Stop;

#[derive(Clone, Copy)]
pub enum Name {
    Register {
        slot: u32,
        ty: Type,
    },
    Variable {
        offset: u32,
        size: u32,
        is_parameter: bool,
    },
    Shared(Symbol),
    Label(u32),
    /// An index into `prototypes`.
    Prototype(usize),
    /// An index into `target_lists`.
    Targets(usize),
}

#[derive(Default)]
struct Scope<'a> {
    names: FxHashMap<&'a str, Name>,
    /// Registers declared as `prefix<count>`: the first slot, the count and the type.
    families: FxHashMap<&'a str, (u32, u32, Type)>,
    /// Operands whose label is not resolved yet, with their line numbers.
    jumps: Vec<(usize, &'a str, u32)>,
    outer_frame_top: u32,
}

pub struct Body<'a, 'b> {
    pub module: &'b mut Module,
    pub tokens: &'b mut Tokens<'a>,
    pub function: Function,
    /// Results and parameters.
    pub prototypes: Vec<(Vec<Operand>, Vec<Operand>)>,
    pub target_lists: Vec<Vec<&'a str>>,
    known_forms: &'b mut FxHashMap<&'a str, u32>,
    scope: Scope<'a>,
    outer_scopes: Vec<Scope<'a>>,
    frame_top: u32,
}

impl<'a, 'b> Body<'a, 'b> {
    pub fn new(
        module: &'b mut Module,
        tokens: &'b mut Tokens<'a>,
        known_forms: &'b mut FxHashMap<&'a str, u32>,
    ) -> Self {
        Body {
            module,
            tokens,
            function: Function { frame_alignment: 1, ..Function::default() },
            prototypes: Vec::new(),
            target_lists: Vec::new(),
            known_forms,
            scope: Scope::default(),
            outer_scopes: Vec::new(),
            frame_top: 0,
        }
    }

    pub fn find(&self, name: &str) -> Option<Name> {
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit()).len();
        std::iter::once(&self.scope).chain(self.outer_scopes.iter().rev()).find_map(|scope| {
            let member = (stem..name.len()).find_map(|split| {
                let &(first, count, ty) = scope.families.get(&name[..split])?;
                let index = name[split..].parse().ok().filter(|&index: &u32| index < count)?;
                Some(Name::Register { slot: first + index * ty.bits.div_ceil(64), ty })
            });
            member.or_else(|| scope.names.get(name).copied())
        })
    }

    /// Adds an operand that will hold the position of `label`.
    pub fn jump_to(&mut self, label: &'a str) {
        self.scope.jumps.push((self.function.operands.len(), label, self.tokens.line));
        self.function.operands.push(Operand::Sink);
    }

    /// Items between parentheses, or none if there are no parentheses.
    pub fn list<T>(&mut self, item: fn(&mut Self) -> Result<T, Stop>) -> Result<Vec<T>, Stop> {
        let mut items = Vec::new();
        if self.tokens.eat("(") {
            while !self.tokens.eat(")") {
                if !items.is_empty() {
                    self.tokens.expect(",")?;
                }
                items.push(item(self)?);
            }
        }
        Ok(items)
    }

    pub fn parameters(&mut self) -> Result<Vec<Operand>, Stop> {
        self.list(|body| {
            if body.tokens.eat(".param") {
                return body.variable(true);
            }
            body.tokens.expect(".reg")?;
            let Declaration { name, ty, .. } = Declaration::read(body.tokens)?;
            let slot = body.allocate(ty, 1)?;
            body.define(name, Name::Register { slot, ty })?;
            Ok(Operand::Register { slot, bits: ty.bits })
        })
    }

    /// Reads from the function's opening brace to its closing one.
    pub fn statements(&mut self) -> Result<(), Stop> {
        self.tokens.expect("{")?;
        self.open_scope();
        while !self.outer_scopes.is_empty() {
            let start = *self.tokens;
            match self.tokens.take() {
                "{" => self.open_scope(),
                "}" => self.close_scope(),
                ".reg" => self.registers()?,
                space @ (".local" | ".param") => {
                    self.variable(space == ".param")?;
                    self.tokens.expect(";")?;
                }
                ".shared" => {
                    let (name, symbol) = shared_variable(self.module, self.tokens, false)?;
                    self.define(name, Name::Shared(symbol))?;
                }
                ".pragma" => self.tokens.skip_statement()?,
                ".loc" => self.tokens.skip_line(),
                "@" => {
                    let expected = !self.tokens.eat("!");
                    let guard = (self.register(Type::PREDICATE, false)?.0, expected);
                    let opcode = self.tokens.take();
                    self.instruction(opcode, Some(guard))?;
                }
                label if self.tokens.eat(":") => self.labelled(label)?,
                opcode if opcode.starts_with(|c: char| c.is_ascii_lowercase()) => {
                    self.instruction(opcode, None)?
                }
                _ => return start.expected("a statement"),
            }
        }
        match self.scope.jumps.first() {
            Some(&(_, label, line)) => {
                Err(Stop::Rule { rule: format!("there is no label `{label}`"), pc: line.into() })
            }
            None => Ok(()),
        }
    }

    fn open_scope(&mut self) {
        let inner = Scope { outer_frame_top: self.frame_top, ..Scope::default() };
        self.outer_scopes.push(std::mem::replace(&mut self.scope, inner));
    }

    fn close_scope(&mut self) {
        let inner = std::mem::replace(&mut self.scope, self.outer_scopes.pop().unwrap_or_default());
        self.frame_top = inner.outer_frame_top;
        for jump @ (operand, label, _) in inner.jumps {
            match inner.names.get(label) {
                Some(&Name::Label(position)) => {
                    self.function.operands[operand] = Operand::Constant(position.into())
                }
                _ => self.scope.jumps.push(jump),
            }
        }
    }

    fn define(&mut self, name: &'a str, meaning: Name) -> Result<(), Stop> {
        if name != "_" && self.scope.names.insert(name, meaning).is_some() {
            return self.tokens.broken(format_args!("`{name}` is defined twice"));
        }
        Ok(())
    }

    fn allocate(&mut self, ty: Type, count: u32) -> Result<u32, Stop> {
        let first = self.function.registers.len();
        let end = first + (count * ty.bits.div_ceil(64)) as usize;
        if end > 1 << 22 {
            return self.tokens.broken("the function has too many registers");
        }
        self.function.registers.resize(end, ty.bits.min(64) as u8);
        Ok(first as u32)
    }

    fn registers(&mut self) -> Result<(), Stop> {
        let Declaration { mut name, ty, .. } = Declaration::read(self.tokens)?;
        loop {
            if self.tokens.eat("<") {
                let count = self.tokens.count()?;
                let first = self.allocate(ty, count)?;
                if self.scope.families.insert(name, (first, count, ty)).is_some() {
                    return self.tokens.broken(format_args!("`{name}` is defined twice"));
                }
                self.tokens.expect(">")?;
            } else {
                let slot = self.allocate(ty, 1)?;
                self.define(name, Name::Register { slot, ty })?;
            }
            if !self.tokens.eat(",") {
                return self.tokens.expect(";");
            }
            name = self.tokens.name()?;
        }
    }

    fn variable(&mut self, is_parameter: bool) -> Result<Operand, Stop> {
        let Declaration { name, alignment, size, .. } = Declaration::read(self.tokens)?;
        let offset = self.frame_top.next_multiple_of(alignment);
        self.frame_top = offset + size;
        if self.frame_top > 1 << 30 {
            return self.tokens.broken("the frame is too large");
        }
        self.function.frame_size = self.function.frame_size.max(self.frame_top);
        self.function.frame_alignment = self.function.frame_alignment.max(alignment);
        self.define(name, Name::Variable { offset, size, is_parameter })?;
        Ok(Operand::Frame { offset, size })
    }

    fn labelled(&mut self, label: &'a str) -> Result<(), Stop> {
        if self.tokens.eat(".callprototype") {
            self.open_scope();
            let results = self.parameters()?;
            self.tokens.expect("_")?;
            let parameters = self.parameters()?;
            self.close_scope();
            self.tokens.eat(".noreturn");
            self.define(label, Name::Prototype(self.prototypes.len()))?;
            self.prototypes.push((results, parameters));
        } else if self.tokens.eat(".branchtargets") {
            let mut targets = vec![self.tokens.name()?];
            while self.tokens.eat(",") {
                targets.push(self.tokens.name()?);
            }
            self.define(label, Name::Targets(self.target_lists.len()))?;
            self.target_lists.push(targets);
        } else {
            return self.define(label, Name::Label(self.function.code.len() as u32));
        }
        self.tokens.expect(";")
    }

    fn instruction(&mut self, opcode: &'a str, guard: Option<(u32, bool)>) -> Result<(), Stop> {
        let (line, forms) = (self.tokens.line, &mut self.module.forms);
        let form = *self.known_forms.entry(opcode).or_insert_with(|| {
            forms.push(Form::parse(opcode));
            forms.len() as u32 - 1
        });
        let start = self.function.operands.len() as u32;
        let destinations = self.operands(self.module.forms[form as usize].meaning)? as u32;
        let sources = self.function.operands.len() as u32 - start - destinations;
        self.function.code.push(Instruction { form, line, guard, start, destinations, sources });
        Ok(())
    }
}
