//! Reads the kinds of field that all of HotSpot's structures are made of.

use super::layout::Layout;
use crate::unwind::Memory;

pub trait Fields: Memory {
    fn layout(&self) -> &Layout;

    #[inline]
    fn pointer(&mut self, object: u64, field: u64) -> Option<u64> {
        self.word(object.wrapping_add(field))
    }

    /// An unsigned field of 1, 2 or 4 bytes, which its alignment keeps within one word.
    #[inline]
    fn number(&mut self, object: u64, field: u64, bytes: u32) -> Option<u64> {
        let address = object.wrapping_add(field);
        Some(self.aligned_word(address & !7)? >> ((address & 7) * 8) & ((1 << (bytes * 8)) - 1))
    }

    /// The next number of a compressed stream.
    fn compressed(&mut self, at: &mut u64) -> Option<u32> {
        const FIRST_CONTINUING: u8 = 192;
        // From JDK 20 each byte has 1 added to it, to avoid zeros.
        let (excess, mut sum) = ((self.layout().version >= 20).into(), 0_u32);
        for group in 0..5 {
            let byte = self.byte(*at)?;
            *at = at.wrapping_add(1);
            sum = sum.wrapping_add(u32::from(byte.checked_sub(excess)?) << (6 * group));
            if byte < FIRST_CONTINUING {
                break;
            }
        }
        Some(sum)
    }

    /// The text of a symbol, or as much of it as fits.
    fn symbol<'b>(&mut self, symbol: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        let Layout { symbol_length, symbol_body, .. } = *self.layout();
        let length = (self.number(symbol, symbol_length, 2)? as usize).min(buffer.len());
        let text = buffer.get_mut(..length)?;
        self.fill(symbol.wrapping_add(symbol_body), text).ok()?;
        Some(text)
    }

    /// The same for an entry of a constant pool.
    fn pool_symbol<'b>(&mut self, pool: u64, index: u64, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
        ensure!(index != 0);
        let symbol = self.pointer(pool, self.layout().pool_bytes.wrapping_add(index * 8))?;
        self.symbol(symbol, buffer)
    }
}
