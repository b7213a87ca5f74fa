//! The thread that follows units of work, and decides which hangs go into which capture. It sleeps
//! while no work is under way.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use stackbeat_engine::{Callbacks, Error, PerProcess, Ring, cannot, headroom};
use stackbeat_format::Marker;
use stackbeat_sampler::{AtomicNanos, Nanos, now_ns, sys};

use super::bystanders::Bystanders;
use super::capture::{self, UnitRecord};
use super::observer::Observer;
use super::options::{Hang, HangCapture};
use super::saver::Saver;
use super::tracked_unit::{HUNG_INTERVAL_NS, Stage, TrackedUnit};
use crate::own_thread::OwnThread;
use crate::session::Session;
use crate::this_thread;
use crate::work::{self, Survey, Unit, WATCHDOG};

/// A hang that could not be captured at once must last this much longer to be captured later.
const LASTING_NS: Nanos = Nanos::from_secs(1);
/// Looks that are due this soon share a wake-up.
const BATCH_NS: Nanos = Nanos::from_micros(500);
/// Further hangs are only counted, as while a disk does not answer.
const MAX_HANGS_IN_CAPTURE: usize = 1024;

/// Dropping it ends the watchdog.
pub struct WatchdogGuard {
    detached_ns: Arc<AtomicNanos>,
    thread: Option<OwnThread>,
    callbacks: Callbacks,
}

impl Drop for WatchdogGuard {
    fn drop(&mut self) {
        WATCHDOG.store(0, SeqCst);
        self.detached_ns.store(now_ns(), SeqCst);
        work::raise_alarm();
        // Not here, as the watchdog may be waiting for the logger's lock.
        let thread = self.thread.take();
        self.callbacks.add(|| _ = thread.map(OwnThread::join));
    }
}

/// Call with the logger locked.
pub fn start(
    session: &Arc<Session>,
    options: &HangCapture,
    ring: Ring,
) -> Result<WatchdogGuard, Error> {
    if work::watchdog_tid().is_some() {
        return Err(Error::HangCaptureAttached);
    }
    let saver = Saver::open(Arc::clone(session), options)?;
    this_thread::watch_forks();
    let detached_ns = Arc::new(AtomicNanos::zero());
    detached_ns.store(Nanos::MAX, SeqCst);
    let watchdog = Watchdog {
        observer: Observer::new(Arc::clone(session)),
        saver,
        ring,
        max_wait_ns: options.max_wait.into(),
        min_gap_ns: options.min_gap.into(),
        detached_ns: Arc::clone(&detached_ns),
        started_ns: now_ns(),
        units: Vec::new(),
        closes_ns: None,
        bystanders: Bystanders::default(),
        allowed_from_ns: Nanos::ZERO,
    };
    let thread = OwnThread::spawn(move || watchdog.run()).map_err(cannot("start a watchdog"))?;
    WATCHDOG.store(thread.tid.0, SeqCst);
    Ok(WatchdogGuard { detached_ns, thread: Some(thread), callbacks: session.callbacks.clone() })
}

struct Watchdog {
    observer: Observer,
    saver: Saver,
    ring: Ring,
    max_wait_ns: Nanos,
    min_gap_ns: Nanos,
    /// `Nanos::MAX` until then. The thread may get its last turn much later.
    detached_ns: Arc<AtomicNanos>,
    started_ns: Nanos,
    /// Those that are under way, and those of the open capture.
    units: Vec<TrackedUnit>,
    /// While a capture is open: when it is saved even if its hangs go on.
    closes_ns: Option<Nanos>,
    bystanders: Bystanders,
    /// The end of the gap after the last capture.
    allowed_from_ns: Nanos,
}

/// A unit that will be due in the gap is not worth the cost.
fn is_sampled(unit: &TrackedUnit, allowed_from_ns: Nanos) -> bool {
    !unit.record.has_ended
        && match unit.stage {
            Stage::OnTime => unit.record.due_ns() >= allowed_from_ns,
            stage => stage == Stage::InCapture,
        }
}

impl Watchdog {
    fn run(mut self) {
        // One that was detached may not have ended yet, and there is one alarm.
        static ONE_WATCHDOG: PerProcess<()> = PerProcess::new();
        let _only_one = ONE_WATCHDOG.lock();
        let (mut had_paused, mut stop) = (false, None::<Range<Nanos>>);
        loop {
            let is_last = self.is_stopping();
            if !is_last && !headroom::has(0) {
                // Hangs that end meanwhile wait in their list, or are counted there.
                sys::sleep(HUNG_INTERVAL_NS);
                continue;
            }
            let survey = Survey::take(&self.detached_ns);
            self.update_units(&survey);
            if let Some(stop) = stop.take() {
                self.units.iter_mut().for_each(|unit| unit.record.excuse(&stop));
            }
            self.judge_units(survey.time_ns);
            if is_last {
                self.close_capture();
                self.observer.keep_asking(|_| false);
                return self.saver.wait();
            }
            self.look_around();
            if self.is_capture_complete() && !self.saver.is_busy() {
                self.close_capture();
            }
            self.drop_ended_units();
            // The thread that raised the alarm was still running. It may be about to wait.
            let has_new_unit = had_paused && !survey.under_way.is_empty();
            let glance_ns = if has_new_unit { now_ns() + HUNG_INTERVAL_NS } else { Nanos::MAX };
            // A stop that came before the survey has raised its alarm in vain.
            (had_paused, stop) = match self.is_stopping() {
                true => (false, None),
                false => survey.sleep(self.next_turn_ns().min(glance_ns)),
            };
        }
    }

    fn is_stopping(&self) -> bool {
        self.detached_ns.load(SeqCst) != Nanos::MAX
    }

    fn update_units(&mut self, survey: &Survey) {
        fn entry(units: &mut Vec<TrackedUnit>, unit: Unit) -> &mut UnitRecord {
            let position = units.iter().position(|known| known.record.unit == unit);
            let position = position.unwrap_or_else(|| {
                units.push(TrackedUnit::new(unit));
                units.len() - 1
            });
            &mut units[position].record
        }
        self.units.iter_mut().for_each(|unit| unit.record.has_ended = true);
        for &unit in &survey.under_way {
            let record = entry(&mut self.units, unit);
            (record.has_ended, record.seen_ns) = (false, survey.time_ns.max(unit.began_ns));
        }
        for end in survey.late_ends.kept.iter().filter(|end| end.ended_ns >= self.started_ns) {
            let record = entry(&mut self.units, end.unit);
            (record.has_ended, record.seen_ns) = (true, end.ended_ns);
            let header = || self.observer.header(end.unit.tid, end.thread, end.thread_name);
            record.identity.get_or_insert_with(header).thread_name = end.thread_name;
        }
        self.saver.count_skipped(survey.late_ends.dropped);
    }

    /// Puts each new hang into the capture, or else counts and marks it.
    fn judge_units(&mut self, time_ns: Nanos) {
        let (captured_before, mut captured) = (self.hangs().count(), self.hangs().count());
        for TrackedUnit { record, stage, .. } in &mut self.units {
            let is_due = match *stage {
                Stage::OnTime => record.seen_ns >= record.due_ns(),
                Stage::Skipped { until_ns } => record.seen_ns >= until_ns,
                Stage::InCapture | Stage::Saved => false,
            };
            if !is_due {
                continue;
            }
            record.identify(&self.observer);
            if time_ns >= self.allowed_from_ns && captured < MAX_HANGS_IN_CAPTURE {
                (*stage, captured) = (Stage::InCapture, captured + 1);
                continue;
            }
            let until_ns = self.allowed_from_ns.max(time_ns + LASTING_NS);
            if std::mem::replace(stage, Stage::Skipped { until_ns }) == Stage::OnTime {
                self.saver.count_skipped(1);
                let marker = Marker::instant(b"hang, not captured", now_ns().0);
                let session = &self.observer.session;
                if let Ok(mut logger) = session.logger() {
                    record.mark(&mut logger.writer(session.channel()), &marker);
                }
                session.channel().wake_logger();
            }
        }
        if captured > captured_before {
            self.closes_ns.get_or_insert(time_ns + self.max_wait_ns);
            let hung = self.hangs().map(|hang| hang.unit.tid);
            let left_out = Vec::from_iter(hung.chain(self.saver.tid()));
            self.bystanders.begin(&self.observer, |tid| left_out.contains(&tid));
        }
    }

    fn hangs(&self) -> impl Iterator<Item = &UnitRecord> {
        self.units.iter().filter(|unit| unit.stage == Stage::InCapture).map(|unit| &unit.record)
    }

    fn look_around(&mut self) {
        for unit in self.units.iter_mut().filter(|unit| !unit.record.has_ended) {
            if is_sampled(unit, self.allowed_from_ns) && now_ns() + BATCH_NS >= unit.next_look_ns {
                unit.look(&mut self.observer);
            } else if unit.record.looks.is_empty() && unit.stage != Stage::Saved {
                unit.glance();
            }
        }
        if !self.bystanders.is_done() {
            self.bystanders.advance(&mut self.observer);
            self.hand_out_stacks(true);
        }
    }

    fn hand_out_stacks(&mut self, drains: bool) {
        for stack in self.observer.take_stacks(drains) {
            self.bystanders.offer(&stack);
            let (tid, time_ns) = (stack.header().tid, stack.header().time_ns);
            let owner = self.units.iter_mut().map(|unit| &mut unit.record).find(|record| {
                let is_within = time_ns >= record.unit.began_ns
                    && (!record.has_ended || time_ns < record.seen_ns);
                record.unit.tid == tid && is_within && !record.looks.is_empty()
            });
            if let Some(record) = owner {
                record.stacks.push(stack);
            }
        }
    }

    fn is_capture_complete(&self) -> bool {
        let is_over = |closes_ns| now_ns() >= closes_ns || self.hangs().all(|hang| hang.has_ended);
        self.closes_ns.is_some_and(is_over) && self.bystanders.is_done()
    }

    fn close_capture(&mut self) {
        if self.closes_ns.take().is_none() {
            return;
        }
        self.hand_out_stacks(true);
        let mut hangs = Vec::new();
        for unit in self.units.iter_mut().filter(|unit| unit.stage == Stage::InCapture) {
            let UnitRecord { unit: work, has_ended, .. } = unit.record;
            let rest = UnitRecord { has_ended, ..UnitRecord::new(work) };
            hangs.push(std::mem::replace(&mut unit.record, rest));
            unit.stage = Stage::Saved;
        }
        hangs.sort_by_key(UnitRecord::due_ns);
        let Some(first @ &UnitRecord { unit, has_ended, .. }) = hangs.first() else { return };
        let duration = first.length_ns().into();
        self.allowed_from_ns = now_ns() + self.min_gap_ns;
        let bystanders = std::mem::take(&mut self.bystanders).stacks;
        let (session, is_attached) = (&self.observer.session, || !self.is_stopping());
        let bytes = capture::to_bytes(session, &self.ring, is_attached, &mut hangs, bystanders);
        let path = PathBuf::new();
        self.saver.save(bytes, Hang { path, tid: unit.tid.0, duration, has_ended, skipped: 0 });
    }

    fn drop_ended_units(&mut self) {
        let is_over =
            |unit: &mut TrackedUnit| unit.record.has_ended && unit.stage != Stage::InCapture;
        let sampled =
            self.units.extract_if(.., is_over).filter(|unit| !unit.record.looks.is_empty());
        if sampled.count() > 0 {
            // Their stacks find no owner now, and are freed.
            self.hand_out_stacks(false);
        }
        let Self { observer, units, bystanders, allowed_from_ns, .. } = self;
        observer.keep_asking(|tid| {
            let is_its = |unit: &TrackedUnit| {
                unit.record.unit.tid == tid && is_sampled(unit, *allowed_from_ns)
            };
            bystanders.awaits(tid) || units.iter().any(is_its)
        });
    }

    fn next_turn_ns(&self) -> Nanos {
        let units =
            self.units.iter().filter(|unit| !unit.record.has_ended).map(|unit| match unit.stage {
                _ if is_sampled(unit, self.allowed_from_ns) => unit.next_look_ns,
                Stage::OnTime => unit.record.due_ns(),
                Stage::Skipped { until_ns } => until_ns,
                Stage::InCapture | Stage::Saved => Nanos::MAX,
            });
        let bystanders_ns = (!self.bystanders.is_done()).then(|| now_ns() + HUNG_INTERVAL_NS / 2);
        let closes_ns =
            self.closes_ns.filter(|_| self.bystanders.is_done() && !self.saver.is_busy());
        units.chain(bystanders_ns).chain(closes_ns).min().unwrap_or(Nanos::MAX)
    }
}
