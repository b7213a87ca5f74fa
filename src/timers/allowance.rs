//! Makes and deletes timers, leaving room for the timers and queued signals of the user's programs.
//!
//! `ulimit -i` limits those for all of a user's processes together. So a timer is made only while the
//! user's count, which the kernel shows as `SigQ`, is below half of the limit. Where there is much
//! room, one reading is good for a few timers.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use super::source::{TimerKind, timer_value};
use crate::sampler::Sampler;
use crate::sys::clock::{PROCESS_TICK_CLOCK, thread_clock, tick_clock};
use crate::sys::text::decimal;
use crate::sys::timer::Timer;
use crate::sys::{Descriptor, Errno};
use crate::threads::ThreadIndex;

/// A process may take this part of the room without asking again. So it takes more processes than
/// this, all acting on old readings, to use up the other half.
const SHARES: u64 = 1024;
const LARGEST_GRANT: u64 = 64;

/// How many timers the last reading was good for, and how many of those are left.
static GRANT: AtomicU32 = AtomicU32::new(0);
static CREDIT: AtomicU32 = AtomicU32::new(0);

impl Sampler {
    pub(super) fn create_timer(
        &self,
        timer: &Timer,
        kind: TimerKind,
        index: ThreadIndex,
    ) -> Result<(), Errno> {
        let tid = index.thread().tid();
        let (clock, target) = match kind {
            TimerKind::Cpu => (tick_clock(tid), Some(tid)),
            TimerKind::Request => (thread_clock(tid), Some(tid)),
            TimerKind::Wall => (libc::CLOCK_MONOTONIC, Some(tid)),
            TimerKind::Discovery => (PROCESS_TICK_CLOCK, None),
        };
        let held = self.timers.fetch_add(1, Relaxed);
        let created = if take_credit(held).unwrap_or(held < self.timer_allowance) {
            timer.create(clock, self.settings().signal, target, timer_value(kind, index))
        } else {
            Err(Errno(libc::EAGAIN))
        };
        created.inspect_err(|_| _ = self.timers.fetch_sub(1, Relaxed))
    }

    pub fn delete_timer(&self, timer: &Timer) -> bool {
        let existed = timer.delete();
        if existed {
            self.timers.fetch_sub(1, Relaxed);
            give_back_credit();
        }
        existed
    }
}

/// Whether there is room for a timer beside the `held` ones of this process. `None` if the kernel
/// does not say.
fn take_credit(held: u32) -> Option<bool> {
    // A new process has only its parent's credit.
    if held > 0 && CREDIT.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
        return Some(true);
    }
    CREDIT.store(0, Relaxed);
    let (count, limit) = read_count_and_limit()?;
    let room = (limit / 2).saturating_sub(count);
    let grant = (room / SHARES).min(LARGEST_GRANT) as u32;
    GRANT.store(grant, Relaxed);
    CREDIT.store(grant, Relaxed);
    Some(room > 0)
}

/// A timer has been deleted. Threads that come and go then need no reading.
fn give_back_credit() {
    let grant = GRANT.load(Relaxed);
    let _ = CREDIT.fetch_update(Relaxed, Relaxed, |left| (left < grant).then(|| left + 1));
}

#[cold]
#[inline(never)]
fn read_count_and_limit() -> Option<(u64, u64)> {
    /// Pieces overlap by more than the line is long, so one of them holds it whole.
    const STEP: u64 = 1400;
    let file = Descriptor::open(libc::AT_FDCWD, c"/proc/self/status", libc::O_RDONLY).ok()?;
    let (mut piece, mut offset) = ([0; STEP as usize + 64], 0_u64);
    loop {
        let length = file.read_at(offset, &mut piece).ok().filter(|&length| length > 0)?;
        if let Some(figures) = find_count_and_limit(piece.get(..length)?) {
            return Some(figures);
        }
        offset = offset.wrapping_add(STEP);
    }
}

fn find_count_and_limit(piece: &[u8]) -> Option<(u64, u64)> {
    // The first and the last line may be cut.
    let mut lines = piece.split(|&byte| byte == b'\n');
    lines.next().and(lines.next_back())?;
    let figures = lines.find_map(|line| match line {
        [b'S', b'i', b'g', b'Q', b':', b'\t', figures @ ..] => Some(figures),
        _ => None,
    })?;
    let mut numbers = figures.split(|&byte| byte == b'/').map(decimal);
    numbers.next().zip(numbers.next())
}
