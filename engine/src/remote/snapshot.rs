//! Unwinds a thread that was saved in files, on whatever machine. `examples/unwind_snapshot.rs` shows
//! the result.

use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use stackbeat_format::{ART_TRACER, NATIVE_TRACER, Outcome};
use stackbeat_sampler::unwind::Unreadable;
use stackbeat_sampler::unwind::cfi::Registers;
use stackbeat_sampler::unwind::frame_word::{JavaFrame, NativeFrame};
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::{Channel, Geometry, MAX_DEPTH, Nanos, ProcessId, Settings};

use super::{RemoteUnwinder, ThreadImage};
use crate::method_text;
use crate::os::io_error;
use crate::tracee::debug_info::DebugInfo;
use crate::tracee::maps::Maps;
use crate::tracee::{Block, ReadError, TraceeSource, files};

#[derive(Clone)]
pub struct Snapshot {
    pub isa: Isa,
    /// By their DWARF numbers.
    pub registers: Vec<Option<u64>>,
    /// As in `/proc`. Memory that is not in `parts` comes from the files that it names.
    pub maps: String,
    /// Saved memory, each with its address.
    pub parts: Vec<(u64, Vec<u8>)>,
}

#[derive(Default)]
pub struct SnapshotFrame {
    /// Empty outside any module.
    pub path: String,
    /// As linked, or an offset in a file that is no readable ELF file.
    pub address: u64,
    pub is_return: bool,
    pub name: String,
}

impl TraceeSource for Snapshot {
    fn read(&mut self, maps: &Maps, address: u64, block: &mut Block) -> Result<(), Unreadable> {
        block.fill(0);
        let from_file = maps.at(address).and_then(|region| {
            let file = File::open(std::ffi::OsStr::from_bytes(&region.path)).ok()?;
            file.read_at(block, region.offset_of(address)).ok()
        });
        let mut is_known = from_file.is_some_and(|length| length > 0);
        for (start, bytes) in &self.parts {
            for (at, byte) in (address..).zip(block.iter_mut()) {
                if let Some(&saved) = bytes.get(at.wrapping_sub(*start) as usize) {
                    (*byte, is_known) = (saved, true);
                }
            }
        }
        if is_known { Ok(()) } else { Err(Unreadable) }
    }

    fn maps(&mut self) -> Result<Maps, ReadError> {
        Ok(Maps::parse(self.maps.as_bytes()))
    }
}

impl Snapshot {
    /// The frames from the innermost, and whether they reach the root. An interpreter's frame is
    /// followed by that of its method.
    pub fn unwind(&self) -> io::Result<(Vec<SnapshotFrame>, bool)> {
        // A Java frame has no address, so it takes a walk without them to tell it.
        let (native, _) = self.walk(NATIVE_TRACER)?;
        let (mixed, outcome) = self.walk(ART_TRACER)?;
        let (mut frames, mut native) = (Vec::new(), native.into_iter());
        for mixed in mixed {
            // Only the walk with Java frames gets through the JIT's code.
            let Some(native) = native.next() else {
                frames.push(mixed);
                continue;
            };
            if mixed.address == 0 && !mixed.name.is_empty() {
                frames.push(SnapshotFrame { name: mixed.name, ..native });
            } else if mixed.path == native.path {
                frames.push(native);
            } else {
                frames.extend([native, mixed]);
            }
        }
        Ok((frames, outcome == Outcome::Complete))
    }

    fn walk(&self, tracer: u8) -> io::Result<(Vec<SnapshotFrame>, Outcome)> {
        let channel = idle_channel(tracer)?;
        let isa = self.isa;
        let mut unwinder = RemoteUnwinder::new(ProcessId(1), isa, Box::new(self.clone()));
        unwinder.keeps_machine_frames = true;
        let highest = unwinder.tracee.maps.0.last().map_or(0, |region| region.addresses.end);
        if isa != Isa::Arm {
            unwinder.tracee.code_mask = u64::MAX >> highest.max(1).leading_zeros();
        }

        let mut registers = Registers::all(&[]);
        for (number, value) in self.registers.iter().enumerate() {
            let mask = if number == isa.program_counter() { unwinder.tracee.code_mask } else { !0 };
            value.inspect(|value| registers.set(number, value & mask));
        }
        let thread = ThreadImage { time_ns: Nanos::ZERO, registers, copy: None };
        let stack = unwinder.walk(&channel, &thread, MAX_DEPTH);
        let frames = stack.words.iter().map(|&word| describe(&mut unwinder, &channel, word));
        Ok((frames.collect(), stack.outcome))
    }
}

/// A channel that serves only for its catalog and its counts of losses.
pub(super) fn idle_channel(tracer: u8) -> io::Result<Channel> {
    let geometry = Geometry { slots: 256, depth: 1, text_bytes: 0, copy_bytes: 0, room_bytes: 0 };
    let mut settings = Settings::new(Nanos(1));
    settings.tracers |= 1 << tracer;
    Channel::create(geometry, settings, None).map_err(io_error)
}

fn describe(unwinder: &mut RemoteUnwinder, channel: &Channel, word: u64) -> SnapshotFrame {
    let entry = |id| channel.catalog().get(id).unwrap_or_default();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    if let Some((method, _)) = JavaFrame::parts(word) {
        let [class, name, _] = entry(method);
        let [class, name] = [class, method_text::split(class, name).0].map(text);
        let name = if class.is_empty() { name } else { format!("{class}.{name}") };
        return SnapshotFrame { name, ..SnapshotFrame::default() };
    }
    let (module, address, is_return) = NativeFrame(word).parts();
    let path = text(entry(module.unwrap_or(0))[0]);
    let name = symbol(unwinder, &path, address.wrapping_sub(is_return.into())).unwrap_or_default();
    SnapshotFrame { path, address, is_return, name }
}

fn symbol(unwinder: &mut RemoteUnwinder, path: &str, address: u64) -> Option<String> {
    let path = path.split("!/").next()?.as_bytes();
    let first = unwinder.tracee.maps.0.iter().find(|region| region.path == path)?.addresses.start;
    let mut info = DebugInfo::read(&mut files::open(&mut unwinder.tracee, first)?, true).ok()?;
    String::from_utf8(info.symbol(address).ok()??).ok()
}
