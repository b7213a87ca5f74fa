//! Writes samples that mix Java and native frames, for the tests of Java's reports.

use stackbeat_format::write::{Entry, Frame, Stack};
use stackbeat_format::{
    Clock, FrameName, GENERATED_CODE_TRACER, HOTSPOT_TRACER, Module, SourceFrame, ThreadState,
};

use support::synthetic::Recording;

pub const FUTEX: Option<u32> = Some(202);
pub const READ: Option<u32> = Some(0);

/// A module's short name in a stack, and its path.
const MODULES: [(&str, &str); 9] = [
    ("jvm", "/no/jdk/lib/server/libjvm.so"),
    ("nio", "/no/jdk/lib/libnio.so"),
    ("jli", "/no/jdk/bin/../lib/libjli.so"),
    ("java", "/no/jdk/bin/java"),
    ("art", "/no/system/lib64/libart.so"),
    ("sqlite", "/no/system/lib64/libsqlite.so"),
    ("c", "/no/lib/libc.so.6"),
    ("own", "/no/app/libnet.so"),
    ("app", "/no/app/host"),
];

enum Written {
    Native(Module, u64),
    Address(u64),
    Java(FrameName),
}

pub struct JavaRecording {
    pub recording: Recording,
    last_id: u64,
}

impl JavaRecording {
    pub fn new(clock: Clock) -> Self {
        let mut recording = Recording::new(&[clock]);
        recording.session.arch = "x86_64".into();
        Self { recording, last_id: 0 }
    }

    /// Makes the samples that follow blocked.
    pub fn blocked(&mut self, system_call: Option<u32>) -> &mut Self {
        self.recording.state = ThreadState::Blocked { system_call };
        self
    }

    /// Adds a sample of 1 ms. The frames are root first, with ` > ` between. Each is
    /// `module!function`, an address, `[a stub]`, or `Class.method`, which may go on with a descriptor
    /// and `@file`.
    pub fn sample(&mut self, stack: &str) -> &mut Self {
        let written = Vec::from_iter(stack.rsplit(" > ").map(|frame| self.define(frame)));
        let frames = Vec::from_iter(written.iter().map(|frame| match *frame {
            Written::Native(ref module, address) => {
                Frame::Native { module: Some(module), address, is_return: false }
            }
            Written::Address(address) => Frame::Native { module: None, address, is_return: false },
            Written::Java(ref name) => {
                let is_doubt = name.method == b"[caller may be missing]";
                let tracer = if is_doubt { GENERATED_CODE_TRACER } else { HOTSPOT_TRACER };
                Frame::Foreign { tracer, id: 0, name: Some(name) }
            }
        }));
        let outcome = self.recording.outcome;
        self.recording.stacks(&[Stack { tracer: 0, outcome, frames: &frames }]);
        self
    }

    fn define(&mut self, frame: &str) -> Written {
        self.last_id += 1;
        if let Some(address) = frame.strip_prefix("0x") {
            return Written::Address(u64::from_str_radix(address, 16).unwrap());
        }
        if let Some((module, function)) = frame.split_once('!') {
            let (id, (_, path)) = (10..).zip(MODULES).find(|(_, it)| it.0 == module).unwrap();
            let frames = &[SourceFrame::new(function.as_bytes(), b"", 0)];
            let symbol = Entry::Symbol { module: id, address: self.last_id, frames };
            self.recording.encoder.write(&symbol);
            let module = Module::new(id, path.as_bytes(), &[id as u8; 20], 0);
            return Written::Native(module, self.last_id);
        }
        let (frame, file) = frame.split_once('@').unwrap_or((frame, ""));
        let (method, descriptor) = frame.split_at(frame.find('(').unwrap_or(frame.len()));
        let (class, method) = method.rsplit_once('.').unwrap_or(("", method));
        let mut name = FrameName::new(self.last_id, class.into(), method.into());
        (name.file, name.descriptor) = (file.into(), descriptor.into());
        Written::Java(name)
    }
}
