//! Guests that lie, played by this process.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};
use std::process::{Command, Stdio};

use stackbeat_format::write::Entry;
use stackbeat_format::{LabelSet, Loss, Marker, NATIVE_TRACER, Outcome, Process};
use stackbeat_sampler::{
    Channel, Descriptor, Geometry, Greeting, Header, MarkerCell, Nanos, Notice, ProcessId,
    Settings, SlotOwner, ThreadId, Tid, now_ns, sys,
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
    /// The process of each marker, and the labels of each sample.
    markers: Vec<(u64, Marker)>,
    labels: Vec<Option<LabelSet>>,
}

impl Sink for Seen {
    fn write(&mut self, entry: &Entry) {
        match entry {
            Entry::Process(process) => self.processes.push((process.id, process.pid)),
            Entry::Mapping(process, module, _) => {
                self.mappings.push((process.id, module.path.clone()))
            }
            Entry::Marker { process, marker, .. } => {
                self.markers.push((process.id, (*marker).clone()))
            }
            Entry::Sample { details, .. } => self.labels.push(details.labels.cloned()),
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
fn a_marker_is_bounded_and_belongs_to_its_channel() {
    let mut recorder = Recorder::new();
    let (began_ns, _other, guest) =
        (recorder.guests.began_ns, recorder.admit(100), recorder.admit(200));
    let endless = MarkerCell {
        start_ns: Nanos::ZERO,
        end_ns: Nanos::MAX,
        thread: ThreadId(1),
        tid: Tid(100),
        name_length: 2,
        is_span: 7,
        name: [b'n'; _],
        thread_name: [b't'; _],
    };
    for name_length in [0, 2, 257, u16::MAX] {
        guest.post_marker(&MarkerCell { name_length, ..endless });
    }
    recorder.drain();
    let [(2, marker)] = &recorder.seen.markers[..] else { panic!("{:?}", recorder.seen.markers) };
    assert!(marker.name == b"nn" && marker.start_ns == began_ns.0 && marker.end_ns <= now_ns().0);
    assert_eq!(recorder.channel.losses().get(Loss::DroppedMarkers), 3);
}

#[test]
fn labels_are_checked_and_a_guest_chooses_no_id() {
    let mut recorder = Recorder::new();
    let guest = recorder.admit(100);
    let (sound, cut, keyless) =
        (b"\x01\x01\0kv\0\0\0", b"\x01\xff\0kv\0\0\0", b"\0\x01\0v\0\0\0\0");
    for (text, label_length) in [(sound, 8), (cut, 8), (keyless, 8), (sound, 9)] {
        let (claim, payload) = guest.pool().claim(SlotOwner::new(guest.process(), Tid(1))).unwrap();
        payload.text[..8].copy_from_slice(text);
        *payload.header = Header {
            process: guest.process(),
            thread: ThreadId(1),
            tracer: NATIVE_TRACER,
            labels: 77,
            has_whole_labels: 1,
            text_length: 8,
            label_length,
            ..Header::default()
        };
        claim.publish(Outcome::Empty);
        guest.wake_logger_if_needed();
    }
    recorder.drain();
    let set = LabelSet::new(1, vec![(b"k".into(), b"v".into())]);
    assert_eq!(recorder.seen.labels, [Some(set), None, None]);
    let lost =
        [Loss::DroppedLabels, Loss::DroppedEvents].map(|it| recorder.channel.losses().get(it));
    assert_eq!(lost, [2, 1]);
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
