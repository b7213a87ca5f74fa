//! Text for people: users' bytes made harmless, and figures made readable.

use std::borrow::Cow;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Stands for what was left out. A filter reads it as `*`, so a shortened name can be pasted.
pub const ELLIPSIS: char = '…';

/// One line that is safe on a terminal. Control characters, characters that reorder text and bytes
/// that are not UTF-8 appear as escapes.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_ascii_control() {
                let _ = write!(text, "\\x{:02x}", u32::from(character));
            } else if character.is_control() || changes_layout(character) {
                text.extend(character.escape_unicode());
            } else {
                text.push(character);
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

/// Line separators and bidirectional controls.
fn changes_layout(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A path, made [`printable`].
pub fn printable_path(path: &Path) -> String {
    printable(path.as_os_str().as_bytes())
}

/// At most one line of a wide terminal. A long text loses its middle, as a command line's end often
/// tells the most.
pub fn heading(text: &str) -> Cow<'_, str> {
    const KEPT: [usize; 2] = [70, 29];
    let head = text.char_indices().nth(KEPT[0]).map(|(at, _)| at);
    let tail = text.char_indices().nth_back(KEPT[1]).map(|(at, last)| (at, at + last.len_utf8()));
    match head.zip(tail) {
        Some((head, (last_cut, tail))) if head < last_cut => {
            format!("{}{ELLIPSIS}{}", &text[..head], &text[tail..]).into()
        }
        _ => text.into(),
    }
}

/// The first word of a command line, or of a title such as `nginx: worker process`.
pub fn program_of(command: &str) -> &str {
    command.split(' ').next().unwrap_or_default().trim_end_matches(':')
}

/// What follows the last slash.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Two lower-case digits a byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A time in the unit that suits it.
pub fn duration(ns: u64) -> String {
    match ns {
        0 => "0".into(),
        1..1_000_000 => format!("{:.0} us", ns as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} ms", ns as f64 / 1e6),
        _ => format!("{:.3} s", ns as f64 / 1e9),
    }
}

/// Like [`duration`], for times as short as a call.
pub fn fine_duration(ns: u64) -> String {
    match ns {
        1..1000 => format!("{ns} ns"),
        1000..1_000_000 => format!("{:.1} us", ns as f64 / 1e3),
        _ => duration(ns),
    }
}

/// `part` as a percentage of `whole`.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The second figure against the first: `+20.0%`.
pub fn relative_change([before, after]: [u64; 2]) -> String {
    match (before, after) {
        (0, _) => "new".into(),
        (_, 0) => "gone".into(),
        _ => format!("{:+.1}%", 100.0 * (after as f64 / before as f64 - 1.0)),
    }
}

/// A number and its noun: `1 thread`, `2 threads`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn escapes_what_a_terminal_would_obey_and_keeps_the_rest() {
        assert_eq!(printable("größe<T> 線".as_bytes()), "größe<T> 線");
        assert_eq!(printable(b"a\x1b[2J\n\xff"), r"a\x1b[2J\x0a\xff");
        assert_eq!(printable("\u{9b}\u{202e}".as_bytes()), r"\u{9b}\u{202e}");
    }
}
