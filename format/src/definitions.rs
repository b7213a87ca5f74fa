//! The things that samples refer to. Each `id` is positive and unique for its kind in one trace.
//! Times are nanoseconds on `CLOCK_MONOTONIC`. Text from the host is bytes, and need not be UTF-8.
//!
//! Later releases add fields, so build these with their constructors.

use std::collections::BTreeMap;
use std::ops::Range;

/// How a recording was set up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Session {
    /// When the recording began.
    pub start_ns: u64,
    /// The same moment, counted from the Unix epoch.
    pub start_unix_ns: u64,
    /// The mean interval between samples that was asked for.
    pub interval_ns: u64,
    /// Whether CPU time was sampled.
    pub cpu: bool,
    /// Whether wall time was sampled.
    pub wall: bool,
    /// The architecture of the recorded code, such as `x86_64`.
    pub arch: String,
    /// The unwinding mode, such as `auto`.
    pub unwind: String,
}

impl Session {
    /// A session that samples no clock until [`with_clocks`](Self::with_clocks) says so.
    pub fn new(
        start_ns: u64,
        start_unix_ns: u64,
        interval_ns: u64,
        arch: &str,
        unwind: &str,
    ) -> Self {
        let (arch, unwind) = (arch.into(), unwind.into());
        Self { start_ns, start_unix_ns, interval_ns, cpu: false, wall: false, arch, unwind }
    }

    /// Says which kinds of time are sampled.
    pub fn with_clocks(self, cpu: bool, wall: bool) -> Self {
        Self { cpu, wall, ..self }
    }
}

/// One program image in one process: `fork` and `exec` each begin a new one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Unique in the trace, unlike `pid`.
    pub id: u64,
    /// The kernel's process id.
    pub pid: u32,
    /// The kernel's id of its parent.
    pub parent_pid: u32,
    /// When sampling began in it.
    pub start_ns: u64,
    /// Its arguments, joined by spaces.
    pub command: Vec<u8>,
}

impl Process {
    /// A process whose sampling began at `start_ns`.
    pub fn new(id: u64, pid: u32, parent_pid: u32, start_ns: u64, command: Vec<u8>) -> Self {
        Self { id, pid, parent_pid, start_ns, command }
    }
}

/// One thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Thread {
    /// Unique in the trace, unlike `tid`.
    pub id: u64,
    /// The id of its [`Process`].
    pub process: u64,
    /// The kernel's thread id.
    pub tid: u32,
    /// The last name seen. A [`Trace`](crate::read::Trace) also has the earlier ones.
    pub name: Vec<u8>,
}

impl Thread {
    /// The name ends at its first zero byte, since the kernel pads names with zeros.
    pub fn new(id: u64, process: u64, tid: u32, name: &[u8]) -> Self {
        let name = name.iter().copied().take_while(|&byte| byte != 0).collect();
        Self { id, process, tid, name }
    }
}

/// An executable or a library, wherever and however often it is loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Module {
    /// Unique in the trace.
    pub id: u64,
    /// Where the file was, or `[vdso]`.
    pub path: Vec<u8>,
    /// Its GNU build id; empty if it has none.
    pub build_id: Vec<u8>,
    /// With no build id: the file's modification time when it was first seen, counted from the
    /// Unix epoch. Otherwise, or if unknown, 0.
    pub modified_unix_ns: u64,
    /// By a function's first address, the last that is known to lie in it.
    functions: BTreeMap<u64, u64>,
}

impl Module {
    /// A module that is known by its build id, or with none by its modification time.
    pub fn new(id: u64, path: &[u8], build_id: &[u8], modified_unix_ns: u64) -> Self {
        let (path, build_id) = (path.into(), build_id.into());
        Self { id, path, build_id, modified_unix_ns, functions: BTreeMap::new() }
    }

    /// Notes that the function which begins at `start` holds `address`, and so all between.
    pub fn add_function(&mut self, start: u64, address: u64) {
        if start <= address {
            let last = self.functions.entry(start).or_default();
            *last = address.max(*last);
        }
    }

    /// Where the function that holds `address` begins, if that is known.
    pub fn function_at(&self, address: u64) -> Option<u64> {
        let (&start, &last) = self.functions.range(..=address).next_back()?;
        (address <= last).then_some(start)
    }
}

/// Where a module lay in one process. Frames do not depend on it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mapping {
    /// The id of the [`Process`].
    pub process: u64,
    /// The id of the [`Module`].
    pub module: u64,
    /// Its first address.
    pub start: u64,
    /// The address past its last.
    pub end: u64,
    /// What the loader added to the module's own addresses.
    pub bias: u64,
    /// When it was first seen there.
    pub load_ns: u64,
    /// When it was first seen to be gone, or 0.
    pub unload_ns: u64,
}

impl Mapping {
    /// A module that is still loaded at those addresses.
    pub fn new(process: u64, module: u64, addresses: Range<u64>, bias: u64, load_ns: u64) -> Self {
        let Range { start, end } = addresses;
        Self { process, module, start, end, bias, load_ns, unload_ns: 0 }
    }
}

/// The name that a tracer gave to one of its frames.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FrameName {
    /// Unique in the trace.
    pub id: u64,
    /// The class or module; may be empty.
    pub class: Vec<u8>,
    /// The method or function.
    pub method: Vec<u8>,
    /// The source file; may be empty.
    pub file: Vec<u8>,
    /// A Java method's descriptor, such as `(Ljava/lang/String;I)V`; may be empty.
    pub descriptor: Vec<u8>,
}

impl FrameName {
    /// A name whose source file and descriptor are unknown.
    pub fn new(id: u64, class: Vec<u8>, method: Vec<u8>) -> Self {
        Self { id, class, method, file: Vec::new(), descriptor: Vec::new() }
    }
}

/// A function that an address lies in, and the place in it. With inlining, an address has several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceFrame {
    /// The function's demangled name.
    pub function: Vec<u8>,
    /// The source file; empty if unknown.
    pub file: Vec<u8>,
    /// The line in it; 0 if unknown.
    pub line: u32,
}

impl SourceFrame {
    /// A line of a function.
    pub fn new(function: &[u8], file: &[u8], line: u32) -> Self {
        Self { function: function.into(), file: file.into(), line }
    }
}

/// Something that every reader of the trace should be told, such as a child that was not reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Note {
    /// When it happened.
    pub time_ns: u64,
    /// The message.
    pub text: Vec<u8>,
}

impl Note {
    /// A message about that time.
    pub fn new(time_ns: u64, text: impl Into<Vec<u8>>) -> Self {
        Self { time_ns, text: text.into() }
    }
}

/// The labels that a thread had at one time. An id always means the same pairs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct LabelSet {
    /// Unique in the trace.
    pub id: u64,
    /// Keys and their values. No key comes twice.
    pub pairs: Vec<(Vec<u8>, Vec<u8>)>,
}

impl LabelSet {
    /// No key may come twice.
    pub fn new(id: u64, pairs: Vec<(Vec<u8>, Vec<u8>)>) -> Self {
        Self { id, pairs }
    }
}

/// A named instant or span on one thread.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Marker {
    /// What the host called it.
    pub name: Vec<u8>,
    /// When it happened, or began.
    pub start_ns: u64,
    /// When a span ended. For an instant it is not stored, and reads as `start_ns`.
    pub end_ns: u64,
    /// Whether it is a span, however short.
    pub is_span: bool,
}

impl Marker {
    /// A marker of one moment.
    pub fn instant(name: &[u8], time_ns: u64) -> Self {
        Self { name: name.into(), start_ns: time_ns, end_ns: time_ns, is_span: false }
    }

    /// A marker with a length. A start after the end is moved back to the end.
    pub fn span(name: &[u8], start_ns: u64, end_ns: u64) -> Self {
        Self { name: name.into(), start_ns: start_ns.min(end_ns), end_ns, is_span: true }
    }
}
