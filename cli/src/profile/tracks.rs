//! The samples as each thread's sequence in time, for the views that have a timeline.

use std::cmp::Reverse;

use super::{Profile, Sample, Thread, UNSAMPLED};

pub struct Track<'a> {
    /// `None` for unsampled time, which is one sample at time 0.
    pub thread: Option<&'a Thread>,
    pub title: String,
    /// In the order of their times; never empty.
    pub samples: Vec<Sample>,
}

impl Track<'_> {
    pub fn weight_ns(&self) -> u64 {
        self.samples.iter().map(|sample| sample.weight_ns).sum()
    }
}

impl Profile {
    /// A track for each thread, heaviest first, and last one for unsampled time.
    pub fn tracks(&self) -> Vec<Track<'_>> {
        let track_of = |thread| Track {
            thread: Some(thread),
            title: self.thread_title(thread),
            samples: Vec::new(),
        };
        let mut tracks: Vec<Track> = self.threads.iter().map(track_of).collect();
        for &sample in &self.samples {
            tracks[sample.thread as usize].samples.push(sample);
        }
        for track in &mut tracks {
            track.samples.sort_by_key(|sample| sample.time_ns);
        }
        tracks.sort_by_cached_key(|track| Reverse(track.weight_ns()));
        tracks.extend(self.unsampled.map(|(stack, weight_ns)| Track {
            thread: None,
            title: UNSAMPLED.into(),
            samples: vec![Sample { time_ns: 0, weight_ns, thread: u32::MAX, stack }],
        }));
        tracks
    }
}
