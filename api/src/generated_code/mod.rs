//! The API through which a program names the code that it generates.

mod own;

use stackbeat_engine::{CodeNames, Error, Place, Symbol};
use stackbeat_format::Process;
use stackbeat_sampler::{Nanos, now_ns};

use crate::recorder::{self, recorder};
use own::OwnMap;

/// The embedded logger's view of this process's map, which changes without notices.
pub(crate) struct OwnCodeNames;

impl CodeNames for OwnCodeNames {
    fn place(&mut self, _: &Process, address: u64, time_ns: Nanos) -> Option<Place> {
        OwnMap::lock_if_used()?.read().place(address, time_ns)
    }
}

fn end_of(start: usize, length: usize) -> Result<u64, Error> {
    let end = start.checked_add(length).filter(|_| length > 0);
    end.map(|end| end as u64).ok_or(Error::CodeRange { start, length })
}

fn starting_at(map: &OwnMap, start: usize) -> Result<Symbol, Error> {
    let map = map.read();
    let symbol = map.overlapping(start as u64, (start as u64).saturating_add(1));
    symbol.filter(|it| it.start == start as u64).cloned().ok_or(Error::NoSuchSymbol(start))
}

fn add(map: &mut OwnMap, symbol: Symbol) {
    if let Some(recorder) = recorder() {
        let name = &symbol.name.method;
        // SAFETY: the pointer and the length are those of a slice.
        unsafe { (recorder.add_symbol)(symbol.start, symbol.end, name.as_ptr(), name.len()) };
    }
    let (start, end) = map.change(|map| map.add(symbol.clone()));
    stackbeat_sampler::calls::notice_renaming(start, end);
}

fn remove(map: &mut OwnMap, symbol: &Symbol) {
    if let Some(recorder) = recorder() {
        (recorder.remove_symbols)(symbol.start, symbol.end);
    }
    let time_ns = now_ns();
    map.change(|map| map.remove(symbol.start, symbol.end, time_ns));
    stackbeat_sampler::calls::notice_renaming(symbol.start, symbol.end);
}

/// Names `length` bytes of generated code from now on, for samples and calls alike. Each symbol that
/// the range overlaps is removed.
///
/// Call it before the code runs, whether or not a profiler runs yet. It also reaches
/// `stackbeat record`. The name is copied, and cut at 1,024 bytes. An empty range is an error.
pub fn add_symbol(start: usize, length: usize, name: &[u8]) -> Result<(), Error> {
    recorder::find();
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
