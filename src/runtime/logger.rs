//! Drains the slots of an embedded profiler into its buffers.

use std::os::unix::ffi::OsStringExt;

use stackbeat_format::Process;
use stackbeat_format::write::Entry;

use super::buffers::{Buffer, MultiBufferLogger};
use super::collector::{Collector, Sink};
use super::{BufferId, Error};
use crate::clock::now_ns;
use crate::sampler::Sampler;
use crate::sys;

/// With no samples, less CPU time than this is not worth a record, so an idle trace does not grow.
const NOTABLE_CPU_NS: u64 = 20_000_000;

pub struct Logger {
    pub collector: Collector,
    pub buffers: MultiBufferLogger,
    /// The kernel's figure for CPU time, as far as it has been written.
    logged_cpu_ns: u64,
}

fn process_cpu_ns() -> u64 {
    sys::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
}

impl Logger {
    pub fn new(sampler: &Sampler) -> Self {
        let mut process = Process::default();
        (process.id, process.start_ns) = (sampler.process().into(), now_ns());
        (process.pid, process.parent_pid) =
            (sys::process_id(), std::os::unix::process::parent_id());
        process.command =
            std::env::args_os().map(OsStringExt::into_vec).collect::<Vec<_>>().join(&b' ');
        let mut collector = Collector::default();
        collector.add_process(process);
        Self { collector, buffers: MultiBufferLogger::default(), logged_cpu_ns: process_cpu_ns() }
    }

    /// Returns whether any slot was full. With `exact`, the kernel's figure is brought up to date.
    pub fn drain(&mut self, sampler: &Sampler, exact: bool) -> bool {
        let found = self.collector.drain(&sampler.channel, &mut self.buffers);
        let cpu_ns = process_cpu_ns().saturating_sub(self.logged_cpu_ns);
        if found || exact || cpu_ns >= NOTABLE_CPU_NS {
            let process = self.collector.process(sampler.process());
            self.buffers.write(&Entry::CpuTime { time_ns: now_ns(), process, cpu_ns });
            self.logged_cpu_ns += cpu_ns;
        }
        self.buffers.flush();
        found
    }

    /// The buffer gets what is drained from now on.
    pub fn attach(&mut self, sampler: &Sampler, mut buffer: Buffer) -> BufferId {
        self.collector.introduce(&sampler.channel, &mut buffer);
        self.buffers.attach(buffer)
    }

    pub fn detach(&mut self, sampler: &Sampler, id: BufferId) -> Result<(), Error> {
        self.drain(sampler, true);
        self.buffers.detach(id)?.close(now_ns())
    }

    pub fn note(&mut self, sampler: &Sampler, message: &str) {
        self.collector.note(&sampler.channel, &mut self.buffers, message.into());
    }
}
