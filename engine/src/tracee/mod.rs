//! The process whose stacks are unwound, as seen from outside its threads: its memory, maps and
//! files, all read in ways that cannot fault. It is this process, another, or a snapshot.

pub(crate) mod debug_info;
pub(crate) mod elf;
pub mod files;
pub(crate) mod live;
pub(crate) mod maps;
mod shortage;
#[cfg(all(test, target_arch = "x86_64", target_os = "linux"))]
pub(crate) mod tests;
mod thread;
pub(crate) mod xz;

use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{Memory, Unreadable};
use stackbeat_sampler::{Descriptor, Nanos, ensure, now_ns, sys};

use maps::{Maps, Region};
pub(crate) use shortage::{ReadError, Shortage};
pub use thread::ThreadImage;

/// Memory is read in blocks of this size, which never cross a page boundary.
const BLOCK_BYTES: usize = 1024;
pub(crate) type Block = [u8; BLOCK_BYTES];
/// Prime, since allocators put their blocks at round distances.
const BLOCKS: usize = 31;
/// Maps can be read this many times at once, and then once in each period.
const REREAD_BURST: u64 = 32;
const REREAD_PERIOD_NS: Nanos = Nanos::from_millis(50);
/// An app has thousands of mappings, so the period also grows by this many times the CPU time of a reading.
const REST_FOR_EACH_NS: u64 = 50;

/// A live process, or a snapshot of one.
pub(crate) trait TraceeSource: Send {
    /// Fills `block`, from an address that is a multiple of its size. `maps` are the last ones read.
    fn read(&mut self, maps: &Maps, address: u64, block: &mut Block) -> Result<(), Unreadable>;

    fn maps(&mut self) -> Result<Maps, ReadError>;

    /// The region's file, or failing that whatever has its name.
    fn open_file(&self, region: &Region) -> Option<Descriptor> {
        live::open_regular_file(&region.path)
    }

    /// Whether only its files are left to read.
    fn has_ended(&self) -> bool {
        false
    }

    /// Whether a read since the last call has failed that may succeed later.
    fn take_missed(&mut self) -> bool {
        false
    }

    /// Says whether the host has chosen the reading that follows, and so knows of its system calls.
    fn set_chosen(&mut self, _is_chosen: bool) {}
}

pub(crate) struct Tracee {
    pub isa: Isa,
    pub maps: Maps,
    /// Clears the signature of an address that another machine signed.
    pub code_mask: u64,
    /// The stack pointer with which the process began, or 0.
    pub first_stack_pointer: u64,
    /// The address of its main program's, and their number; or zeros.
    pub program_headers: [u64; 2],
    pub source: Box<dyn TraceeSource>,
    /// Each block's address, or 0.
    held: [u64; BLOCKS],
    blocks: Vec<Block>,
    /// When the maps can be read a whole burst of times again.
    rested_at_ns: Nanos,
    maps_read_ns: Nanos,
    /// How often the maps have been read since this was last taken.
    pub rereads: u64,
    pub shortage: Shortage,
}

impl Tracee {
    pub fn new(isa: Isa, mut source: Box<dyn TraceeSource>) -> Self {
        let (mut shortage, maps_read_ns) = (Shortage::default(), now_ns());
        Self {
            isa,
            maps: shortage.note(source.maps()).unwrap_or_default(),
            code_mask: u64::MAX,
            first_stack_pointer: 0,
            program_headers: [0; 2],
            source,
            held: [0; BLOCKS],
            blocks: vec![[0; BLOCK_BYTES]; BLOCKS],
            rested_at_ns: Nanos::ZERO,
            maps_read_ns,
            rereads: 0,
            shortage,
        }
    }

    /// Whether the maps show code at the address, or are newer than that time.
    pub fn knows_of(&self, address: u64, time_ns: Nanos) -> bool {
        self.maps_read_ns >= time_ns || self.maps.at(address).is_some_and(|it| it.is_executable)
    }

    /// Returns whether the maps are new.
    pub fn reread_maps(&mut self) -> bool {
        let now_ns = now_ns();
        if self.rested_at_ns - now_ns >= REREAD_BURST * REREAD_PERIOD_NS {
            return false;
        }
        self.rested_at_ns = self.rested_at_ns.max(now_ns) + REREAD_PERIOD_NS;
        self.rereads += 1;
        let cpu_ns = || sys::read_clock(libc::CLOCK_THREAD_CPUTIME_ID).unwrap_or_default();
        let (before_ns, maps) = (cpu_ns(), self.source.maps());
        self.rested_at_ns += REST_FOR_EACH_NS * (cpu_ns() - before_ns);
        self.shortage
            .note(maps)
            .map(|maps| (self.maps, self.maps_read_ns) = (maps, now_ns))
            .is_some()
    }
}

impl Memory for Tracee {
    fn forget_copies(&mut self) {
        self.held = [0; BLOCKS];
    }

    fn aligned_word(&mut self, address: u64) -> Option<u64> {
        // Heap pointers on Android carry a tag.
        let address = if self.isa == Isa::Aarch64 { address << 8 >> 8 } else { address };
        let (number, offset) = (address / BLOCK_BYTES as u64, address as usize % BLOCK_BYTES);
        let (start, index) = (number * BLOCK_BYTES as u64, number as usize % BLOCKS);
        // The scan of a stack asks about every number that it finds there.
        ensure!((1 << 12..1 << 56).contains(&address));
        if self.held[index] != start {
            self.held[index] = 0;
            self.source.read(&self.maps, start, &mut self.blocks[index]).ok()?;
            self.held[index] = start;
        }
        Some(u64::from_le_bytes(*self.blocks[index][offset..].first_chunk()?))
    }
}
