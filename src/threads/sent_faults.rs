//! Keeps a SIGSEGV or SIGBUS that was sent to the host from arriving where the host has blocked it.
//!
//! A fault while its signal is blocked is fatal, so a sample unblocks both. One that is sent meanwhile
//! is held here, and sent again once the host's mask is back.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU32};

use crate::sys;
use crate::sys::signal_set::SignalSet;

const SIGNALS: [c_int; 2] = [libc::SIGSEGV, libc::SIGBUS];
/// The start of a `siginfo_t`, which has all the details of a signal that was sent.
const DETAIL_WORDS: usize = 8;
const INFO_WORDS: usize = size_of::<libc::siginfo_t>() / size_of::<u32>();

/// Only its own thread's handlers use it.
pub(crate) struct SentFaults([SentFault; SIGNALS.len()]);

struct SentFault {
    /// Whether the signal is unblocked for a sample, against the host's wish.
    is_unblocked: AtomicBool,
    /// The first word is the signal's number, or 0 if none is held.
    details: [AtomicU32; DETAIL_WORDS],
}

/// Whether the signal came from elsewhere, and not from the interrupted instruction.
pub(crate) fn is_sent(info: &libc::siginfo_t) -> bool {
    info.si_code <= 0 || (info.si_signo, info.si_code) == (libc::SIGBUS, libc::BUS_MCEERR_AO)
}

impl SentFaults {
    /// Unblocks the `blocked` ones, unless one is pending. That would arrive at once, and the handler
    /// need not be ours.
    #[cold]
    pub fn unblock(&self, blocked: SignalSet) -> bool {
        if SignalSet::pending().0 & blocked.0 != 0 {
            return false;
        }
        self.each_of(blocked).for_each(|fault| fault.is_unblocked.store(true, SeqCst));
        blocked.apply(libc::SIG_UNBLOCK);
        true
    }

    /// Undoes [`unblock`](Self::unblock).
    #[cold]
    pub fn block(&self, blocked: SignalSet) {
        blocked.apply(libc::SIG_BLOCK);
        for fault in self.each_of(blocked) {
            fault.is_unblocked.store(false, SeqCst);
            fault.send_again();
        }
    }

    /// Returns false if the host has not blocked the signal. Two of a kind merge, as in the kernel.
    pub fn hold(&self, info: &libc::siginfo_t) -> bool {
        let mut faults = self.each_of(SignalSet::of(info.si_signo));
        let Some(fault) = faults.find(|it| it.is_unblocked.load(SeqCst)) else { return false };
        // SAFETY: the kernel has written the whole structure, which is larger and as well aligned.
        let words = unsafe { core::ptr::from_ref(info).cast::<[u32; DETAIL_WORDS]>().read() };
        if fault.details[0].load(SeqCst) == 0 {
            fault.details.iter().zip(words).for_each(|(held, word)| held.store(word, SeqCst));
        }
        true
    }

    pub(super) fn forget(&self) {
        for fault in &self.0 {
            fault.is_unblocked.store(false, SeqCst);
            fault.details[0].store(0, SeqCst);
        }
    }

    fn each_of(&self, set: SignalSet) -> impl Iterator<Item = &SentFault> {
        self.0.iter().zip(SIGNALS).filter(move |&(_, signal)| set.has(signal)).map(|it| it.0)
    }
}

impl SentFault {
    fn send_again(&self) {
        if self.details[0].load(SeqCst) == 0 {
            return;
        }
        let mut words = [0; INFO_WORDS];
        words.iter_mut().zip(&self.details).for_each(|(word, held)| *word = held.swap(0, SeqCst));
        // SAFETY: the structure is all numbers.
        let info = unsafe { core::mem::transmute::<[u32; INFO_WORDS], libc::siginfo_t>(words) };
        match info.si_code {
            libc::SI_TKILL | libc::BUS_MCEERR_AO => sys::raise_again(info.si_signo, &info),
            _ => sys::raise_again_in_process(info.si_signo, &info),
        }
    }
}
