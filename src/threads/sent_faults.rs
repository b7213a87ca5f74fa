//! Keeps a SIGSEGV or SIGBUS that was sent to the host from arriving where the host has blocked it.
//!
//! A sample unblocks both. One that is pending, or is sent meanwhile, is held here, and is sent again
//! once the host's mask is back.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};

use crate::sys;
use crate::sys::signal_set::{FAULT_SIGNALS, SignalSet};

/// The start of a `siginfo_t`, which has all the details of a signal that was sent.
const DETAIL_WORDS: usize = 8;
const INFO_WORDS: usize = size_of::<libc::siginfo_t>() / size_of::<u32>();

/// Only its own thread's handlers use it.
pub(crate) struct SentFaults([SentFault; FAULT_SIGNALS.len()]);

struct SentFault {
    /// Whether the signal is unblocked for a sample, against the host's wish.
    is_unblocked: AtomicBool,
    /// One for the process and one for the thread, which the kernel keeps apart too.
    held: [HeldSignal; 2],
}

/// The first word is the signal's number, or 0 if none is held.
struct HeldSignal([AtomicU32; DETAIL_WORDS]);

impl SentFaults {
    #[cold]
    pub fn unblock(&self, blocked: SignalSet) {
        self.each_of(blocked).for_each(|fault| fault.is_unblocked.store(true, SeqCst));
        blocked.apply(libc::SIG_UNBLOCK);
    }

    /// Undoes [`unblock`](Self::unblock).
    #[cold]
    pub fn block(&self, blocked: SignalSet) {
        blocked.apply(libc::SIG_BLOCK);
        for fault in self.each_of(blocked) {
            fault.is_unblocked.store(false, SeqCst);
            fault.held.iter().for_each(HeldSignal::send_again);
        }
    }

    /// Returns false if the host has not blocked the signal.
    pub fn hold(&self, info: &libc::siginfo_t) -> bool {
        let mut faults = self.each_of(SignalSet::of(info.si_signo));
        let fault = faults.find(|fault| fault.is_unblocked.load(SeqCst));
        fault.inspect(|fault| fault.held[usize::from(is_for_thread(info))].keep(info)).is_some()
    }

    /// In a forked child, for a thread that may have been in a sample.
    pub(super) fn forget(&self) {
        for fault in &self.0 {
            fault.is_unblocked.store(false, SeqCst);
            fault.held.iter().for_each(|held| held.0[0].store(0, SeqCst));
        }
    }

    fn each_of(&self, set: SignalSet) -> impl Iterator<Item = &SentFault> {
        self.0.iter().zip(FAULT_SIGNALS).filter(move |it| set.has(it.1)).map(|it| it.0)
    }
}

impl HeldSignal {
    /// A second one merges with the first, as it would in the kernel.
    fn keep(&self, info: &libc::siginfo_t) {
        // SAFETY: the kernel has written the whole structure, which is larger and as well aligned.
        let words = unsafe { core::ptr::from_ref(info).cast::<[u32; DETAIL_WORDS]>().read() };
        if self.0[0].load(SeqCst) == 0 {
            self.0.iter().zip(words).for_each(|(held, word)| held.store(word, SeqCst));
        }
    }

    fn send_again(&self) {
        if self.0[0].load(SeqCst) == 0 {
            return;
        }
        let mut words = [0; INFO_WORDS];
        words.iter_mut().zip(&self.0).for_each(|(word, held)| *word = held.swap(0, SeqCst));
        // SAFETY: the structure is all numbers.
        let info = unsafe { core::mem::transmute::<[u32; INFO_WORDS], libc::siginfo_t>(words) };
        if is_for_thread(&info) {
            sys::raise_again(info.si_signo, &info);
        } else {
            sys::raise_again_in_process(sys::thread_id(), info.si_signo, &info);
        }
    }
}

/// The details of `pthread_sigqueue` and of a timer do not tell, so those count as for the process.
fn is_for_thread(info: &libc::siginfo_t) -> bool {
    matches!(info.si_code, libc::SI_TKILL | libc::BUS_MCEERR_AO)
}
