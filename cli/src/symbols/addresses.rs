//! The wanted addresses of a module are kept in ascending order, so a table is read once for all.

use std::ops::Range;

/// The positions of the addresses that lie in `range`.
pub fn within(addresses: &[u64], range: Range<u64>) -> Range<usize> {
    let first = addresses.partition_point(|&address| address < range.start);
    first..first + addresses[first..].partition_point(|&address| address < range.end)
}
