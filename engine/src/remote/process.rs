//! Opens one process for unwinding, once that is needed and possible.

use stackbeat_format::{HOTSPOT_TRACER, Loss, Process};
use stackbeat_sampler::unwind::hotspot::layout::Layout;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::unwind::loader;
use stackbeat_sampler::{Channel, Mode, ProcessId};

use super::RemoteUnwinder;
use crate::tracee::live::{OtherProcess, ThisProcess};

#[derive(Default)]
pub struct ProcessUnwinder {
    /// Where another process says that it maps its channel, and its first stack pointer. They are
    /// taken when it is opened.
    pub addresses: Option<(u64, u64)>,
    pub channel_inode: u64,
    pub jvm: Option<Box<Layout>>,
    unwinder: Option<Box<RemoteUnwinder>>,
    /// Its memory is closed to us.
    pub is_refused: bool,
}

impl ProcessUnwinder {
    pub fn is_open(&self) -> bool {
        self.unwinder.is_some()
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
        if unwinder.jvm.is_none() && channel.settings().traces(HOTSPOT_TRACER) {
            unwinder.jvm = if is_ours { Layout::get() } else { self.jvm.as_deref() }.copied();
        }
        Some(unwinder)
    }

    fn open_other(&mut self, process: &Process) -> Option<RemoteUnwinder> {
        let (id, pid) = (ProcessId(process.id as u32), process.pid);
        let (channel_address, first_stack_pointer) = self.addresses.take_if(|_| pid != 0)?;
        let source = OtherProcess::open(pid).inspect_err(|cause| {
            self.is_refused = cause.kind() == std::io::ErrorKind::PermissionDenied;
            if let Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) = cause.raw_os_error() {
                self.addresses = Some((channel_address, first_stack_pointer));
            }
        });
        let mut unwinder = RemoteUnwinder::new(id, Isa::HOST, Box::new(source.ok()?));
        unwinder.tracee.first_stack_pointer = first_stack_pointer;
        // By now the pid may be another program's, and that may have more rights. The maps were
        // opened after the memory, so if they show the channel, the memory is its process's.
        let region = unwinder.tracee.maps.at(channel_address)?;
        let is_channel = region.inode == self.channel_inode
            && region.path.starts_with(b"/memfd:stackbeat-slots");
        is_channel.then_some(unwinder)
    }
}

fn open_ours(id: ProcessId) -> RemoteUnwinder {
    let mut unwinder = RemoteUnwinder::new(id, Isa::HOST, Box::new(ThisProcess::open()));
    unwinder.tracee.first_stack_pointer = loader::first_stack_pointer();
    unwinder
}
