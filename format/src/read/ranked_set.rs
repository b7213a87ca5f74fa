//! A set of small numbers that can count its members below any number.

/// One bit for each number from 0 up, and a running count.
#[derive(Clone, Debug, Default)]
pub struct RankedSet {
    words: Vec<Word>,
    numbers: u32,
    members: u32,
}

#[derive(Clone, Copy, Debug)]
struct Word {
    bits: u32,
    members_before: u32,
}

impl RankedSet {
    /// Decides on the next number.
    #[inline]
    pub fn push(&mut self, is_member: bool) {
        let (word, bit) = (self.numbers / u32::BITS, self.numbers % u32::BITS);
        if bit == 0 {
            self.words.push(Word { bits: 0, members_before: self.members });
        }
        self.words[word as usize].bits |= u32::from(is_member) << bit;
        self.numbers += 1;
        self.members += u32::from(is_member);
    }

    /// Whether `number` is a member.
    #[inline]
    pub fn holds(&self, number: u32) -> bool {
        self.words[(number / u32::BITS) as usize].bits >> (number % u32::BITS) & 1 == 1
    }

    /// How many members are less than `number`.
    #[inline]
    pub fn rank(&self, number: u32) -> usize {
        let word = self.words[(number / u32::BITS) as usize];
        let lower = word.bits & ((1 << (number % u32::BITS)) - 1);
        (word.members_before + lower.count_ones()) as usize
    }

    /// The greatest member that is at most `number`, or 0 if there is none.
    pub fn last_up_to(&self, number: u32) -> u32 {
        let mut at = number / u32::BITS;
        let mut bits =
            self.words[at as usize].bits & u32::MAX >> (u32::BITS - 1 - number % u32::BITS);
        while bits == 0 && at > 0 {
            at -= 1;
            bits = self.words[at as usize].bits;
        }
        at * u32::BITS + bits.checked_ilog2().unwrap_or(0)
    }

    /// How many members there are.
    pub fn members(&self) -> usize {
        self.members as usize
    }
}

impl FromIterator<bool> for RankedSet {
    fn from_iter<I: IntoIterator<Item = bool>>(memberships: I) -> Self {
        let mut set = Self::default();
        memberships.into_iter().for_each(|is_member| set.push(is_member));
        set
    }
}
