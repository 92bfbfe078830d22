//! The Linux ABI details that the driver needs to run under QEMU.

use object::elf;

use crate::execute::Fault;

/// The parts of the Linux ABI that differ between architectures.
pub struct Linux {
    pub machine: u16,
    /// The `e_flags` of an executable.
    pub elf_flags: u32,
    pub is_big_endian: bool,
    /// The size of a pointer. Words in the mailbox and in requests are always eight bytes.
    pub pointer_bytes: usize,
    pub read: u64,
    pub write: u64,
    pub exit: u64,
    pub mmap: u64,
    pub pread: u64,
    pub prctl: u64,
    pub sigaction: u64,
    pub sigaltstack: u64,
    /// Whether `mmap` takes the address of its arguments.
    pub has_indirect_mmap: bool,
    /// `SA_SIGINFO`, `SA_ONSTACK` and any `SA_RESTORER`; and `SA_NODEFER`, since the handler never returns.
    pub handler_flags: u64,
    pub bus_error: u64,
    /// The offset of the program counter in a signal's context.
    pub pc_offset: u64,
    /// Whether the saved program counter points past a trapping instruction. Cranelift then records the trap at the
    /// instruction's last byte.
    pub traps_after: bool,
    /// Whether `rt_sigaction` takes a restorer argument before the signal mask's size.
    pub has_restorer_argument: bool,
    /// The code of `%syscall` and `%enter`.
    pub syscall: &'static [&'static [u8]],
    pub enter: &'static [&'static [u8]],
}

impl Linux {
    /// A little-endian, 64-bit machine with the system call numbers of `asm-generic`. `syscall` and `enter` are empty.
    pub const GENERIC: Self = Self {
        machine: elf::EM_NONE,
        elf_flags: 0,
        is_big_endian: false,
        pointer_bytes: 8,
        read: 63,
        write: 64,
        exit: 93,
        mmap: 222,
        pread: 67,
        prctl: 167,
        sigaction: 134,
        sigaltstack: 132,
        has_indirect_mmap: false,
        handler_flags: 0x4 | 0x0800_0000 | 0x0400_0000 | 0x4000_0000,
        bus_error: 7,
        pc_offset: 0,
        traps_after: false,
        has_restorer_argument: false,
        syscall: &[],
        enter: &[],
    };

    /// `GENERIC` with i386's system call numbers, which the older ports started from.
    pub const CLASSIC: Self = Self {
        read: 3,
        write: 4,
        exit: 1,
        mmap: 90,
        pread: 180,
        prctl: 172,
        sigaction: 174,
        sigaltstack: 186,
        ..Self::GENERIC
    };

    /// The number and the meaning of each signal that the code can raise.
    pub fn signals(&self) -> impl Iterator<Item = (u64, Fault)> + use<> {
        use Fault::*;
        [(4, Illegal), (5, Breakpoint), (self.bus_error, Misaligned), (8, Arithmetic), (11, Unmapped)]
            .into_iter()
    }

    pub fn word(&self, value: u64) -> [u8; 8] {
        if self.is_big_endian { value.to_be_bytes() } else { value.to_le_bytes() }
    }
}
