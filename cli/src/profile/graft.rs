//! Copies stacks from one tree to another, without going through the frames that they share again.

use rustc_hash::FxHashMap;

use super::tree::{NodeId, ROOT, Tree};

/// Remembering every copy would take more memory than the trees do, and adding a few nodes again
/// only finds them.
const REMEMBERED_STEP: usize = 8;
/// Up to so many nodes, speed matters more.
const SMALL_TREE: usize = 1 << 18;
const NOT_COPIED: NodeId = NodeId::MAX;

pub struct Grafter<'a> {
    source: &'a Tree,
    /// One source node in so many has a place in `on_root`, and after those each offshoot has.
    step: usize,
    /// Copies on the root.
    on_root: Vec<NodeId>,
    /// Other copies, by their base and source node.
    elsewhere: FxHashMap<(NodeId, NodeId), NodeId>,
    pending: Vec<(NodeId, u32)>,
}

impl<'a> Grafter<'a> {
    pub fn new(source: &'a Tree) -> Self {
        let (step, offshoots) = match source.size() {
            ..=SMALL_TREE => (1, 0),
            _ => (REMEMBERED_STEP, source.offshoots().members()),
        };
        let on_root = vec![NOT_COPIED; source.size().div_ceil(step) + offshoots];
        Self { step, on_root, ..Self::for_few_stacks(source) }
    }

    /// Its cost does not depend on the size of the source.
    pub fn for_few_stacks(source: &'a Tree) -> Self {
        let (on_root, elsewhere, pending) = Default::default();
        Self { source, step: 1, on_root, elsewhere, pending }
    }

    /// Copies the stack that ends in `leaf` onto `base`. `extend` adds an item to a stack of the new
    /// tree.
    pub fn graft(
        &mut self,
        base: NodeId,
        leaf: NodeId,
        mut extend: impl FnMut(NodeId, u32) -> NodeId,
    ) -> NodeId {
        let is_on_root = base == ROOT && !self.on_root.is_empty();
        let (mut id, mut copy) = (leaf, base);
        while id != ROOT {
            let known = match is_on_root {
                true => self.place_of(id).map(|at| self.on_root[at]).filter(|&it| it != NOT_COPIED),
                false => self.elsewhere.get(&(base, id)).copied(),
            };
            if let Some(known) = known {
                copy = known;
                break;
            }
            let node = self.source.node(id);
            self.pending.push((id, node.item));
            id = node.parent;
        }
        while let Some((id, item)) = self.pending.pop() {
            copy = extend(copy, item);
            if is_on_root {
                self.place_of(id).into_iter().for_each(|at| self.on_root[at] = copy);
            } else if self.pending.len().is_multiple_of(REMEMBERED_STEP) {
                self.elsewhere.insert((base, id), copy);
            }
        }
        copy
    }

    /// A node with no place follows its parent, so one with a place is never far up.
    fn place_of(&self, id: NodeId) -> Option<usize> {
        let offshoots = self.source.offshoots();
        match id as usize {
            at if self.step == 1 => Some(at),
            at if at.is_multiple_of(REMEMBERED_STEP) => Some(at / REMEMBERED_STEP),
            _ => offshoots.holds(id).then(|| self.on_root.len() - 1 - offshoots.rank(id)),
        }
    }
}
