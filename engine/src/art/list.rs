//! Our copy of one of ART's lists, with what has been read of each file.

use std::ops::Range;

use stackbeat_sampler::unwind::Memory;
use stackbeat_sampler::{Nanos, now_ns};

use super::descriptor::{DebugDescriptor, ListEntry, ListState};
use super::dex::Dex;
use crate::tracee::debug_info::DebugInfo;
use crate::tracee::{ReadError, Shortage, Tracee};

/// The zygote adds to the list without touching this process's seqlock.
const REREAD_AFTER_NS: Nanos = Nanos::from_millis(500);
const MAX_RETIRED: usize = 16;

pub enum FileContents {
    Damaged,
    UnreadCode,
    Code(Box<DebugInfo>),
    Dex(Dex),
}

impl FileContents {
    pub fn code(&mut self) -> Option<&mut DebugInfo> {
        if let Self::Code(info) = self { Some(info) } else { None }
    }
}

pub struct ListedFile {
    pub entry: ListEntry,
    /// The code or bytecode that it may describe.
    pub covers: Range<u64>,
    pub file: FileContents,
}

#[derive(Default)]
pub struct DebugList {
    pub descriptor: DebugDescriptor,
    /// Empty while the list cannot be read.
    pub files: Vec<ListedFile>,
    /// The last few that had been read when they left the list, the oldest first.
    retired: Vec<ListedFile>,
    /// Holds all that any file has ever covered.
    pub span: Range<u64>,
    /// The list could not be read, or what some entry covers.
    pub is_damaged: bool,
    /// How often entries have come or gone.
    pub changes: u64,
    /// The state in which the list is just `files`.
    state: Option<ListState>,
    checked_ns: Nanos,
    read_ns: Nanos,
}

/// A new entry's `covers` and `file`.
pub type Inspection = Result<(Range<u64>, FileContents), ReadError>;

fn uncached(tracee: &mut Tracee) -> impl FnMut(u64, &mut [u8]) -> Result<(), ReadError> {
    |address, bytes| {
        tracee.forget_copies();
        Ok(tracee.fill(address, bytes)?)
    }
}

impl DebugList {
    pub fn has_known_version(&self, tracee: &mut Tracee) -> bool {
        self.descriptor.state(&mut uncached(tracee)).is_some()
    }

    /// Makes sure that each file was still listed after that time, so that none is taken for what
    /// has replaced it. One look serves all samples that are waiting.
    #[inline(never)]
    pub fn update(
        &mut self,
        tracee: &mut Tracee,
        since_ns: Nanos,
        has_missed: bool,
        inspect: fn(&mut Tracee, &ListEntry) -> Inspection,
    ) {
        let is_due = has_missed && since_ns > self.read_ns + REREAD_AFTER_NS;
        if self.checked_ns > since_ns && !is_due {
            return;
        }
        self.checked_ns = now_ns();
        let state = self.descriptor.state(&mut uncached(tracee));
        if !is_due && state.is_some() && state == self.state {
            return;
        }
        self.read_ns = self.checked_ns;
        let listed = self.descriptor.entries(&mut uncached(tracee));
        self.is_damaged = listed.is_none();
        let (entries, state) = listed.unwrap_or_default();
        self.state = state;
        // Both are in nearly the same order, so each search ends at once.
        let mut old = std::mem::take(&mut self.files);
        old.reverse();
        for entry in entries.iter().filter(|entry| entry.file != 0) {
            let listed = match old.iter().rposition(|listed| listed.entry == *entry) {
                Some(place) => old.remove(place),
                None => {
                    self.changes += 1;
                    let inspected = inspect(tracee, entry);
                    let (covers, file) =
                        tracee.shortage.note(inspected).unwrap_or((0..0, FileContents::Damaged));
                    ListedFile { entry: *entry, covers, file }
                }
            };
            let Range { start, end } = listed.covers;
            match (start < end, self.span.is_empty()) {
                // ART lists an empty file once it has collected all methods of a packed one.
                (false, _) => self.is_damaged |= matches!(listed.file, FileContents::Damaged),
                (true, true) => self.span = start..end,
                (true, false) => self.span = self.span.start.min(start)..self.span.end.max(end),
            }
            self.files.push(listed);
        }
        self.changes += old.len() as u64;
        self.retired
            .extend(old.into_iter().filter(|listed| matches!(listed.file, FileContents::Code(_))));
        self.retired.drain(..self.retired.len().saturating_sub(MAX_RETIRED));
    }

    /// The name that the code at the address had, by an entry from before that time.
    pub fn retired_symbol(
        &mut self,
        shortage: &mut Shortage,
        address: u64,
        time_ns: Nanos,
    ) -> Option<Vec<u8>> {
        let is_candidate =
            |it: &&mut ListedFile| it.entry.time_ns <= time_ns && it.covers.contains(&address);
        let mut candidates = self.retired.iter_mut().rev().filter(is_candidate);
        candidates.find_map(|listed| shortage.note(listed.file.code()?.symbol(address))?)
    }

    /// Whether what has been read of the entry's file holds. If not, the next update looks again.
    #[inline(never)]
    pub fn still_holds(&mut self, tracee: &mut Tracee, entry: &ListEntry) -> bool {
        let holds = self.descriptor.still_lists(&mut uncached(tracee), entry, self.state);
        if !holds {
            (self.checked_ns, self.state) = (Nanos::ZERO, None);
        }
        holds
    }

    #[inline(never)]
    pub fn held_bytes(&self) -> usize {
        let held = |listed: &ListedFile| match &listed.file {
            FileContents::Code(info) => info.held_bytes(),
            FileContents::Dex(dex) => dex.held_bytes(),
            _ => 0,
        };
        self.files.iter().chain(&self.retired).map(held).sum()
    }

    /// Drops all that can be read again.
    #[inline(never)]
    pub fn release(&mut self) {
        (self.files, self.retired, self.checked_ns, self.state) = Default::default();
    }
}
