//! A Java method's names, from a dex file or from a symbol that ART wrote.

use stackbeat_sampler::unwind::Registry;

use crate::method_text;

/// How ART marks the symbol of code that several methods share.
const SHARED_CODE: &[u8] = b"[DEDUPED]";

#[derive(Default)]
#[cfg_attr(test, derive(Debug, PartialEq))]
pub struct JavaMethod {
    pub class: Vec<u8>,
    pub name: Vec<u8>,
    /// Empty if unknown.
    pub descriptor: Vec<u8>,
    pub file: Vec<u8>,
    /// 0 if unknown.
    pub line: u32,
}

impl JavaMethod {
    /// Stands for a method that is known to be there, and not by name.
    pub fn unnamed() -> Self {
        Self { name: b"[unnamed Java method]".into(), ..Self::default() }
    }

    /// A symbol is `a.B.c`, with full debug information `void a.B.c(int)`, or the name of a stub.
    #[inline(never)]
    pub fn from_symbol(mut symbol: &[u8]) -> Self {
        // Older releases keep the name of whichever method came first. Newer ones begin with the mark.
        if symbol.ends_with(SHARED_CODE) {
            symbol = SHARED_CODE;
        }
        if let Some(parenthesis) = symbol.iter().position(|&byte| byte == b'(') {
            let after_type = symbol[..parenthesis].iter().rposition(|&byte| byte == b' ');
            symbol = &symbol[after_type.map_or(0, |space| space + 1)..parenthesis];
        }
        let (class, name) = match symbol.iter().rposition(|&byte| byte == b'.') {
            Some(dot) => (&symbol[..dot], &symbol[dot + 1..]),
            None => (&[][..], symbol),
        };
        Self { class: class.into(), name: name.into(), ..Self::default() }
    }

    #[inline(never)]
    pub fn frame(&self, registry: &dyn Registry) -> u64 {
        let name = method_text::join(&self.name, &self.descriptor);
        registry.java_frame([&self.class, &name, &self.file], self.line)
    }

    /// Where methods share their code, nothing tells which one ran. What differs becomes `?`, as in
    /// ART's own symbols.
    pub fn merge(mut self, other: Self) -> Self {
        if self.file != other.file || self.line != other.line {
            self.line = 0;
        }
        if self.class != other.class {
            (self.class, self.file) = (b"?".into(), Vec::new());
        }
        if self.name != other.name {
            self.name = b"?".into();
        }
        if self.descriptor != other.descriptor {
            self.descriptor.clear();
        }
        self
    }
}
