//! Divides a profile by process, thread or label.

use std::cmp::Reverse;
use std::rc::Rc;

use indexmap::IndexMap;

use super::Profile;
use super::timed::TimedEdge;
use super::tree::NodeId;
use crate::interner::Interner;

/// The samples of one thread that share a stack and their details.
#[derive(Clone, Copy)]
pub struct StackTotal {
    /// The thread, the details and the stack. An `Option` for the first two would make this a third larger.
    key: [u32; 3],
    pub weight_ns: u64,
    pub samples: u32,
}

const NO_THREAD: u32 = u32::MAX;

impl StackTotal {
    /// The thread and the details; `None` for unsampled time.
    pub fn owner(&self) -> Option<(u32, u32)> {
        let [thread, details, _] = self.key;
        (thread != NO_THREAD).then_some((thread, details))
    }

    pub fn stack(&self) -> NodeId {
        self.key[2]
    }
}

/// What to keep apart. The default is nothing.
#[derive(Clone, Copy, Default)]
pub struct Grouping<'a> {
    /// Processes of one title stay together.
    pub by_process: bool,
    pub threads: ThreadGrouping,
    /// The keys of labels.
    pub labels: &'a [String],
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum ThreadGrouping {
    #[default]
    Together,
    ByName,
    Apart,
}

impl Grouping<'_> {
    pub fn is_whole(&self) -> bool {
        !self.by_process && self.threads == ThreadGrouping::Together && self.labels.is_empty()
    }
}

/// A share of a profile that is reported on its own.
#[derive(Default)]
pub struct Part {
    pub is_whole: bool,
    /// The title of its processes, if those are kept apart.
    pub process: Option<Rc<str>>,
    /// The title of its thread, if threads are kept apart and it has one.
    pub thread: Option<Rc<str>>,
    /// Its value for each key that the profile was divided by.
    pub labels: Rc<[String]>,
    pub totals: Vec<StackTotal>,
    pub timed: Vec<TimedEdge>,
}

impl Part {
    pub fn weight_ns(&self) -> u64 {
        self.totals.iter().map(|total| total.weight_ns).sum()
    }
}

impl Profile {
    /// All the profile's weight.
    pub fn totals(&self) -> Vec<StackTotal> {
        let mut totals = Interner::default();
        for sample in self.samples.iter() {
            let key = [sample.thread, sample.details, sample.stack];
            let new = StackTotal { key, weight_ns: 0, samples: 0 };
            let position = totals.intern_by(new, |total| &total.key);
            let total = &mut totals.values[position as usize];
            total.weight_ns += sample.weight_ns;
            total.samples = total.samples.saturating_add(1);
        }
        let mut totals = totals.values;
        let unsampled =
            |(stack, weight_ns)| StackTotal { key: [NO_THREAD, 0, stack], weight_ns, samples: 0 };
        totals.extend(self.unsampled.map(unsampled));
        totals
    }

    /// The parts, heaviest first, and last what belongs to no process, thread or label.
    pub fn parts(&self, division: Grouping) -> Vec<Part> {
        if division.is_whole() {
            let timed = self.timed.edges.clone();
            return vec![Part { is_whole: true, totals: self.totals(), timed, ..Part::default() }];
        }
        let (mut titles, mut values) = (Interner::default(), Interner::default());
        let mut commands = Interner::<Rc<str>>::default();
        let command_of = self
            .processes
            .iter()
            .map(|process| division.by_process.then(|| commands.intern(process.title().into())));
        let command_of: Vec<Option<u32>> = command_of.collect();
        let threads = self.threads.iter().enumerate().map(|(index, thread)| {
            let title = match division.threads {
                ThreadGrouping::Together => None,
                ThreadGrouping::ByName => Some((Rc::<str>::from(&*thread.name), 0)),
                ThreadGrouping::Apart => Some((self.thread_title(thread).into(), index)),
            };
            [command_of[thread.process as usize], title.map(|title| titles.intern(title))]
        });
        let title_of: Vec<[Option<u32>; 2]> = threads.collect();
        let labels = self.details.iter().map(|details| {
            let labels = Rc::<[_]>::from_iter(division.labels.iter().map(|key| details.label(key)));
            (!labels.is_empty()).then(|| values.intern(labels))
        });
        let labels_of: Vec<Option<u32>> = labels.collect();

        let mut parts = IndexMap::<([Option<u32>; 2], Option<u32>), Part>::new();
        for total in self.totals() {
            let key = |(thread, details)| (title_of[thread as usize], labels_of[details as usize]);
            parts.entry(total.owner().map(key).unwrap_or_default()).or_default().totals.push(total);
        }
        for &edge in &self.timed.edges {
            parts.entry((title_of[edge.thread as usize], None)).or_default().timed.push(edge);
        }
        let mut parts =
            Vec::from_iter(parts.into_iter().map(|(([command, title], labels), part)| Part {
                process: command.map(|at| commands.values[at as usize].clone()),
                thread: title.map(|at| titles.values[at as usize].0.clone()),
                labels: labels.map_or(Rc::default(), |at| values.values[at as usize].clone()),
                ..part
            }));
        parts.sort_by_cached_key(|part| {
            let is_unowned =
                part.process.is_none() && part.thread.is_none() && part.labels.is_empty();
            (is_unowned, Reverse(part.weight_ns()))
        });
        parts
    }
}
