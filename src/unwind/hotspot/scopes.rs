//! The Java frames that one compiled frame stands for: its method, and those inlined into it.

use super::JavaWalkError;
use super::code_cache::{Blob, BlobKind, Jvm};
use super::fields::Fields;
use super::name_cache::NameKey;
use crate::unwind::CallFrame;
use crate::unwind::walk::FrameWords;

/// Marks a cached frame that is inlined into another. No Java frame uses this bit.
const IS_INLINED: u64 = 1 << 63;
/// Far deeper than the compilers inline.
const MAX_INLINED: u64 = 256;

impl Jvm<'_> {
    /// Pushes the methods that run in `frame`, innermost first.
    pub(super) fn push_compiled(
        &mut self,
        stack: &mut FrameWords,
        blob: &Blob,
        frame: CallFrame,
    ) -> Result<(), JavaWalkError> {
        // Unlike an address, this is never used for another method.
        let compile_id = self.number(blob.address, self.layout.nmethod_compile_id, 4);
        let compile_id = compile_id.ok_or(JavaWalkError::Method)?;
        // A call's scope is recorded at its return address, and any other instruction's at its end.
        let end = frame.address_in_code().wrapping_add(1);
        for level in 0..MAX_INLINED {
            let key = NameKey::of([self.process.0.into(), compile_id, end, level]);
            let decoded = || Some(key.put(self.decode(blob, end, level)?));
            let word = key.get().or_else(decoded).ok_or(JavaWalkError::Method)?;
            stack.push(word & !IS_INLINED)?;
            if word & IS_INLINED == 0 {
                break;
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn decode(&mut self, blob: &Blob, end: u64, level: u64) -> Option<u64> {
        let layout = self.layout;
        let Some(mut scope) = self.innermost_scope(blob, end) else {
            let method = self.pointer(blob.address, layout.nmethod_method)?;
            let method = self.method(method)?;
            return self.frame(&method, None);
        };
        let scopes = self.part(blob, layout.nmethod_scopes)?;
        for _ in 0..level {
            scope = self.compressed(&mut scopes.wrapping_add(scope))?.into();
        }
        let at = &mut scopes.wrapping_add(scope);
        let (caller, method_number, index) =
            (self.compressed(at)?, self.compressed(at)?, self.compressed(at)?);
        let metadata = self.part(blob, layout.nmethod_metadata)?;
        let method = self.pointer(metadata, u64::from(method_number.checked_sub(1)?) * 8)?;
        let method = self.method(method)?;
        // Indexes are stored from 1, and 0 is the method's entry.
        let frame = self.frame(&method, Some(index.saturating_sub(1).into()))?;
        Some(if caller == 0 { frame } else { frame | IS_INLINED })
    }

    /// The scope of the first recorded place at or after `end`, as an offset among the scopes.
    fn innermost_scope(&mut self, blob: &Blob, end: u64) -> Option<u64> {
        let layout = self.layout;
        ensure!(blob.kind == BlobKind::Method);
        let wanted = end.checked_sub(self.part(blob, layout.blob_code)?)? as i64;
        let places = self.part(blob, layout.nmethod_places)?;
        let bytes = self.part(blob, layout.nmethod_places_end)?.checked_sub(places)?;
        let count = bytes.checked_div(layout.place_bytes)?;
        let place = |index: u64| places.wrapping_add(index.wrapping_mul(layout.place_bytes));
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            let offset = self.number(place(middle), layout.place_pc, 4)? as i32;
            if i64::from(offset) < wanted { low = middle + 1 } else { high = middle }
        }
        ensure!(low < count);
        self.number(place(low), layout.place_scope, 4).filter(|&scope| scope != 0)
    }
}
