//! What the kernel tells of a thread to somebody else.

pub mod app_sandbox;

use std::ffi::CString;
use std::io;
use std::mem::ManuallyDrop;
use std::path::Path;

use stackbeat_format::ThreadState;
use stackbeat_sampler::unwind::CallFrame;
use stackbeat_sampler::unwind::cfi::Registers;
use stackbeat_sampler::unwind::isa::Isa;
use stackbeat_sampler::{Descriptor, Nanos, Tid, sys, thread_clock};

use crate::os::io_error;
use crate::os::kept_file::KeptFile;

/// The registers of a system call's arguments, by their DWARF numbers.
const ARGUMENTS: [usize; 6] = match Isa::HOST {
    Isa::X86_64 => [5, 4, 1, 10, 8, 9],
    Isa::Aarch64 | Isa::Arm => [0, 1, 2, 3, 4, 5],
};

/// Blocked in `restart_syscall`.
pub const RESTARTED: ThreadState = ThreadState::Blocked {
    system_call: Some(match Isa::HOST {
        Isa::X86_64 => 219,
        Isa::Aarch64 => 128,
        Isa::Arm => 0,
    }),
};

/// It changes whenever the thread runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TaskProgress {
    pub cpu_ns: Nanos,
    /// Another process's CPU time is up to a tick late, but this is not.
    pub turns: u64,
    /// Of another process only: see [`Task::delay_ns`].
    pub delay_ns: Option<Nanos>,
}

/// What anybody may know of a thread's state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SchedulerState {
    /// On a CPU, or waiting for one.
    Ready,
    Waiting,
    Stopped,
    Dead,
}

#[expect(clippy::large_enum_variant, reason = "it is matched at once, and never kept")]
pub enum Activity {
    Running,
    Blocked {
        system_call: Option<u32>,
        registers: Registers,
    },
    /// Blocked, and the kernel will not say where.
    Hidden,
    /// It exists, but `/proc` cannot be read.
    Unknown,
    Gone,
}

impl Activity {
    pub fn state(&self) -> ThreadState {
        match *self {
            Self::Running => ThreadState::Running,
            Self::Blocked { system_call, .. } => ThreadState::Blocked { system_call },
            Self::Hidden => ThreadState::Blocked { system_call: None },
            Self::Unknown | Self::Gone => ThreadState::Unknown,
        }
    }

    /// Where it is blocked: the program counter and the stack pointer.
    pub fn place(&self) -> Option<(u64, u64)> {
        let Self::Blocked { registers, .. } = self else { return None };
        let CallFrame { pc, sp, .. } = registers.frame(Isa::HOST, false);
        Some((pc, sp))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ProcFile {
    Schedstat,
    Syscall,
    Stat,
    Status,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Plain,
    /// If the file is closed, as an app may open it all the same.
    AsApp,
}

/// The process of a thread.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TaskOwner {
    #[default]
    ThisProcess,
    /// With its pid.
    Other(u32),
}

#[derive(Default)]
pub struct Task {
    pub(crate) owner: TaskOwner,
    pub tid: Tid,
    /// Which of the first two files stay open.
    keeps: [bool; 2],
    kept: [Option<KeptFile>; 2],
    /// Fingerprints of the last stacks during whose walk the thread stood still.
    pub(crate) confirmed_stacks: [u64; 8],
    /// Whether any of its waits has been read with labels.
    pub(crate) has_shown_labels: bool,
}

fn hexadecimal(field: &str) -> Option<u64> {
    u64::from_str_radix(field.trim_start_matches("0x"), 16).ok()
}

impl Task {
    /// Descriptors are few, so only the first threads keep theirs.
    pub fn new(owner: TaskOwner, tid: Tid, rank: usize) -> Self {
        let keeps = [owner != TaskOwner::ThisProcess && rank < 512, rank < 64];
        Self { owner, tid, keeps, ..Self::default() }
    }

    /// A thread of this process, for which no file stays open.
    pub fn passing(tid: Tid) -> Self {
        Self::new(TaskOwner::ThisProcess, tid, usize::MAX)
    }

    fn path(&self, file: ProcFile) -> String {
        let name = ["schedstat", "syscall", "stat", "status"][file as usize];
        match self.owner {
            TaskOwner::ThisProcess => format!("/proc/self/task/{}/{name}", self.tid),
            TaskOwner::Other(pid) => format!("/proc/{pid}/task/{}/{name}", self.tid),
        }
    }

    fn open(&self, file: ProcFile, access: Access) -> io::Result<Descriptor> {
        let path = CString::new(self.path(file))?;
        Descriptor::open(libc::AT_FDCWD, &path, libc::O_RDONLY).or_else(|cause| {
            let may_insist = cause.0 == libc::EACCES
                && access == Access::AsApp
                && self.owner == TaskOwner::ThisProcess;
            let opened = may_insist.then(|| app_sandbox::open_as_if_dumpable(&path)).flatten();
            opened.ok_or(io_error(cause))
        })
    }

    fn read<'b>(
        &mut self,
        file: ProcFile,
        access: Access,
        buffer: &'b mut [u8],
    ) -> io::Result<&'b [u8]> {
        let length = if self.keeps.get(file as usize) == Some(&true) {
            // One that fails is not put back, as the host may have closed it.
            let mut kept = match self.kept[file as usize].take() {
                Some(kept) => kept,
                None => {
                    let descriptor = self.open(file, access)?;
                    KeptFile::adopt(descriptor, Path::new(&self.path(file)), libc::O_RDONLY)?
                }
            };
            let descriptor = ManuallyDrop::new(Descriptor(kept.descriptor()?));
            let length = descriptor.read_at(0, buffer).map_err(io_error)?;
            self.kept[file as usize] = Some(kept);
            length
        } else {
            self.open(file, access)?.read_at(0, buffer).map_err(io_error)?
        };
        Ok(buffer[..length].trim_ascii_end())
    }

    /// `None` if the kernel keeps no such figures.
    pub fn progress(&mut self) -> Option<TaskProgress> {
        if self.owner != TaskOwner::ThisProcess {
            return self.scheduler_figures();
        }
        let cpu_ns = sys::read_clock(thread_clock(self.tid)).ok()?;
        Some(TaskProgress { cpu_ns, turns: 0, delay_ns: None })
    }

    /// How long it has waited for a CPU in all. A wait counts once it is over.
    pub fn delay_ns(&mut self) -> Option<Nanos> {
        self.scheduler_figures()?.delay_ns
    }

    fn scheduler_figures(&mut self) -> Option<TaskProgress> {
        let mut buffer = [0; 80];
        let line = str::from_utf8(self.read(ProcFile::Schedstat, Access::Plain, &mut buffer).ok()?)
            .ok()?;
        let mut numbers = line.split(' ').map(|number| number.parse().ok());
        let (cpu_ns, delay_ns, turns) = (numbers.next()??, numbers.next()?, numbers.next()??);
        let (cpu_ns, delay_ns) = (Nanos(cpu_ns), delay_ns.map(Nanos));
        (turns != 0).then_some(TaskProgress { cpu_ns, turns, delay_ns })
    }

    pub fn activity(&mut self) -> Activity {
        self.private_activity(Access::Plain).unwrap_or_else(|| match self.public_activity() {
            Activity::Hidden => self.private_activity(Access::AsApp).unwrap_or(Activity::Hidden),
            activity => activity,
        })
    }

    /// From the file that is closed to a process that is not dumpable.
    fn private_activity(&mut self, access: Access) -> Option<Activity> {
        let mut buffer = [0; 256];
        parse_activity(
            str::from_utf8(self.read(ProcFile::Syscall, access, &mut buffer).ok()?).ok()?,
        )
    }

    /// Whether it has not run since it showed that progress, and then that place.
    pub fn has_stood_still(
        &mut self,
        progress: Option<TaskProgress>,
        place: Option<(u64, u64)>,
    ) -> bool {
        match progress {
            Some(_) => self.progress() == progress,
            None => self.activity().place() == place,
        }
    }

    pub fn scheduler_state(&mut self) -> Option<SchedulerState> {
        self.summary().map(|(state, _)| state)
    }

    /// Its state and its name.
    pub fn summary(&mut self) -> Option<(SchedulerState, [u8; 16])> {
        let (mut buffer, mut name) = ([0; 96], [0; 16]);
        let line = self.read(ProcFile::Stat, Access::Plain, &mut buffer).ok()?;
        let (start, rest) = line.split_at(line.iter().rposition(|&byte| byte == b')')?);
        let letters = start.iter().skip_while(|&&byte| byte != b'(').skip(1);
        name.iter_mut().zip(letters).for_each(|(to, from)| *to = *from);
        let state = match rest.get(2)? {
            b'R' => SchedulerState::Ready,
            b'T' | b't' => SchedulerState::Stopped,
            b'Z' | b'X' => SchedulerState::Dead,
            _ => SchedulerState::Waiting,
        };
        Some((state, name))
    }

    /// From the file that anybody may read.
    fn public_activity(&mut self) -> Activity {
        match self.scheduler_state() {
            Some(SchedulerState::Ready) => Activity::Running,
            Some(SchedulerState::Waiting | SchedulerState::Stopped) => Activity::Hidden,
            Some(SchedulerState::Dead) => Activity::Gone,
            None if self.exists() => Activity::Unknown,
            None => Activity::Gone,
        }
    }

    fn exists(&self) -> bool {
        let pid = match self.owner {
            TaskOwner::ThisProcess => sys::process_id(),
            TaskOwner::Other(pid) => pid,
        };
        matches!(sys::signal_thread_of(pid, self.tid, 0), Ok(()) | Err(sys::Errno(libc::EPERM)))
    }

    fn status<T>(&mut self, key: &[u8], parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let mut buffer = [0; 8192];
        let mut lines =
            self.read(ProcFile::Status, Access::Plain, &mut buffer).ok()?.rsplit(|&b| b == b'\n');
        parse(str::from_utf8(lines.find_map(|line| line.strip_prefix(key))?).ok()?)
    }

    /// How often it has blocked.
    pub fn count_waits(&mut self) -> Option<u64> {
        self.status(b"voluntary_ctxt_switches:\t", |count| count.parse().ok())
    }

    /// Its tid in its own pid namespace, if that is not the one that `/proc` shows.
    pub fn inner_tid(&mut self) -> Option<Tid> {
        self.status(b"NSpid:\t", |tids| tids.rsplit_once('\t')?.1.parse().ok())
    }

    pub fn name(&mut self) -> [u8; 16] {
        self.summary().map(|(_, name)| name).unwrap_or_default()
    }
}

/// The line is `running`, or the call's number, its arguments, the stack pointer and the program
/// counter. Outside a call the number is -1, and there are no arguments.
fn parse_activity(line: &str) -> Option<Activity> {
    let Some((number, fields)) = line.split_once(' ') else {
        return (line == "running").then_some(Activity::Running);
    };
    let mut fields = fields.split(' ').map(hexadecimal);
    let (pc, sp) = (fields.next_back()??, fields.next_back()??);
    let frame = CallFrame { pc, sp, fp: CallFrame::UNKNOWN, is_return: false };
    let mut registers = Registers::of(Isa::HOST, frame);
    for (register, value) in ARGUMENTS.into_iter().zip(fields) {
        registers.set(register, value?);
    }
    let system_call = number.parse().ok();
    Some(if sp == 0 { Activity::Gone } else { Activity::Blocked { system_call, registers } })
}
