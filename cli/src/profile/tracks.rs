//! The samples as each thread's sequence in time, for the views that have a timeline.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use itertools::Itertools;
use stackbeat_format::read::Packed;

use super::{MergedMarker, MergedSample, MergedThread, Profile, timeline};
use crate::health::stacks::UNSAMPLED;

pub struct Track<'a> {
    /// `None` for unsampled time, which is one sample at time 0.
    pub thread: Option<&'a MergedThread>,
    pub title: String,
    /// In the order of their times.
    pub samples: Packed<MergedSample>,
    /// In the order of their starts, the longer first.
    pub markers: Vec<&'a MergedMarker>,
}

impl Track<'_> {
    pub fn weight_ns(&self) -> u64 {
        self.samples.iter().map(|sample| sample.weight_ns).sum()
    }

    /// A span over each run of samples that have the same labels, for formats whose samples take none.
    /// `names` are the profile's [`label_names`](Profile::label_names).
    pub fn label_spans(&self, profile: &Profile, names: &[Rc<str>]) -> Vec<MergedMarker> {
        let labels = |details: u32| &profile.details[details as usize].labels;
        let moments = self.samples.iter().map(|sample| (sample, sample.time_ns));
        let runs =
            moments.coalesce(|run, next| match labels(run.0.details) == labels(next.0.details) {
                true => Ok((run.0, next.1)),
                false => Err((run, next)),
            });
        let labelled = runs.filter(|(first, _)| !labels(first.details).is_empty());
        let spans = labelled.map(|(first, end_ns)| MergedMarker {
            thread: first.thread,
            name: names[first.details as usize].clone(),
            start_ns: first.time_ns,
            end_ns,
            is_span: true,
        });
        spans.collect()
    }

    /// For each marker, the first row in which it overlaps no other.
    pub fn marker_rows(&self) -> Vec<u32> {
        let (mut busy, mut free) = (BinaryHeap::new(), BinaryHeap::new());
        let rows = self.markers.iter().map(|marker| {
            while let Some(&Reverse((end_ns, row))) = busy.peek()
                && end_ns <= marker.start_ns
            {
                busy.pop();
                free.push(Reverse(row));
            }
            let row = free.pop().map_or(busy.len() as u32, |Reverse(row)| row);
            busy.push(Reverse((marker.end_ns, row)));
            row
        });
        rows.collect()
    }
}

impl Profile {
    /// The labels of each of the details, as one text.
    pub fn label_names(&self) -> Vec<Rc<str>> {
        self.details.iter().map(|details| details.pairs().join(", ").into()).collect()
    }

    /// A track for each thread with samples or markers, heaviest first, and last one for unsampled time.
    pub fn tracks(&self) -> Vec<Track<'_>> {
        let track_of = |(thread, samples)| Track {
            thread: Some(thread),
            title: self.thread_title(thread),
            samples,
            markers: Vec::new(),
        };
        let samples = timeline::by_thread(&self.samples, self.threads.len());
        let mut tracks: Vec<Track> = self.threads.iter().zip(samples).map(track_of).collect();
        for marker in &self.markers {
            tracks[marker.thread as usize].markers.push(marker);
        }
        tracks.retain(|track| !track.samples.is_empty() || !track.markers.is_empty());
        for track in &mut tracks {
            track.markers.sort_by_key(|marker| (marker.start_ns, Reverse(marker.end_ns)));
        }
        tracks.sort_by_cached_key(|track| Reverse(track.weight_ns()));
        if let Some((stack, weight_ns)) = self.unsampled {
            let sample =
                MergedSample { time_ns: 0, weight_ns, thread: u32::MAX, stack, details: 0 };
            let (title, samples) = (UNSAMPLED.into(), Packed::from_iter([sample]));
            tracks.push(Track { thread: None, title, samples, markers: Vec::new() });
        }
        tracks
    }
}
