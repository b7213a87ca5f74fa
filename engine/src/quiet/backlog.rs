//! A thread's active time, until its CPU signals bring stacks for it.
//!
//! A signal stands for its own CPU time. The time spent waiting for a CPU goes with that: each batch
//! of signals shares what has come up since the batch before.

use stackbeat_format::ThreadState;
use stackbeat_sampler::Nanos;

use super::ledger::TICK_NS;
use crate::entries::DrainedSample;

#[derive(Default)]
pub struct Backlog {
    /// CPU time that no signal has stood for. It is negative while the signals are ahead.
    cpu_ns: i64,
    runnable_ns: Nanos,
    /// CPU time that was logged with no stack, and that a very late signal may stand for again.
    given_up_ns: Nanos,
}

/// Time that is to be logged with no stack.
pub type Stackless = [(ThreadState, Nanos); 2];

fn stackless(cpu_ns: Nanos, runnable_ns: Nanos) -> Stackless {
    [(ThreadState::Running, cpu_ns), (ThreadState::Runnable, runnable_ns)]
}

fn weight_of(signals: &[DrainedSample]) -> Nanos {
    signals.iter().map(|signal| signal.header().weight_ns).sum()
}

fn share(Nanos(whole): Nanos, Nanos(part): Nanos, Nanos(of): Nanos) -> Nanos {
    Nanos((u128::from(whole) * u128::from(part) / u128::from(of.max(1))) as u64)
}

impl Backlog {
    pub fn add(&mut self, cpu_ns: Nanos, runnable_ns: Nanos) {
        self.cpu_ns = self.cpu_ns.saturating_add_unsigned(cpu_ns.0);
        self.runnable_ns += runnable_ns;
    }

    /// How much CPU time these signals show beyond what has been added.
    pub fn news_in(&self, signals: &[DrainedSample]) -> Nanos {
        weight_of(signals) - Nanos(self.cpu_ns.max(0) as u64)
    }

    /// Logs the signals' stacks, and returns the time whose signals were lost.
    pub fn place(
        &mut self,
        signals: Vec<DrainedSample>,
        interval_ns: Nanos,
        mut log: impl FnMut(&DrainedSample),
    ) -> Stackless {
        let mut left_ns = weight_of(&signals);
        if left_ns == Nanos::ZERO {
            return stackless(Nanos::ZERO, Nanos::ZERO);
        }
        self.cpu_ns = self.cpu_ns.saturating_sub_unsigned(left_ns.0);
        let mut repeated_ns =
            std::mem::take(&mut self.given_up_ns).min(Nanos(self.cpu_ns.min(0).unsigned_abs()));
        // Weights can lag by their interval, the wait for a tick, and two ticks of drift.
        let lost_ns = Nanos(self.cpu_ns.max(0) as u64) - (2 * interval_ns + 3 * TICK_NS);
        self.cpu_ns += repeated_ns.0 as i64 - lost_ns.0 as i64;
        self.given_up_ns = lost_ns;
        let lost_runnable_ns = share(self.runnable_ns, lost_ns, lost_ns + left_ns);
        self.runnable_ns -= lost_runnable_ns;

        let mut due_ns = Nanos::ZERO;
        for mut signal in signals {
            let weight_ns = signal.header().weight_ns.min(left_ns);
            due_ns += share(self.runnable_ns - due_ns, weight_ns, left_ns);
            left_ns -= weight_ns;
            // On an idle machine, a second sample for each signal would be nearly weightless.
            if due_ns >= interval_ns / 2 {
                self.runnable_ns -= due_ns;
                signal.recast(ThreadState::Runnable, std::mem::take(&mut due_ns));
                log(&signal);
            }
            let running_ns = weight_ns - repeated_ns;
            repeated_ns -= weight_ns - running_ns;
            if running_ns > Nanos::ZERO {
                signal.recast(ThreadState::Running, running_ns);
                log(&signal);
            }
        }
        stackless(lost_ns, lost_runnable_ns)
    }

    /// Everything, if no signal has come for that much time.
    pub fn take_beyond(&mut self, patience_ns: Nanos) -> Stackless {
        let cpu_ns = Nanos(self.cpu_ns.max(0) as u64);
        if cpu_ns + self.runnable_ns <= patience_ns {
            return stackless(Nanos::ZERO, Nanos::ZERO);
        }
        self.cpu_ns -= cpu_ns.0 as i64;
        self.given_up_ns += cpu_ns;
        stackless(cpu_ns, std::mem::take(&mut self.runnable_ns))
    }

    /// The CPU time, which can be negative, and the runnable time.
    pub fn remainder_ns(&self) -> (i64, Nanos) {
        (self.cpu_ns, self.runnable_ns)
    }
}
