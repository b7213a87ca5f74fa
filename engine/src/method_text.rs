//! The catalog keeps a Java method's name and descriptor in one text, as in `price;(I)V`. No
//! method's name can hold the separator.

const SEPARATOR: u8 = b';';

/// The descriptor is empty if it is unknown.
pub fn join(name: &[u8], descriptor: &[u8]) -> Vec<u8> {
    if descriptor.is_empty() { name.into() } else { [name, descriptor].join(&SEPARATOR) }
}

/// The name and the descriptor. An entry with no class is a stub or a remark, whose text is free.
pub fn split<'a>(class: &[u8], text: &'a [u8]) -> (&'a [u8], &'a [u8]) {
    match text.iter().position(|&byte| byte == SEPARATOR) {
        Some(at) if !class.is_empty() => (&text[..at], &text[at + 1..]),
        _ => (text, &[]),
    }
}
