//! Names for generated code. The logger puts them into frames, so a trace needs no map of them.

#[allow(missing_docs, reason = "it is shared with the command, and no API")]
mod map;
mod own;

use stackbeat_format::Process;

use super::Error;
use super::calls::recorder;
use crate::sys::clock::now_ns;
pub use map::{CodeMap, Place, Symbol};
use own::OwnMap;

/// How a recorder knows the generated code of other processes.
pub trait CodeNames: Send {
    /// Takes a notice about generated code.
    fn notice(&mut self, process: u32, time_ns: u64, numbers: &[u64], text: &[u8]);
    /// Where an address lay at a time. Every notice up to that time has been given.
    fn place(&mut self, process: &Process, address: u64, time_ns: u64) -> Option<Place>;
    /// Called after each drain, with the processes that are gone.
    fn tidy(&mut self, gone: &[u32]);
}

pub(super) fn own_place(address: u64, time_ns: u64) -> Option<Place> {
    OwnMap::lock_if_used()?.place(address, time_ns)
}

fn end_of(start: usize, length: usize) -> Result<u64, Error> {
    let end = start.checked_add(length).filter(|_| length > 0);
    end.map(|end| end as u64).ok_or(Error::CodeRange { start, length })
}

fn starting_at(map: &CodeMap, start: usize) -> Result<Symbol, Error> {
    let symbol = map.overlapping(start as u64, (start as u64).saturating_add(1));
    symbol.filter(|it| it.start == start as u64).cloned().ok_or(Error::NoSuchSymbol(start))
}

fn add(map: &mut OwnMap, symbol: Symbol) {
    if let Some(recorder) = recorder() {
        let name = &symbol.name.method;
        // SAFETY: the name is a slice.
        unsafe { (recorder.add_symbol)(symbol.start, symbol.end, name.as_ptr(), name.len()) };
    }
    let (start, end) = map.change(|map| map.add(symbol.clone()));
    crate::calls::notice_renaming(start, end);
}

fn remove(map: &mut OwnMap, symbol: &Symbol) {
    if let Some(recorder) = recorder() {
        (recorder.remove_symbols)(symbol.start, symbol.end);
    }
    let time_ns = now_ns();
    map.change(|map| map.remove(symbol.start, symbol.end, time_ns));
    crate::calls::notice_renaming(symbol.start, symbol.end);
}

/// Names `length` bytes of generated code from now on, for samples and calls alike. Each symbol that
/// the range overlaps is removed.
///
/// Call it before the code runs, whether or not a profiler runs yet. It also reaches
/// `stackbeat record`. The name is copied, and cut at 1,024 bytes. An empty range is an error.
pub fn add_symbol(start: usize, length: usize, name: &[u8]) -> Result<(), Error> {
    let (end, mut map) = (end_of(start, length)?, OwnMap::lock()?);
    add(&mut map, Symbol::new(start as u64, end, name, now_ns()));
    Ok(())
}

/// Moves the symbol that starts at `from`, which must exist. Each that it then overlaps is removed.
pub fn move_symbol(from: usize, to: usize) -> Result<(), Error> {
    let mut map = OwnMap::lock()?;
    let old = starting_at(&map, from)?;
    let end = end_of(to, (old.end - old.start) as usize)?;
    remove(&mut map, &old);
    add(&mut map, Symbol { start: to as u64, end, since_ns: now_ns(), ..old });
    Ok(())
}

/// Removes the symbol that starts at `start`, which must exist. Earlier samples keep its name.
pub fn remove_symbol(start: usize) -> Result<(), Error> {
    let mut map = OwnMap::lock()?;
    starting_at(&map, start).map(|symbol| remove(&mut map, &symbol))
}
