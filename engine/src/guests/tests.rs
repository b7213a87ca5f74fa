//! Guests that lie, played by this process.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::process::{Command, Stdio};

use stackbeat_format::write::Entry;
use stackbeat_format::{Loss, Process};
use stackbeat_sampler::{
    Channel, Descriptor, Geometry, Greeting, Header, Nanos, Notice, ProcessId, Settings, SlotOwner,
    Tid, sys,
};

use super::{Guests, JoinRequest, SealedFile};
use crate::buffers::Sink;
use crate::entries::{EntryWriter, TraceState};
use crate::generated_code::{CodeNames, Place};

const GEOMETRY: Geometry =
    Geometry { slots: 16, depth: 64, text_bytes: 64, copy_bytes: 1024, room_bytes: 1024 };

/// The id and pid of each process, and the process and path of each mapping.
#[derive(Default)]
struct Seen {
    processes: Vec<(u64, u32)>,
    mappings: Vec<(u64, Vec<u8>)>,
}

impl Sink for Seen {
    fn write(&mut self, entry: &Entry) {
        match entry {
            Entry::Process(process) => self.processes.push((process.id, process.pid)),
            Entry::Mapping(process, module, _) => {
                self.mappings.push((process.id, module.path.clone()))
            }
            _ => {}
        }
    }
}

struct NoCode;

impl CodeNames for NoCode {
    fn place(&mut self, _: &Process, _: u64, _: Nanos) -> Option<Place> {
        None
    }
}

struct Recorder {
    channel: Channel,
    guests: Guests,
    state: TraceState,
    seen: Seen,
}

impl Recorder {
    fn new() -> Self {
        let mut settings = Settings::new(Nanos(1)).recorded();
        settings.set(Settings::COPY, true);
        let channel = Channel::create(GEOMETRY, settings, None).unwrap();
        let state = TraceState::new(Box::new(NoCode));
        Self { channel, guests: Guests::default(), state, seen: Seen::default() }
    }

    /// The guest's side of a channel that the kernel says is from `pid`.
    fn admit(&mut self, pid: u32) -> Channel {
        // SAFETY: the descriptor is new, the file is sealed and has its size, and zeros are a doorbell.
        unsafe {
            let file = libc::memfd_create(c"stackbeat-slots".as_ptr(), libc::MFD_ALLOW_SEALING);
            let file = File::from_raw_fd(file);
            file.set_len(GEOMETRY.shared_bytes() as u64).unwrap();
            assert_eq!(libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK), 0);
            let borrowed = std::mem::ManuallyDrop::new(Descriptor(file.as_raw_fd()));
            let address = sys::map(GEOMETRY.shared_bytes(), Some(&borrowed)).unwrap();
            let id = sys::status(borrowed.0, c"").unwrap().st_ino as u32;
            let greeting = Greeting::from_bytes(&[0; _]);
            let channel = SealedFile::new(file.into(), true);
            let arrival = JoinRequest { pid: Some(pid), greeting, channel, calls: None };
            let Self { channel, state, seen: sink, .. } = self;
            self.guests.admit(&mut EntryWriter { channel, state, sink }, arrival).unwrap();
            let doorbell = Box::leak(Box::new(std::mem::zeroed()));
            Channel::shared_at(
                (address, ProcessId(id)),
                (GEOMETRY, *self.channel.settings()),
                doorbell,
            )
            .unwrap()
        }
    }

    fn drain(&mut self) {
        let Self { channel, state, seen: sink, .. } = self;
        self.guests.drain(&mut EntryWriter { channel, state, sink });
    }
}

#[test]
fn a_guest_cannot_name_a_pid_or_speak_for_another() {
    let mut recorder = Recorder::new();
    let (victim, liar) = (recorder.admit(100), recorder.admit(200));
    let module = liar.catalog().intern_module([b"/lib", b"", &[0; 8]]).unwrap();
    // No notice names a process, whatever its code.
    let (claim, payload) = liar.pool().claim(SlotOwner::new(liar.process(), Tid(0))).unwrap();
    *payload.header = Header { process: liar.process(), notice: 1, ..Header::default() };
    claim.publish_notice();
    for other in [ProcessId(1), victim.process()] {
        liar.post(other, Notice::Mapping, &[module.into(), 4096, 8192, 0], b"");
    }
    recorder.drain();
    assert_eq!(recorder.seen.processes, [(1, 100), (2, 200)]);
    assert_eq!(recorder.seen.mappings, []);
    assert_eq!(recorder.channel.losses().get(Loss::DroppedEvents), 3);

    // Its own word is taken, and the same id in another's catalog stays apart.
    assert_eq!(victim.catalog().intern_module([b"/other", b"", &[0; 8]]), Some(module));
    for guest in [&victim, &liar] {
        guest.post(guest.process(), Notice::Mapping, &[module.into(), 4096, 8192, 0], b"");
    }
    recorder.drain();
    assert_eq!(recorder.seen.mappings, [(1, b"/other".into()), (2, b"/lib".into())]);
}

#[test]
fn only_the_memory_of_the_process_that_maps_the_channel_is_opened() {
    let mut other = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    for (pid, is_opened) in [(other.id(), false), (std::process::id(), true)] {
        let mut recorder = Recorder::new();
        let guest = recorder.admit(pid);
        guest.post(guest.process(), Notice::Addresses, &[guest.address() as u64, 0, 0, 0], b"");
        recorder.drain();
        assert_eq!(guest.is_readable(), is_opened, "pid {pid}");
    }
    other.wait().unwrap();
}
