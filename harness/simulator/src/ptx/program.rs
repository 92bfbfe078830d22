//! The resolved form of a module's code.

#[derive(Clone, Copy)]
pub enum Symbol {
    Function(u32),
    /// At this offset from the module's base.
    Variable(u32),
    /// A variable of another module, which has the null address.
    External,
    /// At this address of the shared state space.
    Shared(u32),
    /// Any `.extern .shared` array.
    DynamicShared,
}

impl Symbol {
    pub fn is_shared(self) -> bool {
        matches!(self, Symbol::Shared(_) | Symbol::DynamicShared)
    }
}

/// An address in a variable's initializer.
pub struct Patch {
    pub offset: u64,
    pub size: usize,
    pub symbol: Symbol,
    pub addend: u64,
    pub shift: u32,
}

#[derive(Clone, Copy)]
pub enum Operand {
    /// A 128-bit register is two of these.
    Register {
        slot: u32,
        bits: u32,
    },
    Negated {
        slot: u32,
    },
    Constant(u64),
    Symbol(Symbol),
    /// The address of a `.local` or `.param` variable, which both live in the frame.
    Frame {
        offset: u32,
        size: u32,
    },
    /// One axis of `%tid`, `%ntid`, `%ctaid` or `%nctaid`.
    Special {
        register: u8,
        axis: u8,
    },
    /// `%laneid`.
    Lane,
    Sink,
}

impl Operand {
    /// The operand's size as a parameter or an argument. A constant has none, and fits any size.
    pub fn size(self) -> Option<u32> {
        match self {
            Operand::Register { bits, .. } => Some(bits.div_ceil(8)),
            Operand::Frame { size, .. } => Some(size),
            _ => None,
        }
    }
}

/// Whether `actual` arguments or results suit the `formal` ones.
pub fn fits(actual: &[Operand], formal: &[Operand]) -> bool {
    actual.len() == formal.len()
        && actual
            .iter()
            .zip(formal)
            .all(|(actual, formal)| actual.size().is_none_or(|n| formal.size() == Some(n)))
}

pub struct Instruction {
    /// An index into the module's forms.
    pub form: u32,
    pub line: u32,
    /// A predicate's slot, and the value that lets the instruction run.
    pub guard: Option<(u32, bool)>,
    /// The index in the function's operands where this instruction's destinations start. Its sources follow them.
    pub start: u32,
    pub destinations: u32,
    pub sources: u32,
}

#[derive(Default)]
pub struct Function {
    pub name: String,
    pub is_kernel: bool,
    pub is_defined: bool,
    pub parameters: Vec<Operand>,
    pub results: Vec<Operand>,
    pub code: Vec<Instruction>,
    pub operands: Vec<Operand>,
    /// The width of each register slot.
    pub registers: Vec<u8>,
    pub frame_size: u32,
    pub frame_alignment: u32,
}

impl Function {
    /// The destinations and the sources of `instruction`.
    pub fn operands(&self, instruction: &Instruction) -> (&[Operand], &[Operand]) {
        let all = &self.operands[instruction.start as usize..];
        let (destinations, rest) = all.split_at(instruction.destinations as usize);
        (destinations, &rest[..instruction.sources as usize])
    }
}
