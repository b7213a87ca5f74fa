//! Tells a report that we wrote earlier, which a new one may replace, from any other file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;

use flate2::bufread::GzDecoder;

/// Holds the title and the warnings that some formats have before their maker's name.
const HEAD_BYTES: u64 = 4 << 20;

/// How an export begins, and what comes later in its head.
const SIGNATURES: [(&str, &str); 4] = [
    ("<!doctype html>", "<title>Stackbeat</title>\n<style>"),
    ("# callgrind format\n", "\ncreator: stackbeat "),
    (r#"{"meta":"#, r#""importedFrom":"stackbeat "#),
    (r#"{"$schema":"#, r#""exporter":"stackbeat "#),
];

pub enum Earlier {
    Report,
    /// Lines of a name and a number. Folded stacks of one frame each are that, and so is much else.
    Table {
        last_name: String,
    },
    Other,
}

pub fn recognize(mut file: &File) -> io::Result<Earlier> {
    let mut head = Vec::new();
    file.take(HEAD_BYTES).read_to_end(&mut head)?;
    let text = String::from_utf8_lossy(&head);
    let is_signed =
        SIGNATURES.iter().any(|(start, mark)| text.starts_with(start) && text.contains(mark));
    if is_signed || is_for_people(&text) || is_pprof(&head) || is_perfetto(&head, file) {
        return Ok(Earlier::Report);
    }
    file.rewind()?;
    as_folded(BufReader::new(file))
}

/// The title is followed by two lines of summary.
fn is_for_people(text: &str) -> bool {
    let mut summary = text.lines().skip(1);
    let Some((first, second)) = summary.next().zip(summary.next()) else { return false };
    let is_diff = first.starts_with("Before: ") && second.starts_with("After: ");
    first.contains(" time in ") && (is_diff || second.starts_with("CPU time: "))
}

fn is_pprof(head: &[u8]) -> bool {
    let decoder = GzDecoder::new(head);
    decoder.header().and_then(|it| it.comment()).is_some_and(|it| it.starts_with(b"stackbeat "))
}

/// The second packet describes our track of notes. The first can have any length.
fn is_perfetto(head: &[u8], file: &File) -> bool {
    const PACKET: u8 = 0x0a;
    let [PACKET, rest @ ..] = head else { return false };
    let Ok(length) = prost::decode_length_delimiter(rest) else { return false };
    let mut second = [0; 64];
    file.read_at(&mut second, length as u64).is_ok()
        && String::from_utf8_lossy(&second).contains("Stackbeat notes")
}

/// The format has no header, so every line must be a stack and a weight. A line can be very long,
/// so only its end is kept.
fn as_folded(mut input: impl BufRead) -> io::Result<Earlier> {
    const LONGEST_WEIGHT: usize = " 18446744073709551615\n".len();
    let (mut has_stack, mut line, mut last_name) = (false, Vec::new(), String::new());
    while input.by_ref().take(HEAD_BYTES).read_until(b'\n', &mut line)? > 0 {
        let text = line.strip_suffix(b"\n");
        if text.unwrap_or(&line).iter().any(u8::is_ascii_control) {
            return Ok(Earlier::Other);
        }
        has_stack |= line.contains(&b';') || line.starts_with(b"[unsampled] ");
        let Some(text) = text else {
            line.drain(..line.len().saturating_sub(LONGEST_WEIGHT));
            continue;
        };
        let digits = text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
        match text[..text.len() - digits].strip_suffix(b" ").filter(|_| digits > 0) {
            Some(_) if has_stack => {}
            Some(name) => last_name = String::from_utf8_lossy(name).into(),
            None => return Ok(Earlier::Other),
        }
        line.clear();
    }
    Ok(match (line.is_empty(), has_stack) {
        (true, true) => Earlier::Report,
        (true, false) => Earlier::Table { last_name },
        (false, _) => Earlier::Other,
    })
}
