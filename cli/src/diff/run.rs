//! One trace, summed up by function.

use std::borrow::Cow;

use crate::profile::Profile;
use crate::profile::call_tree::{CallTree, Weight};
use crate::profile::tree::{NodeId, ROOT, Tree};

/// What one trace says of a function's own or total time, or of all its time.
#[derive(Clone, Copy, Default)]
pub struct Sampled {
    pub ns: u64,
    /// The sum of the squares of its samples' weights.
    pub squares: f64,
    /// How often one sample of a thread was in it and the next was not, or the reverse.
    pub switches: u64,
}

pub struct Run {
    /// By function, its own time and its total time.
    pub functions: Vec<[Sampled; 2]>,
    pub whole: Sampled,
}

impl Run {
    /// The items of the profile's stacks are functions, of which there are so many.
    pub fn of(profile: &Profile, functions: usize) -> Self {
        let (samples, stacks) = (profile.samples.iter(), &profile.stacks);
        let mut calls = CallTree::weighed(
            Cow::Borrowed(stacks),
            samples.clone().map(|it| (it.stack, it.weight_ns)),
        );
        // A walk is slow, so this one serves all the sums. Under recursion, only the outermost call has a total.
        let mut has_total = vec![false; stacks.size()];
        let walk = calls.keyed(|node| Some(stacks.node(node).item));
        walk.for_each(|(node, _, weight)| has_total[node as usize] = weight.total_ns > 0);
        let by_function = |calls: &CallTree| {
            let mut sums = vec![Weight::default(); functions];
            for (id, node) in stacks.nodes() {
                let (sum, weight) = (&mut sums[node.item as usize], calls.weight(id));
                sum.self_ns += weight.self_ns;
                sum.total_ns += if has_total[id as usize] { weight.total_ns } else { 0 };
            }
            sums
        };
        let (ns, times) = (calls.weight(ROOT).total_ns, by_function(&calls));

        // Scaled like this, the squares cannot overflow.
        let scale = samples.clone().map(|sample| sample.weight_ns).max().unwrap_or(0) as f64;
        calls.reweigh(samples.map(|it| (it.stack, ((it.weight_ns as f64).powi(2) / scale) as u64)));
        let (all_squares, squares) = (calls.weight(ROOT).total_ns, by_function(&calls));

        // A move enters or leaves the nodes above either end, but for those above both. One between
        // two stacks of one function counts too, which errs towards more noise.
        calls.reweigh(moves(profile).flatten().map(|end| (end, 1)));
        let ends = by_function(&calls);
        calls.reweigh(moves(profile).map(|ends| (common_caller(stacks, ends), 2)));
        let shared = by_function(&calls);

        let sampled =
            |ns, squares, switches| Sampled { ns, squares: squares as f64 * scale, switches };
        let functions = (0..functions).map(|at| {
            let total_switches = ends[at].total_ns - shared[at].total_ns;
            [
                sampled(times[at].self_ns, squares[at].self_ns, ends[at].self_ns),
                sampled(times[at].total_ns, squares[at].total_ns, total_switches),
            ]
        });
        Self { functions: functions.collect(), whole: sampled(ns, all_squares, 0) }
    }
}

/// Each change of stack from one sample of a thread to its next. A thread comes from the root, and
/// goes back to it.
fn moves(profile: &Profile) -> impl Iterator<Item = [NodeId; 2]> {
    let mut last = vec![ROOT; profile.threads.len()];
    let exits = (0..last.len()).map(|thread| (thread, ROOT));
    let steps = profile.samples.iter().map(|it| (it.thread as usize, it.stack)).chain(exits);
    let moves = steps.map(move |(thread, to)| [std::mem::replace(&mut last[thread], to), to]);
    moves.filter(|[from, to]| from != to)
}

fn common_caller(stacks: &Tree, [mut one, mut other]: [NodeId; 2]) -> NodeId {
    loop {
        let (earlier, later) = (one.min(other), one.max(other));
        // The nodes from an offshoot up to the next are one chain of calls.
        let offshoot = stacks.offshoots().last_up_to(later);
        if offshoot <= earlier {
            return earlier;
        }
        (one, other) = (earlier, stacks.node(offshoot).parent);
    }
}
