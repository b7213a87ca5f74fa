//! Opens one process for unwinding, once that is needed and possible.

use stackbeat_format::{Loss, Process};
use stackbeat_sampler::labels::linked::{self, Lost, SampledThread};
use stackbeat_sampler::unwind::hotspot::layout::Layout;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::{CodeKey, CopyHints, Memory, loader};
use stackbeat_sampler::{Channel, Mode, ProcessId};

use super::RemoteUnwinder;
use crate::tracee::live::{OtherProcess, ThisProcess};

/// Where another process says that these things are.
#[derive(Clone, Copy)]
pub struct ProcessAddresses {
    pub channel: u64,
    pub first_stack_pointer: u64,
    /// With their number.
    pub program_headers: [u64; 2],
}

#[derive(Default)]
pub struct ProcessUnwinder {
    /// They are taken when it is opened.
    pub addresses: Option<ProcessAddresses>,
    pub channel_inode: u64,
    pub jvm: Option<Box<Layout>>,
    /// Where a recorded process says that its labels are, or 0; and whether it has made any.
    pub label_tables: u64,
    pub has_labels: bool,
    unwinder: Option<Box<RemoteUnwinder>>,
    /// Its memory is closed to us.
    pub is_refused: bool,
    /// What its handlers have yet to be told not to copy stacks for.
    pub useless_copies: Vec<CodeKey>,
}

impl ProcessUnwinder {
    pub fn is_open(&self) -> bool {
        self.unwinder.is_some()
    }

    /// Whether a later try to [`open`](Self::open) it could succeed.
    pub fn may_open(&self, channel: &Channel) -> bool {
        self.addresses.is_some() || channel.settings().mode() == Mode::Embedded
    }

    pub fn pass_on_hints(&mut self, hints: &CopyHints) {
        self.useless_copies.drain(..).for_each(|key| hints.mark_useless(key));
    }

    pub fn open(&mut self, channel: &Channel, process: &Process) -> Option<&mut RemoteUnwinder> {
        let (id, is_ours) =
            (ProcessId(process.id as u32), channel.settings().mode() == Mode::Embedded);
        if self.unwinder.is_none() {
            // Its caches take about as much again as is usual for a step.
            if !crate::os::headroom::has(512 << 10) {
                channel.losses().count(Loss::OutOfMemory);
                return None;
            }
            let unwinder = if is_ours { open_ours(id) } else { self.open_other(process)? };
            self.unwinder = Some(Box::new(unwinder));
        }
        let unwinder = self.unwinder.as_mut()?;
        if unwinder.jvm.is_none() {
            unwinder.jvm = if is_ours { Layout::get() } else { self.jvm.as_deref() }.copied();
        }
        Some(unwinder)
    }

    /// The text of the labels of a thread in a recorded process.
    pub fn read_labels(
        &mut self,
        channel: &Channel,
        process: &Process,
        thread: SampledThread,
    ) -> Result<Vec<u8>, Lost> {
        let (tables, mut text) = (self.label_tables & !7, Vec::new());
        // Knowing that an app never records keeps this out of its library.
        if tables == 0 || cfg!(target_os = "android") {
            return Ok(text);
        }
        // `has_labels` is as old as the last drain, so a process that is open is read anyway.
        if !self.has_labels && !self.is_open() {
            return Ok(text);
        }
        let Some(RemoteUnwinder { tracee, .. }) = self.open(channel, process) else {
            return if self.has_labels && self.is_refused { Err(Lost) } else { Ok(text) };
        };
        tracee.forget_copies();
        linked::read_text(tracee, tables, thread, |word| {
            text.extend(word);
            true
        })?;
        Ok(text)
    }

    fn open_other(&mut self, process: &Process) -> Option<RemoteUnwinder> {
        let (id, pid) = (ProcessId(process.id as u32), process.pid);
        let addresses = self.addresses.take().filter(|_| pid != 0)?;
        let source = OtherProcess::open(pid).inspect_err(|cause| {
            self.is_refused = cause.kind() == std::io::ErrorKind::PermissionDenied;
            if let Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) = cause.raw_os_error() {
                self.addresses = Some(addresses);
            }
        });
        let mut unwinder = RemoteUnwinder::new(id, Isa::HOST, Box::new(source.ok()?));
        unwinder.tracee.first_stack_pointer = addresses.first_stack_pointer;
        unwinder.tracee.program_headers = addresses.program_headers;
        // By now the pid may be another program's, and that may have more rights. The maps were
        // opened after the memory, so if they show the channel, the memory is its process's.
        let region = unwinder.tracee.maps.at(addresses.channel)?;
        region.is_channel(self.channel_inode).then_some(unwinder)
    }
}

fn open_ours(id: ProcessId) -> RemoteUnwinder {
    let mut unwinder = RemoteUnwinder::new(id, Isa::HOST, Box::new(ThisProcess::open()));
    unwinder.tracee.first_stack_pointer = loader::first_stack_pointer();
    unwinder.tracee.program_headers = loader::program_headers();
    unwinder
}
