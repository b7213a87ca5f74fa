//! Limits on what a file may grow into. Formats share what repeats, so a small file can stand for
//! any amount of data. Each limit grows with the file, and so memory follows its real size.

use anyhow::{Result, ensure};

/// So much for any file, and so much more for each of its bytes.
#[derive(Clone, Copy)]
pub struct GrowthLimit {
    base: u64,
    per_byte: u64,
    /// What there is too much of, after the number.
    excess: &'static str,
}

/// Frames in the tree of stacks, which has a copy of a stack on each stack, thread or label below it.
pub const TREE_FRAMES: GrowthLimit =
    GrowthLimit { base: 4_000_000, per_byte: 8, excess: "frames in its call tree" };

/// Names, paths and labels, counted for each frame or state that has them.
pub const TRACE_TEXT: GrowthLimit =
    GrowthLimit { base: 16 << 20, per_byte: 32, excess: "bytes of names, paths and labels" };

/// What a format that spells out each stack has to write.
pub const EXPORT_BYTES: GrowthLimit =
    GrowthLimit { base: 1 << 30, per_byte: 1024, excess: "bytes in this format" };

/// A compressed section or zip entry, against its packed size.
pub const UNPACKED_BYTES: GrowthLimit =
    GrowthLimit { base: 16 << 20, per_byte: 100, excess: "bytes unpacked" };

/// The names that are taken from a binary or a mapping.
pub const SYMBOL_TEXT: GrowthLimit =
    GrowthLimit { base: 64 << 20, per_byte: 32, excess: "bytes of names" };

/// The work of matching a binary's tables with addresses. Entries can overlap, and share their lists.
pub const TABLE_STEPS: GrowthLimit =
    GrowthLimit { base: 200_000_000, per_byte: 32, excess: "steps through its tables" };

impl GrowthLimit {
    pub fn for_input(self, input_bytes: u64) -> Allowance {
        let most = self.base.saturating_add(self.per_byte.saturating_mul(input_bytes));
        Allowance { excess: self.excess, input_bytes, most, spent: 0 }
    }
}

/// What has been used of a limit.
pub struct Allowance {
    excess: &'static str,
    input_bytes: u64,
    pub most: u64,
    spent: u64,
}

impl Allowance {
    /// Whether there is room for `amount` more.
    pub fn covers(&self, amount: usize) -> bool {
        self.spent.saturating_add(amount as u64) <= self.most
    }

    /// Fails unless there is room for `amount` more.
    pub fn require(&self, amount: usize) -> Result<()> {
        let Self { excess, input_bytes, most, .. } = self;
        ensure!(
            self.covers(amount),
            "it comes to more than {most} {excess}, the limit for {input_bytes} bytes of input"
        );
        Ok(())
    }

    /// Counts `amount` in, for a later [`check`](Self::check).
    pub fn add(&mut self, amount: usize) {
        self.spent = self.spent.saturating_add(amount as u64);
    }

    pub fn is_exceeded(&self) -> bool {
        !self.covers(0)
    }

    /// Fails once the limit has been passed.
    pub fn check(&self) -> Result<()> {
        self.require(0)
    }

    pub fn spend(&mut self, amount: usize) -> Result<()> {
        self.add(amount);
        self.check()
    }
}
