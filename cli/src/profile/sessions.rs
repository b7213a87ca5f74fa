//! Tells which files are parts of one recording, as rotated files are. Those share their threads
//! and their timeline.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use stackbeat_format::Session;
use stackbeat_format::read::{Bookmark, Packed, PackedTrace};

use super::{MergedSample, spans};

#[derive(Default)]
pub struct Sessions(Vec<Recording>);

struct Recording {
    session: Session,
    /// When its first sample or marker begins.
    origin_ns: Option<u64>,
    /// For each of its files, the first and last time of its samples, where they start and their number.
    files: Vec<([u64; 2], Bookmark<MergedSample>, usize)>,
}

impl Sessions {
    /// Returns the number of the trace's session.
    pub fn add(&mut self, trace: &PackedTrace) -> usize {
        let session = &trace.session;
        let is_same = |known: &Recording| session.start_unix_ns != 0 && known.session == *session;
        let number = self.0.iter().position(is_same).unwrap_or_else(|| {
            self.0.push(Recording { session: session.clone(), origin_ns: None, files: Vec::new() });
            self.0.len() - 1
        });
        let times = spans::first_start_ns(trace).into_iter();
        let times = times.chain(trace.markers.iter().map(|(_, marker)| marker.start_ns));
        self.0[number].origin_ns = times.chain(self.0[number].origin_ns).min();
        number
    }

    /// Takes note of a file's samples, which are those from `start` on, and tells whether an
    /// earlier file had any of them. Two dumps of one ring can.
    pub fn repeats(
        &mut self,
        session: usize,
        samples: &Packed<MergedSample>,
        start: Bookmark<MergedSample>,
    ) -> bool {
        let mut new = samples.iter_from(start);
        let times = new.clone().map(|sample| sample.time_ns);
        let Some((first, last)) = times.minmax().into_option() else { return false };
        let files = &mut self.0[session].files;
        let overlapping = files.iter().filter(|([from, to], ..)| *from <= last && *to >= first);
        let earlier =
            overlapping.flat_map(|&(_, start, count)| samples.iter_from(start).take(count));
        let earlier = earlier.filter(|sample| (first..=last).contains(&sample.time_ns));
        let seen = FxHashSet::from_iter(earlier.map(|sample| (sample.time_ns, sample.thread)));
        files.push(([first, last], start, new.len()));
        !seen.is_empty() && new.any(|sample| seen.contains(&(sample.time_ns, sample.thread)))
    }

    pub fn origin_ns(&self, session: usize) -> u64 {
        self.0[session].origin_ns.unwrap_or(0)
    }

    /// 0 if the trace does not say.
    pub fn first_origin_unix_ns(&self) -> u64 {
        let first = self.0.first().filter(|it| it.session.start_unix_ns != 0);
        first.map_or(0, |Recording { session, .. }| {
            session.start_unix_ns.saturating_add(self.origin_ns(0).saturating_sub(session.start_ns))
        })
    }
}
