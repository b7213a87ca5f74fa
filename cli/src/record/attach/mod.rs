//! `stackbeat record -p`: writes the trace of a process that is running already.
//!
//! The library in that process samples it, and streams batches to us, as `stackbeat_engine::attach`
//! describes. So the process needs no right to our files, and we need none to its memory.

mod descendants;
mod merge;
mod replay;
mod stream;

use std::collections::BTreeMap;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use stackbeat_sampler::SignalSet;

use super::call::Target;
use super::{Args, held_file};
use crate::output::tell;
use crate::text::{counted, duration};
use descendants::Descendants;
use merge::MergedTrace;
use stream::{Event, Stream};

const STOP_SIGNALS: SignalSet =
    SignalSet::of(libc::SIGINT).with(libc::SIGTERM).with(libc::SIGHUP).with(libc::SIGQUIT);
const ROUND: Duration = Duration::from_millis(50);
/// How long a process has to send its last batch. An idle one looks at its socket every 600 ms.
const GRACE: Duration = Duration::from_secs(5);
/// A process that ends this close to the recording's end has not ended early.
const ON_TIME: Duration = Duration::from_millis(5);
const NOTABLE_CPU_NS: u64 = 50_000_000;
const QUEUED_BATCHES: usize = 16;
/// Further descendants that cannot be recorded are only counted.
const MOST_NAMED: usize = 3;

struct Recording<'a> {
    args: &'a Args,
    pid: u32,
    trace: MergedTrace,
    /// `None` while a process is being called.
    streams: BTreeMap<u32, Option<Stream>>,
    sender: SyncSender<(u32, Event)>,
    events: Receiver<(u32, Event)>,
    descendants: Descendants,
    unreached: usize,
    start: Instant,
    /// When the recording ends, or has ended.
    end: Option<Instant>,
}

pub fn run(args: &Args, pid: u32) -> Result<()> {
    let (_, geometry) = args.config().check()?;
    let target = Target::find(pid)?;
    let file = args.destination.open(&args.output, geometry.depth)?;
    held_file::learn_mounts();
    STOP_SIGNALS.apply(libc::SIG_BLOCK);
    let start = Instant::now();
    let stream = Stream::open(&target, &args.options_for_process(args.duration))?;
    let (sender, events) = sync_channel(QUEUED_BATCHES);
    let mut recording = Recording {
        args,
        pid,
        trace: MergedTrace::new(file),
        streams: BTreeMap::new(),
        sender,
        events,
        descendants: Descendants::of(pid),
        unreached: 0,
        start,
        end: args.duration.map(|duration| stream.asked + duration),
    };
    recording.begin(stream)?;
    recording.run();
    recording.finish()
}

impl Recording<'_> {
    fn begin(&mut self, stream: Stream) -> Result<()> {
        let pid = self.pid;
        stream.read_in_background(pid, self.sender.clone())?;
        self.streams.insert(pid, Some(stream));
        if !self.args.quiet {
            let length = self.args.duration.map(|time| duration(time.as_nanos() as u64));
            let length = length.map(|length| format!(" for {length}, or")).unwrap_or_default();
            tell(&format!("recording process {pid}{length} until Ctrl-C"));
        }
        if !self.args.follow
            && let count @ 1.. = self.descendants.take_new().len()
        {
            let (descendants, verb) =
                (counted(count as u64, "descendant"), if count == 1 { "is" } else { "are" });
            self.trace.warn(&format!(
                "process {pid} has {descendants}, which {verb} recorded only with --follow"
            ));
        }
        Ok(())
    }

    fn is_over(&self, margin: Duration) -> bool {
        self.end.is_some_and(|end| Instant::now() + margin >= end)
    }

    fn run(&mut self) {
        let mut next_round = Instant::now();
        while !self.streams.is_empty() && self.end.is_none_or(|end| end.elapsed() < GRACE) {
            if Instant::now() >= next_round {
                next_round = Instant::now() + ROUND;
                self.take_round();
            }
            if let Ok((pid, event)) = self.events.recv_timeout(ROUND) {
                self.handle(pid, event);
            }
        }
        // After a stop of our own, the rest has come long ago and only needs to be read.
        while !self.streams.is_empty()
            && self.end.is_some_and(|end| end.elapsed() >= GRACE)
            && let Ok((pid, event)) = self.events.recv_timeout(10 * ROUND)
        {
            self.streams.values().flatten().for_each(Stream::take_no_more);
            self.handle(pid, event);
        }
        // A call that is under way has files to remove, and gives up once a signal is pending.
        let _ = nix::sys::signal::kill(nix::unistd::getpid(), nix::sys::signal::SIGTERM);
        while self.streams.values().any(Option::is_none)
            && let Ok((pid, event)) = self.events.recv_timeout(GRACE)
        {
            if matches!(event, Event::Called(_)) {
                self.streams.remove(&pid);
            }
        }
        for pid in self.streams.keys() {
            self.trace.warn(&format!(
                "process {pid} has stopped answering, as a stopped one does; what it had sent is kept"
            ));
        }
    }

    fn take_round(&mut self) {
        // The signal stays pending, so that calls which are under way see it too.
        let is_asked_to_stop = SignalSet::pending().0 & STOP_SIGNALS.0 != 0;
        if !self.is_over(Duration::ZERO) && (is_asked_to_stop || self.trace.has_failed()) {
            self.end = Some(Instant::now());
        }
        for (&pid, stream) in &self.streams {
            let Some(stream) = stream else { continue };
            // A child that it has forked may keep the socket open.
            if !descendants::is_alive(pid) {
                stream.take_no_more();
            } else if self.is_over(Duration::ZERO) {
                stream.ask_to_stop();
            }
        }
        if self.args.follow && !self.is_over(ROUND) {
            self.descendants.take_new().into_iter().for_each(|pid| self.call_descendant(pid));
        }
        self.trace.flush();
    }

    fn call_descendant(&mut self, pid: u32) {
        let options = self.args.options_for_process(self.end.map(|end| end - Instant::now()));
        let events = self.sender.clone();
        let call = move || {
            let stream = Target::find(pid).and_then(|target| Stream::open(&target, &options));
            let _ = events.send((pid, Event::Called(stream)));
        };
        self.streams.insert(pid, None);
        if let Err(cause) = std::thread::Builder::new().spawn(call) {
            self.handle(pid, Event::Called(Err(cause.into())));
        }
    }

    fn handle(&mut self, pid: u32, event: Event) {
        match event {
            Event::Called(stream) => {
                let events = self.sender.clone();
                match stream.and_then(|it| it.read_in_background(pid, events).map(|()| it)) {
                    Ok(stream) => _ = self.streams.insert(pid, Some(stream)),
                    Err(cause) => self.count_unreached(pid, &cause),
                }
            }
            Event::Batch(batch) => self.trace.add(pid, *batch),
            Event::Closed { is_whole } => {
                self.streams.remove(&pid);
                self.trace.forget(pid);
                self.tell_of_end(pid, is_whole);
            }
        }
    }

    fn count_unreached(&mut self, pid: u32, cause: &anyhow::Error) {
        self.streams.remove(&pid);
        // One that has just ended, or that was being called at the end, shows in the missed CPU time.
        if self.is_over(Duration::ZERO) || !descendants::is_alive(pid) {
            return;
        }
        self.unreached += 1;
        if self.unreached <= MOST_NAMED {
            self.trace.warn(&format!("a descendant is not recorded: {cause:#}"));
        }
    }

    fn tell_of_end(&mut self, pid: u32, is_whole: bool) {
        // Workers come and go.
        if is_whole && (pid != self.pid || self.is_over(ON_TIME)) {
            return;
        }
        // Its socket closes a moment before it is gone.
        let pause = |_| {
            std::thread::sleep(ROUND / 5);
            !descendants::is_alive(pid)
        };
        let has_ended = !descendants::is_alive(pid) || (pid == self.pid && (0..50).any(pause));
        let what = match (has_ended, is_whole) {
            (true, _) if pid != self.pid => return self.trace.count_cut(),
            (true, _) => "ended",
            (false, true) => "stopped its profile or ran another program",
            (false, false) => "ran another program, closed our socket or found us too slow",
        };
        let after = duration(self.start.elapsed().as_nanos() as u64);
        self.trace.warn(&format!("process {pid} {what} after {after}; what was recorded is kept"));
    }

    fn finish(mut self) -> Result<()> {
        if let more @ 1.. = self.unreached.saturating_sub(MOST_NAMED) {
            self.trace.warn(&format!("further descendants that are not recorded: {more}"));
        }
        if !self.trace.has_begun() {
            bail!("process {} sent nothing, so no trace is written", self.pid);
        }
        self.tell_of_missed_descendants();
        self.trace.finish(self.args)
    }

    fn tell_of_missed_descendants(&mut self) {
        // If we have been held up, they have run on since the end.
        if self.end.is_some_and(|end| end.elapsed() >= GRACE) {
            return;
        }
        let used_ns = self.descendants.cpu_time().as_nanos() as u64;
        let missed_ns = used_ns.saturating_sub(self.trace.descendants_cpu_ns);
        if missed_ns < NOTABLE_CPU_NS.max(used_ns / 10) {
            return;
        }
        let remedy = if self.args.follow {
            self.trace.add_missed_cpu(missed_ns);
            "for brief ones, start the process with STACKBEAT_OPTIONS=file=... or under `record`"
        } else {
            "add --follow"
        };
        let missed = duration(missed_ns);
        self.trace
            .warn(&format!("descendants used {missed} of CPU time that is not recorded; {remedy}"));
    }
}
