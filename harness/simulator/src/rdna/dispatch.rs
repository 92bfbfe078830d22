//! Starts waves from a kernel descriptor, as the command processor does.

use super::wave::Wave;
use super::{LANES, field};
use crate::barrier::all_have_arrived;
use crate::shared::{SHARED_WINDOW, SharedMemory};
use crate::{Launch, Memory, Options, STACK_LIMIT, Stop, from_bytes, points};

/// During a launch, this region holds the dispatch packet, the queue and the kernel arguments.
const PACKET: u64 = 0xffff_fc00_0000_0000;
const QUEUE: u64 = PACKET + 64;
const ARGUMENTS: u64 = QUEUE + 256;

/// The most LDS that a workgroup may have.
const SHARED_LIMIT: u32 = 64 << 10;

struct Descriptor {
    address: u64,
    entry: u64,
    group_size: u32,
    private_size: u32,
    arguments_size: usize,
    resources1: u64,
    resources2: u64,
    properties: u64,
}

impl Descriptor {
    fn read(memory: &Memory, address: u64) -> Result<Descriptor, Stop> {
        let bytes = memory.bytes(address, 64).ok_or(Stop::Fault { address, pc: address })?;
        let word = |offset: usize| from_bytes(&bytes[offset..offset + 4]);
        let descriptor = Descriptor {
            address,
            entry: address.wrapping_add(from_bytes(&bytes[16..24])),
            group_size: word(0) as u32,
            private_size: word(4) as u32,
            arguments_size: word(8) as usize,
            resources1: word(48),
            resources2: word(52),
            properties: word(56),
        };
        let Descriptor { entry, resources1, resources2, properties, .. } = descriptor;
        let user_count = descriptor.user_count();
        let initialized = user_count + field(resources2, 7, 4).count_ones() as usize;
        let demands = [
            (address.is_multiple_of(64), "be aligned to 64 bytes"),
            (entry.is_multiple_of(256), "have its code aligned to 256 bytes"),
            (field(properties, 10, 1) == 1, "ask for waves of 32 lanes"),
            (properties & 0x21 == 0, "not ask for a scratch buffer, as flat scratch is architected"),
            (field(resources1, 0, 6) < 32, "ask for at most 256 vector registers"),
            (field(resources1, 12, 4) == 0, "round to nearest even"),
            (field(resources1, 16, 4) == 15, "keep subnormals at all widths"),
            (field(resources1, 21, 1) == 1, "set DX10 clamp mode"),
            (field(resources1, 23, 1) == 1, "set IEEE mode"),
            (field(resources1, 26, 1) == 0, "let f16 overflow to infinity"),
            (descriptor.user_registers().len() <= user_count, "count all the user SGPRs that it enables"),
            (initialized >= 16, "pad its user SGPRs until 16 SGPRs are initialized, for a bug of gfx1100"),
        ];
        match demands.iter().find(|(is_met, _)| !is_met) {
            Some((_, demand)) => {
                Err(Stop::Rule { rule: format!("the kernel descriptor must {demand}"), pc: address })
            }
            None => Ok(descriptor),
        }
    }

    fn user_count(&self) -> usize {
        field(self.resources2, 1, 5).into()
    }

    fn user_registers(&self) -> Vec<u32> {
        let dispatch_id = 0;
        let pairs = [PACKET, QUEUE, ARGUMENTS, dispatch_id].into_iter().zip(1..);
        let pairs = pairs.filter(|&(_, bit)| field(self.properties, bit, 1) == 1);
        let size = (field(self.properties, 6, 1) == 1).then_some(self.private_size);
        pairs.flat_map(|(pair, _)| [pair as u32, (pair >> 32) as u32]).chain(size).collect()
    }

    /// A runtime gives a kernel with a dynamic stack more than it asks for.
    fn scratch_bytes(&self) -> usize {
        (self.private_size as usize).min(STACK_LIMIT)
            + STACK_LIMIT * usize::from(field(self.properties, 11, 1))
    }

    fn shared_bytes(&self, launch: Launch) -> u32 {
        self.group_size.saturating_add(launch.shared_bytes)
    }

    /// The HSA kernel dispatch packet, whose grid is counted in work-items.
    fn packet(&self, launch @ Launch { grid, block, .. }: Launch) -> Option<Vec<u8>> {
        let (kernel_dispatch, dimensions) = (2, 3);
        let mut words = vec![dimensions << 16 | kernel_dispatch, block[1] << 16 | block[0], block[2]];
        for axis in 0..3 {
            words.push(grid[axis].checked_mul(block[axis])?);
        }
        words.extend([self.scratch_bytes() as u32, self.shared_bytes(launch)]);
        let words = words.into_iter().flat_map(u32::to_le_bytes);
        Some(words.chain(self.address.to_le_bytes()).chain(ARGUMENTS.to_le_bytes()).collect())
    }

    fn wave(&self, group: [u32; 3], index: u32, items: &[[u32; 3]], options: Options) -> Wave {
        let vector_registers = 8 * (usize::from(field(self.resources1, 0, 6)) + 1);
        let scratch = self.scratch_bytes() * usize::from(field(self.resources2, 0, 1));
        let mut wave = Wave::new(self.entry, index, items.len(), vector_registers, scratch, options);
        let user = self.user_registers();
        wave.scalars[..user.len()].copy_from_slice(&user);
        let enabled = (0..3).filter(|&axis| field(self.resources2, 7 + axis as u32, 1) == 1);
        for (register, axis) in wave.scalars[self.user_count()..].iter_mut().zip(enabled) {
            *register = group[axis];
        }
        let axes = usize::from(field(self.resources2, 11, 2)) + 1;
        for (packed, item) in wave.vectors[0].iter_mut().zip(items) {
            *packed = item.iter().take(axes).rev().fold(0, |all, id| all << 10 | id);
        }
        wave
    }

    fn run(&self, memory: &mut Memory, launch: Launch, options: Options) -> Result<(), Stop> {
        let items: Vec<_> = points(launch.block).collect();
        let mut steps_left = options.step_limit;
        let mut shared =
            SharedMemory::new(SHARED_WINDOW, self.shared_bytes(launch) as usize, items.len() as u32);
        for group in points(launch.grid) {
            let waves = items.chunks(LANES).zip(0..);
            let mut waves: Vec<_> =
                waves.map(|(items, index)| self.wave(group, index, items, options)).collect();
            let (total, mut turn) = (waves.len(), 0);
            shared.begin_block();
            while !waves.is_empty() {
                for wave in &mut waves {
                    turn = (turn + 13) % 31;
                    let steps = wave.run(memory, &mut shared, turn + 1)?;
                    steps_left = steps_left.checked_sub(steps).ok_or(Stop::StepLimit)?;
                }
                waves.retain(|wave| !wave.has_ended);
                if all_have_arrived("wave", total, waves.iter().map(|wave| (wave.index, wave.barrier)))? {
                    shared.synchronize()?;
                    waves.iter_mut().for_each(|wave| wave.barrier = None);
                }
            }
            shared.synchronize()?;
        }
        Ok(())
    }
}

/// Runs the kernel whose descriptor is at `descriptor`. `arguments` is its kernarg segment.
pub fn launch(
    memory: &mut Memory,
    descriptor: u64,
    launch: Launch,
    arguments: &[u8],
    options: Options,
) -> Result<(), Stop> {
    launch.threads_per_block()?;
    let descriptor = Descriptor::read(memory, descriptor)?;
    if descriptor.shared_bytes(launch) > SHARED_LIMIT {
        let fixed = descriptor.group_size;
        return Err(Stop::BadInput(format!(
            "{launch:?} and the kernel's own {fixed} bytes make more than {SHARED_LIMIT} bytes of shared memory"
        )));
    }
    let too_large =
        || Stop::BadInput(format!("{launch:?} has more work-items than a dispatch packet can count"));
    let mut contents = descriptor.packet(launch).ok_or_else(too_large)?;
    contents.resize((ARGUMENTS - PACKET) as usize, 0);
    // Compilers round the size of their argument loads up, so pad the segment.
    let size = contents.len() + descriptor.arguments_size.max(arguments.len()).next_multiple_of(64);
    contents.extend(arguments);
    memory.map_with(PACKET, size, &contents)?;
    let result = descriptor.run(memory, launch, options);
    memory.unmap(PACKET);
    result
}
