//! What an embedded logger logs besides its slots: markers, and the kernel's figure for CPU time.

use std::sync::atomic::Ordering::Relaxed;

use stackbeat_engine::{Budget, EntryWriter, MultiBufferLogger, Sink, Subject, TraceState};
use stackbeat_format::write::Entry;
use stackbeat_sampler::{Channel, Nanos, ProcessId, Settings, labels, now_ns, sys};

use crate::generated_code::OwnCodeNames;
use crate::{marker_queue, program_name};

/// With no samples, less CPU time than this is not worth a record, so an idle trace does not grow.
const NOTABLE_CPU_NS: Nanos = Nanos::from_millis(20);

pub type Logger = stackbeat_engine::Logger<OwnProcess>;

pub struct OwnProcess {
    id: ProcessId,
    /// The kernel's figure for CPU time, as far as it has been written.
    logged_cpu_ns: Nanos,
}

pub fn process_cpu_ns() -> Nanos {
    sys::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or_default()
}

/// A logger with no buffer yet.
pub fn new_logger(channel: &Channel, budget: Option<Budget>) -> Logger {
    let (id, logged_cpu_ns) = (channel.process(), process_cpu_ns());
    let buffers = MultiBufferLogger::default();
    let mut logger = Logger::new(OwnProcess { id, logged_cpu_ns }, buffers, Box::new(OwnCodeNames));
    logger.budget = budget;
    let pids = (sys::process_id(), std::os::unix::process::parent_id());
    let has_arguments = channel.settings().has(Settings::ARGUMENTS);
    let command = if has_arguments { program_name::command_line() } else { program_name::name() };
    logger.writer(channel).add_process(id, pids, now_ns(), command);
    logger
}

impl Subject for OwnProcess {
    type Output = MultiBufferLogger;

    fn drain(&mut self, out: &mut EntryWriter) -> bool {
        labels::DRAINS.fetch_add(1, Relaxed);
        let process = out.state.process(self.id);
        process.is_some_and(|process| {
            marker_queue::drain(out.channel, (process, &out.state.thread_names), out.sink)
        })
    }

    fn end_pass(&mut self, state: &TraceState, buffers: &mut MultiBufferLogger, is_notable: bool) {
        let cpu_ns = process_cpu_ns() - self.logged_cpu_ns;
        if is_notable || cpu_ns >= NOTABLE_CPU_NS {
            let process = state.process(self.id);
            buffers.write(&Entry::CpuTime { time_ns: now_ns().0, process, cpu_ns: cpu_ns.0 });
            self.logged_cpu_ns += cpu_ns;
        }
        buffers.flush();
    }
}
