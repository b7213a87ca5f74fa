//! What the kernel tells of a thread to somebody else.

use std::ffi::{CString, c_int};
use std::io;
use std::path::PathBuf;

use crate::runtime::kept_file::KeptFile;
use crate::sys::{self, Descriptor};
use crate::timers::thread_clock;
use crate::unwind::cfi::Registers;
use crate::unwind::isa::Isa;
use crate::unwind::space::Frame;

/// The registers of a system call's arguments, by their DWARF numbers.
const ARGUMENTS: [usize; 6] = match Isa::HOST {
    Isa::X86_64 => [5, 4, 1, 10, 8, 9],
    Isa::Aarch64 | Isa::Arm => [0, 1, 2, 3, 4, 5],
};

/// It changes whenever the thread runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Progress {
    pub cpu_ns: u64,
    /// Another process's CPU time is up to a tick late, but this is not.
    turns: u64,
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

#[derive(Clone, Copy)]
enum File {
    Schedstat,
    Syscall,
    Stat,
    Status,
    Comm,
}

pub struct Task {
    /// 0 for this process.
    pub pid: u32,
    pub tid: u32,
    /// Which of the first two files stay open.
    keeps: [bool; 2],
    kept: [Option<KeptFile>; 2],
}

fn hexadecimal(field: &str) -> Option<u64> {
    u64::from_str_radix(field.trim_start_matches("0x"), 16).ok()
}

impl Task {
    /// Descriptors are few, so only the first threads keep theirs.
    pub fn new(pid: u32, tid: u32, rank: usize) -> Self {
        Self { pid, tid, keeps: [rank < 512, rank < 64], kept: [None, None] }
    }

    fn read<'b>(&mut self, file: File, buffer: &'b mut [u8]) -> io::Result<&'b [u8]> {
        let path = || {
            let name = ["schedstat", "syscall", "stat", "status", "comm"][file as usize];
            let process = if self.pid == 0 { "self".into() } else { self.pid.to_string() };
            format!("/proc/{process}/task/{}/{name}", self.tid)
        };
        let length = if self.keeps.get(file as usize) == Some(&true) {
            let kept = match &mut self.kept[file as usize] {
                Some(kept) => kept,
                none => none.insert(KeptFile::open(&PathBuf::from(path()), libc::O_RDONLY)?),
            };
            std::mem::ManuallyDrop::new(Descriptor(kept.descriptor()?)).read_at(0, buffer)?
        } else {
            Descriptor::open(libc::AT_FDCWD, &CString::new(path())?, libc::O_RDONLY)?
                .read_at(0, buffer)?
        };
        Ok(buffer[..length].trim_ascii_end())
    }

    /// `None` if the kernel keeps no such figures.
    pub fn progress(&mut self) -> Option<Progress> {
        if self.pid == 0 {
            return Some(Progress {
                cpu_ns: sys::read_clock(thread_clock(self.tid)).ok()?,
                turns: 0,
            });
        }
        let mut buffer = [0; 80];
        let line = str::from_utf8(self.read(File::Schedstat, &mut buffer).ok()?).ok()?;
        let mut numbers = line.split(' ').map(|number| number.parse().ok());
        let progress = Progress { cpu_ns: numbers.next()??, turns: numbers.nth(1)?? };
        (progress.turns != 0).then_some(progress)
    }

    pub fn activity(&mut self) -> Activity {
        let mut buffer = [0; 256];
        let line = self.read(File::Syscall, &mut buffer).ok();
        line.and_then(|line| parse_activity(str::from_utf8(line).ok()?))
            .unwrap_or_else(|| self.public_activity())
    }

    /// Whether it has not run since it showed that progress, and then that activity.
    pub fn has_stood_still(&mut self, progress: Option<Progress>, activity: &Activity) -> bool {
        let place = |activity: &Activity| match activity {
            Activity::Blocked { registers, .. } => {
                let Frame { pc, sp, .. } = registers.frame(Isa::HOST, false);
                Some((pc, sp))
            }
            _ => None,
        };
        match progress {
            Some(_) => self.progress() == progress,
            None => place(&self.activity()) == place(activity),
        }
    }

    /// From the file that anybody may read.
    fn public_activity(&mut self) -> Activity {
        let mut buffer = [0; 64];
        let line = self.read(File::Stat, &mut buffer).unwrap_or_default();
        match line.rsplit(|&byte| byte == b')').next() {
            Some([b' ', b'R', ..]) => Activity::Running,
            Some([b' ', b'Z' | b'X', ..]) => Activity::Gone,
            Some([b' ', _, ..]) => Activity::Hidden,
            _ if self.exists() => Activity::Unknown,
            _ => Activity::Gone,
        }
    }

    pub fn real_pid(&self) -> u32 {
        if self.pid == 0 { sys::process_id() } else { self.pid }
    }

    fn exists(&self) -> bool {
        // SAFETY: it takes no pointer, and signal 0 only asks.
        let asked = unsafe {
            sys::call(libc::SYS_tgkill, [self.real_pid() as usize, self.tid as usize, 0])
        };
        matches!(asked, Ok(_) | Err(sys::Errno(libc::EPERM)))
    }

    pub fn name(&mut self) -> [u8; 16] {
        let (mut buffer, mut name) = ([0; 16], [0; 16]);
        let read = self.read(File::Comm, &mut buffer).unwrap_or_default();
        name[..read.len()].copy_from_slice(read);
        name
    }

    /// Whether it has a handler for the signal, and so will not die of it.
    pub fn catches(&mut self, signal: c_int) -> bool {
        let mut buffer = [0; 8192];
        let mut lines =
            self.read(File::Status, &mut buffer).unwrap_or_default().split(|&b| b == b'\n');
        let set = lines.find_map(|line| str::from_utf8(line.strip_prefix(b"SigCgt:\t")?).ok());
        set.and_then(hexadecimal).is_some_and(|set| set >> (signal - 1) & 1 == 1)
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
    let frame = Frame { pc, sp, fp: Frame::UNKNOWN, is_return: false };
    let mut registers = Registers::of(Isa::HOST, frame);
    for (register, value) in ARGUMENTS.into_iter().zip(fields) {
        registers.set(register, value?);
    }
    let system_call = number.parse().ok();
    Some(if sp == 0 { Activity::Gone } else { Activity::Blocked { system_call, registers } })
}
