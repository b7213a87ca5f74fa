//! Runs the logger over the command's processes until they or the time end, and sums the recording up.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use itertools::Itertools;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use stackbeat_engine::{
    Admit, Buffer, DRAIN_INTERVAL_NS, EntryWriter, JoinRequest, Logger, Pass, SharedLogger, Sink,
    Subject, TraceState,
};
use stackbeat_format::Loss;
use stackbeat_format::write::Entry;
use stackbeat_sampler::{Channel, Nanos, ProcessId, Settings, now_ns};

use super::Args;
use super::child::Child;
use super::cpu_time::CpuTimes;
use super::delivery::{self, Delivery};
use super::descendants::Descendants;
use super::door::Door;
use super::generated_code::GeneratedCode;
use super::held_file;
use super::output::RecordingOutput;
use super::stop::folder_of;
use super::titles::Titles;
use super::unreached::UnreachedWarnings;
use crate::output::{tell, warn};
use crate::text::{counted, duration, printable_path};

const NO_CALLS: &str = "--instrument saw no calls: build the program with \
    -finstrument-functions, and without __cyg_profile_func_enter hooks of its own";

/// A copy is best unwound before its process unloads a library or ends.
const COPY_INTERVAL_NS: Nanos = Nanos::from_millis(10);
/// With nothing to log, the first sample or the command's end wakes us.
const IDLE_INTERVAL_NS: Nanos = Nanos::from_secs(1);
/// How many of the processes that are left running are named.
const MOST_NAMED: usize = 4;

pub struct CommandProcesses<'a> {
    channel: &'a Channel,
    door: Door,
    /// The doorbell's count when the door was last answered.
    arrivals: u32,
    cpu_times: CpuTimes,
    titles: Titles,
    unreached: UnreachedWarnings,
}

impl<'a> Subject for CommandProcesses<'a> {
    type Output = RecordingOutput<'a>;

    fn has_callers(&self) -> bool {
        self.channel.doorbell().arrivals.load(Acquire) != self.arrivals
    }

    fn admit_processes(&mut self, admit: Admit) {
        self.arrivals = self.channel.doorbell().arrivals.load(Acquire);
        self.channel.doorbell().is_unanswered.store(0, Relaxed);
        self.door.answer(&mut |request| {
            let pid = request.as_ref().ok().and_then(|request| request.pid);
            let start_ns = request.as_ref().map_or(Nanos::ZERO, |it| it.greeting.start_ns);
            let shown_pid = pid.filter(|&pid| folder_of(pid as libc::pid_t).is_some());
            let process = admit(request.map(|request| JoinRequest { pid: shown_pid, ..request }));
            process
                .zip(pid)
                .inspect(|&(process, pid)| self.cpu_times.watch(process, pid, start_ns));
        });
    }

    fn begin_pass(&mut self, out: &mut EntryWriter) -> Vec<ProcessId> {
        let gone = self.cpu_times.poll(|process, Nanos(cpu_ns)| {
            if self.channel.settings().has(Settings::ARGUMENTS) {
                self.titles.follow(process, out);
            }
            let process = out.state.process(process);
            out.sink.write(&Entry::CpuTime { time_ns: now_ns().0, process, cpu_ns });
        });
        self.titles.forget(&gone);
        gone
    }

    fn end_pass(&mut self, state: &TraceState, output: &mut RecordingOutput, _: bool) {
        self.unreached.tell_of_new(state.notes(), self.channel.doorbell());
        self.door.libraries.drain(..).for_each(|library| output.names.take_library(library));
        output.names.tend(&mut output.file);
        if output.has_begun
            && let Some(failure) = output.file.flush()
        {
            let outlook =
                if output.file.has_failed() { "; the command runs on unprofiled" } else { "" };
            tell(&format!("{failure}{outlook}"));
        }
    }
}

/// From now on no process can join, and those that have stop sampling.
fn close(logger: &mut Logger<CommandProcesses>) {
    logger.subject.door.close();
    logger.dismiss_processes(logger.subject.channel);
}

/// Begins the recording. Call before the command starts, since no earlier time is believed of a process.
pub fn begin<'a>(
    args: &Args,
    delivery: &'a Delivery,
    door: Door,
    file: Buffer,
) -> Logger<CommandProcesses<'a>> {
    let (channel, settings) = (&*delivery.channel, delivery.channel.settings());
    held_file::learn_mounts();
    let ((arrivals, titles, unreached), cpu_times) =
        (Default::default(), CpuTimes::since(now_ns()));
    let processes = CommandProcesses { channel, door, arrivals, cpu_times, titles, unreached };
    let output = RecordingOutput::new(file, &delivery.library_path, settings.has(Settings::CALLS));
    let names = Box::new(GeneratedCode::new(delivery.channel.clone()));
    let mut logger = Logger::new(processes, output, names);
    logger.budget = args.destination.budget();
    logger.writer(channel).introduce();
    logger
}

/// Records until the command, what is followed or the time ends. Returns whether any process joined,
/// and so a trace was written.
pub fn record(args: &Args, logger: Logger<CommandProcesses>, child: &Child) -> bool {
    // Each process that is read from outside takes some. The command has started with its own limit.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let (channel, settings) = (logger.subject.channel, logger.subject.channel.settings());
    let end_ns = args.duration.map(|time| now_ns() + Nanos(time.as_nanos() as u64));
    let logger = SharedLogger::new(logger);
    logger.run(channel, |mut logger, found| {
        if logger.output.has_begun && logger.output.file.has_failed() && !channel.is_closed() {
            close(&mut logger);
        }
        let interval_ns = match found || settings.has(Settings::QUIET) {
            false => IDLE_INTERVAL_NS,
            true if settings.copies() => COPY_INTERVAL_NS,
            true => DRAIN_INTERVAL_NS,
        };
        let sleep_ns = end_ns.map_or(interval_ns, |end_ns| interval_ns.min(end_ns - now_ns()));
        (!child.has_ended() && sleep_ns > Nanos::ZERO).then_some(sleep_ns)
    });
    finish(logger.into_inner(), child, args)
}

/// Names the processes that have not ended; `None` if there are none.
fn still_running(descendants: &Descendants) -> Option<String> {
    let eldest = descendants.eldest();
    let names = eldest.iter().take(MOST_NAMED).join(", ");
    match eldest.len() {
        0 => descendants.surely_remain().then(|| "processes that /proc does not show".into()),
        1..=MOST_NAMED => Some(names),
        count => Some(format!("{names} and {} more", count - MOST_NAMED)),
    }
}

/// Closes the trace and prints the summary. Returns false if there is no trace.
fn finish(mut logger: Logger<CommandProcesses>, child: &Child, args: &Args) -> bool {
    let channel = logger.subject.channel;
    let is_cut_short = args.follow || !child.has_ended();
    // Once the door is closed, a process that cannot join is no news.
    logger.drain(channel, Pass::Usual);
    close(&mut logger);
    let (kernel_ns, left) = {
        let descendants = child.descendants.lock();
        (descendants.cpu_ns(), still_running(&descendants))
    };
    logger.drain_dismissed(channel);
    if left.is_some() {
        delivery::withdraw_library(channel.doorbell());
    }
    let mut notes = logger.subject.unreached.untold(logger.state.notes());
    // These show even with `--quiet`, since the trace lacks what the user is likely to be after.
    let mut urgent = Vec::new();
    if let Some(left) = left.as_ref().filter(|_| !is_cut_short) {
        urgent.push(format!(
            "the recording ended with the command, but these are still running: {left}; \
             to record them too, use --follow"
        ));
    }
    if !logger.output.has_begun {
        warn(&[notes, urgent].concat());
        return false;
    }
    urgent.extend(logger.output.misses_calls.then(|| NO_CALLS.into()));
    urgent.iter().for_each(|note| logger.writer(channel).note(note.as_str()));
    let Logger { subject: CommandProcesses { cpu_times, .. }, mut output, state, .. } = logger;
    // Polling has missed the last moments of each process, and those that we did not reach.
    let missed_ns = kernel_ns - cpu_times.total_ns;
    output.write(&Entry::CpuTime { time_ns: now_ns().0, process: None, cpu_ns: missed_ns.0 });
    output.names.finish(&mut output.file);
    let was_told = output.file.has_failed();
    let closed = output.file.close(now_ns());
    if let (Err(error), false) = (&closed, was_told) {
        tell(&error.to_string());
    }
    if args.quiet {
        warn(&urgent);
        return true;
    }
    let losses = Loss::ALL.iter().filter(|kind| kind.is_loss()).filter_map(|&kind| {
        let count = channel.losses().get(kind);
        (count > 0).then(|| format!("{count} {}", kind.description()))
    });
    notes.extend(urgent);
    warn(&Vec::from_iter(losses.chain(notes)));
    if let Some(left) = left.filter(|_| is_cut_short) {
        tell(&format!("the recording is over, and these run on unsampled: {left}"));
    }
    if closed.is_ok() {
        let (samples, path) = (counted(state.samples(), "sample"), printable_path(&args.output));
        let kernel = duration((cpu_times.total_ns + missed_ns).0);
        let cpu_time = match output.sampled_cpu_ns {
            Nanos::ZERO => format!("; the command used {kernel}"),
            Nanos(sampled) => format!(", for {} of the command's {kernel}", duration(sampled)),
        };
        tell(&format!("wrote {samples} to {path}{cpu_time} of CPU time"));
    }
    true
}
