//! What has been worked out for the addresses seen lately. Reading it again could mean unpacking.

use stackbeat_sampler::unwind::cfi::Row;
use stackbeat_sampler::unwind::rule::Rule;

const SLOT_BITS: u32 = 13;
const MAX_ROWS: usize = 2048;

#[derive(Clone, Copy)]
pub struct AddressFacts {
    pub rule: Rule,
    /// The Java frame that the address stands for, or 0.
    pub java_frame: u64,
    /// Some of this is missing because its source is damaged.
    pub is_damaged: bool,
    /// One more than its index in the rows, or 0.
    row: u32,
    function: u64,
}

impl AddressFacts {
    pub const NONE: Self =
        Self { rule: Rule::NO_CFI, java_frame: 0, is_damaged: false, row: 0, function: 0 };
    pub const LOST: Self = Self { rule: Rule::GENERAL, is_damaged: true, ..Self::NONE };
}

pub struct FactCache {
    /// An address, what describes it (never 0), and its facts. Plain words take no memory until used.
    slots: Vec<[u64; 6]>,
    /// Rows are kept without their functions, so that each serves many addresses.
    rows: Vec<Row>,
}

fn slot_of(address: u64) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

impl Default for FactCache {
    fn default() -> Self {
        Self { slots: vec![[0; 6]; 1 << SLOT_BITS], rows: Vec::new() }
    }
}

impl FactCache {
    pub fn get(&self, owner: u64, address: u64) -> Option<AddressFacts> {
        let [key, key_owner, rule, java_frame, function, rest] = self.slots[slot_of(address)];
        let (row, is_damaged) = (rest as u32, rest >> 32 != 0);
        let facts = AddressFacts { rule: Rule(rule), java_frame, is_damaged, row, function };
        ((key, key_owner) == (address, owner)).then_some(facts)
    }

    /// Returns the facts, for which `row` gives the row until the next call.
    pub fn put(
        &mut self,
        owner: u64,
        address: u64,
        mut facts: AddressFacts,
        row: Option<Row>,
    ) -> AddressFacts {
        if let Some(mut row) = row {
            if self.rows.len() == MAX_ROWS {
                *self = Self::default();
            }
            facts.function = std::mem::take(&mut row.function);
            let place = self.rows.iter().position(|known| *known == row).unwrap_or_else(|| {
                self.rows.push(row);
                self.rows.len() - 1
            });
            facts.row = place as u32 + 1;
        }
        let rest = u64::from(facts.is_damaged) << 32 | u64::from(facts.row);
        self.slots[slot_of(address)] =
            [address, owner, facts.rule.0, facts.java_frame, facts.function, rest];
        facts
    }

    pub fn row(&self, facts: &AddressFacts) -> Option<Row> {
        let row = self.rows.get((facts.row as usize).checked_sub(1)?)?;
        Some(Row { function: facts.function, ..*row })
    }
}
