//! Stacks as a tree, in which they share their outer frames.
//!
//! Stacks are added whole, so most nodes directly follow their parent. Only the others, the
//! *offshoots*, store one. A node then takes little more than the four bytes of its item.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::RankedSet;

/// A position in a [`Tree`].
pub type NodeId = u32;

/// The stack of no frames.
pub const ROOT: NodeId = 0;

/// A stack: its innermost item, and the stack without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    /// The caller's node.
    pub parent: NodeId,
    /// In a trace, a position in its frames.
    pub item: u32,
}

/// Stacks that share their outer frames. A node comes after its parent, so nothing has to recurse.
#[derive(Clone, Debug)]
pub struct Tree {
    items: Vec<u32>,
    offshoots: RankedSet,
    /// By the rank of an offshoot.
    parents: Vec<NodeId>,
}

impl Default for Tree {
    fn default() -> Self {
        Self { items: vec![u32::MAX], offshoots: [true].into_iter().collect(), parents: vec![ROOT] }
    }
}

impl Tree {
    /// The number of nodes, with the root.
    #[inline]
    pub fn size(&self) -> usize {
        self.items.len()
    }

    /// The root is its own parent.
    #[inline]
    pub fn node(&self, id: NodeId) -> Node {
        let is_offshoot = self.offshoots.holds(id);
        let parent = if is_offshoot { self.parents[self.offshoots.rank(id)] } else { id - 1 };
        Node { parent, item: self.items[id as usize] }
    }

    /// The nodes that do not directly follow their parent. The root is one.
    #[inline]
    pub fn offshoots(&self) -> &RankedSet {
        &self.offshoots
    }

    /// Every node but the root, parents first.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, Node)> + Clone {
        (1..self.size() as NodeId).map(|id| (id, self.node(id)))
    }

    /// By node, a value that `step` makes from the value of its parent and its own item.
    pub fn fold<T: Copy>(&self, root: T, mut step: impl FnMut(T, u32) -> T) -> Vec<T> {
        let mut values = Vec::with_capacity(self.size());
        values.push(root);
        for (_, node) in self.nodes() {
            values.push(step(values[node.parent as usize], node.item));
        }
        values
    }

    /// The items of a stack, innermost first.
    pub fn items(&self, leaf: NodeId) -> impl Iterator<Item = u32> + use<'_> {
        std::iter::successors(Some(leaf), |&id| Some(self.node(id).parent))
            .take_while(|&id| id != ROOT)
            .map(|id| self.items[id as usize])
    }

    /// The items of a stack, outermost first.
    pub fn path(&self, leaf: NodeId) -> Vec<u32> {
        let mut items: Vec<u32> = self.items(leaf).collect();
        items.reverse();
        items
    }
}

/// Adds stacks to a tree, so that equal ones are one node.
#[derive(Default)]
pub struct TreeBuilder {
    /// What has been added so far.
    pub tree: Tree,
    offshoots: HashTable<NodeId>,
}

impl TreeBuilder {
    /// The stack `parent` with `item` inside it.
    ///
    /// # Panics
    ///
    /// If the tree [is full](Self::is_full).
    #[inline]
    pub fn child(&mut self, parent: NodeId, item: u32) -> NodeId {
        let follower = parent + 1;
        let follows = self.tree.items.get(follower as usize) == Some(&item)
            && !self.tree.offshoots.holds(follower);
        if follows { follower } else { self.other_child(Node { parent, item }) }
    }

    fn other_child(&mut self, node: Node) -> NodeId {
        assert!(!self.is_full(), "memory ends before the numbers do");
        let Self { tree, offshoots } = self;
        let next = tree.size() as NodeId;
        let is_offshoot = node.parent + 1 != next;
        if is_offshoot {
            let hash = FxBuildHasher.hash_one(node);
            if let Some(&known) = offshoots.find(hash, |&id| tree.node(id) == node) {
                return known;
            }
            offshoots.insert_unique(hash, next, |&id| FxBuildHasher.hash_one(tree.node(id)));
            tree.parents.push(node.parent);
        }
        tree.offshoots.push(is_offshoot);
        tree.items.push(node.item);
        next
    }

    /// Whether no number is left for another node.
    pub fn is_full(&self) -> bool {
        self.tree.size() >= NodeId::MAX as usize
    }

    /// Adds all of `source` with its items replaced, and returns where each of its nodes went.
    pub fn import(&mut self, source: &Tree, item_of: impl Fn(u32) -> u32) -> Vec<NodeId> {
        source.fold(ROOT, |parent, item| self.child(parent, item_of(item)))
    }

    /// Frees what only building needs.
    pub fn finish(self) -> Tree {
        self.tree
    }
}
