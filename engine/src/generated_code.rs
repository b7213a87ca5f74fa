//! Which name each address of generated code has, and had a moment ago. The logger puts the names
//! into frames, so a trace needs no map of them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use stackbeat_format::write::Frame;
use stackbeat_format::{FrameName, GENERATED_CODE_TRACER, Process};
use stackbeat_sampler::calls::named::MAX_NAME_BYTES;
use stackbeat_sampler::{Nanos, ProcessId};

/// A sample that reaches the logger later than this may find its code's old name forgotten.
const HISTORY_NS: Nanos = Nanos::from_secs(5);
const LONGEST_HISTORY: usize = 1 << 18;
/// With room for fewer symbols than this, the next change is taken to enlarge the history.
const SPARE_HISTORY: usize = 512;

/// Far above the ids of tracers' names.
static LAST_NAME: AtomicU64 = AtomicU64::new(1 << 40);

/// How the logger knows the generated code of its processes.
pub trait CodeNames: Send {
    /// Takes a notice about generated code.
    fn notice(&mut self, _process: ProcessId, _time_ns: Nanos, _numbers: &[u64], _text: &[u8]) {}
    /// Where an address lay at a time. Every notice up to that time has been given.
    fn place(&mut self, process: &Process, address: u64, time_ns: Nanos) -> Option<Place>;
    /// Called after each drain, with the processes that are gone.
    fn tidy(&mut self, _gone: &[ProcessId]) {}
    /// New messages for the reader of the trace.
    fn take_notes(&mut self) -> Vec<String> {
        Vec::new()
    }
}

/// An address in a named range.
pub struct Place {
    name: Arc<FrameName>,
    offset: u64,
}

impl Place {
    pub fn frame(&self) -> Frame<'_> {
        Frame::Foreign { tracer: GENERATED_CODE_TRACER, id: self.offset, name: Some(&self.name) }
    }
}

#[derive(Clone)]
pub struct Symbol {
    pub start: u64,
    pub end: u64,
    pub name: Arc<FrameName>,
    pub since_ns: Nanos,
}

impl Symbol {
    pub fn new(start: u64, end: u64, text: &[u8], since_ns: Nanos) -> Self {
        let text = text.get(..MAX_NAME_BYTES).unwrap_or(text);
        let name = FrameName::new(LAST_NAME.fetch_add(1, Relaxed), Vec::new(), text.into());
        Self { start, end, name: Arc::new(name), since_ns }
    }

    fn held(&self, address: u64, time_ns: Nanos) -> bool {
        (self.start..self.end).contains(&address) && self.since_ns <= time_ns
    }
}

/// Changes must come in the order of their times.
#[derive(Default)]
pub struct CodeMap {
    /// By their starts. They do not overlap.
    symbols: BTreeMap<u64, Symbol>,
    /// With the time that each was removed, oldest first.
    removed: VecDeque<(Nanos, Symbol)>,
}

impl CodeMap {
    pub fn symbol_count(&self) -> usize {
        self.symbols.len()
    }

    /// The highest symbol that overlaps the range.
    pub fn overlapping(&self, start: u64, end: u64) -> Option<&Symbol> {
        self.symbols.range(..end).next_back().map(|(_, it)| it).filter(|it| it.end > start)
    }

    /// Removes the whole of each symbol that overlaps the range. Returns the span of them and it.
    pub fn remove(&mut self, start: u64, end: u64, time_ns: Nanos) -> (u64, u64) {
        let mut span = (start, end);
        while let Some(key) = self.overlapping(start, end).map(|symbol| symbol.start)
            && let Some(symbol) = self.symbols.remove(&key)
        {
            span = (span.0.min(symbol.start), span.1.max(symbol.end));
            self.removed.push_back((time_ns, symbol));
        }
        while self.removed.len() > LONGEST_HISTORY
            || self.removed.front().is_some_and(|old| old.0 + HISTORY_NS < time_ns)
        {
            self.removed.pop_front();
        }
        span
    }

    /// The symbol replaces those that it overlaps. Returns the span of addresses whose name has changed.
    pub fn add(&mut self, symbol: Symbol) -> (u64, u64) {
        let span = self.remove(symbol.start, symbol.end, symbol.since_ns);
        self.symbols.insert(symbol.start, symbol);
        span
    }

    pub fn forget_history(&mut self) {
        self.removed.clear();
    }

    /// The most memory that the next change can allocate at once, beyond a small step's.
    pub fn growth_bytes(&self) -> usize {
        let is_nearly_full = self.removed.capacity() - self.removed.len() < SPARE_HISTORY;
        usize::from(is_nearly_full) * 2 * self.removed.capacity() * size_of::<(Nanos, Symbol)>()
    }

    fn removed_after(&self, time_ns: Nanos) -> impl Iterator<Item = &Symbol> {
        let first = self.removed.partition_point(|(until_ns, _)| *until_ns <= time_ns);
        self.removed.range(first..).map(|(_, symbol)| symbol)
    }

    pub fn place(&self, address: u64, time_ns: Nanos) -> Option<Place> {
        let held = |symbol: &&Symbol| symbol.held(address, time_ns);
        let current = self.overlapping(address, address.saturating_add(1)).filter(held);
        let symbol = current.or_else(|| self.removed_after(time_ns).find(held))?;
        Some(Place { name: Arc::clone(&symbol.name), offset: address - symbol.start })
    }

    /// The map as it was at a recent time.
    pub fn as_at(&self, time_ns: Nanos) -> Self {
        let (mut map, symbols) = (Self::default(), self.symbols.values());
        let symbols = symbols.chain(self.removed_after(time_ns));
        symbols.filter(|it| it.since_ns <= time_ns).for_each(|symbol| _ = map.add(symbol.clone()));
        map
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name_at(map: &CodeMap, address: u64, time_ns: Nanos) -> String {
        let name = map.place(address, time_ns).map(|place| place.name.method.clone());
        String::from_utf8(name.unwrap_or_default()).unwrap()
    }

    #[test]
    fn an_address_has_the_name_that_it_had_at_the_time() {
        let mut map = CodeMap::default();
        for (start, name) in [(100, "a"), (110, "b"), (120, "c")] {
            map.add(Symbol::new(start, start + 10, name.as_bytes(), Nanos(1)));
        }
        assert_eq!(map.add(Symbol::new(105, 120, b"d", Nanos(5))), (100, 120));
        map.remove(105, 106, Nanos(9));
        let names = |time_ns| [99, 100, 105, 119, 120, 130].map(|at| name_at(&map, at, time_ns));
        assert_eq!(names(Nanos::ZERO), ["", "", "", "", "", ""]);
        assert_eq!(names(Nanos(4)), ["", "a", "a", "b", "c", ""]);
        assert_eq!(names(Nanos(5)), ["", "", "d", "d", "c", ""]);
        assert_eq!(names(Nanos(9)), ["", "", "", "", "c", ""]);
        assert_eq!(name_at(&map.as_at(Nanos(4)), 119, Nanos(100)), "b");
    }

    #[test]
    fn thousands_of_symbols_come_and_go_in_any_order() {
        let mut map = CodeMap::default();
        for start in (0..5000).map(|step| step * 2377 % 5000) {
            map.add(Symbol::new(start, start + 1, start.to_string().as_bytes(), Nanos(1)));
        }
        map.remove(1000, 4000, Nanos(2));
        assert_eq!(map.symbol_count(), 2000);
        for address in 0..5000 {
            assert_eq!(name_at(&map, address, Nanos(1)), address.to_string());
            assert_eq!(
                name_at(&map, address, Nanos(2)).is_empty(),
                (1000..4000).contains(&address)
            );
        }
    }

    #[test]
    fn history_is_bounded_and_what_is_forgotten_has_no_name() {
        let mut map = CodeMap::default();
        for second in 1..100 {
            map.add(Symbol::new(0, 10, second.to_string().as_bytes(), Nanos::from_secs(second)));
        }
        assert!(map.removed.len() <= 6);
        assert_eq!(name_at(&map, 0, Nanos::from_millis(97_500)), "97");
        assert_eq!(name_at(&map, 0, Nanos::from_millis(50_500)), "");
    }
}
