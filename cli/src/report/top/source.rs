//! A function's source, with the time beside each line.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use itertools::Itertools;

use crate::profile::call_tree::Weight;
use crate::profile::{Function, SourceLine};
use crate::report::PartView;
use crate::text::{printable, printable_path};

/// The lines that are shown on each side of one that has time.
const CONTEXT_LINES: usize = 2;
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_LINE_CHARACTERS: usize = 200;

/// Writes nothing for a file that is not at hand.
pub fn write(
    out: &mut dyn Write,
    view: PartView,
    function: u32,
    lines: impl Iterator<Item = (SourceLine, Weight)>,
) -> io::Result<()> {
    let PartView { profile, args, .. } = view;
    let mut files = BTreeMap::<u32, BTreeMap<usize, Weight>>::new();
    for (place, weight) in lines.filter(|(place, _)| place.file != 0 && place.line != 0) {
        files.entry(place.file).or_default().insert(place.line as usize, weight);
    }
    for (file, weights) in files {
        let name =
            with_package(&profile.functions[function as usize], &profile.files[file as usize]);
        // A pipe or a device could keep us waiting.
        let Some(path) =
            candidates(&name, &args.source_folders, &profile.files).find(|path| path.is_file())
        else {
            continue;
        };
        let shown = printable_path(&path);
        match read(&path, &weights) {
            Ok(text) => {
                let remark = if is_newer(&path, profile.start_unix_ns) {
                    ", which changed after the recording"
                } else {
                    ""
                };
                writeln!(out, "  Source: {shown}{remark}")?;
                write_lines(out, view, &text, &weights)?;
            }
            Err(cause) => writeln!(out, "  Source: cannot show {shown}: {cause}")?,
        }
    }
    Ok(())
}

/// A class file has only the name of its source, which lies in the folder of its package.
fn with_package(function: &Function, file: &str) -> PathBuf {
    let method = function
        .name
        .split('(')
        .next()
        .filter(|_| function.module.is_empty() && !file.contains('/'));
    let package = method.and_then(|method| method.rsplitn(3, '.').nth(2)).unwrap_or_default();
    Path::new(&package.replace('.', "/")).join(file)
}

/// The path as it is, and then in each folder every tail of it, the longest first. A tail that another
/// of the profile's `files` has too could lead to that one.
fn candidates(path: &Path, folders: &[PathBuf], files: &[String]) -> impl Iterator<Item = PathBuf> {
    let tails = std::iter::successors(Some(path.components()), |tail| {
        let mut shorter = tail.clone();
        shorter.next().map(|_| shorter)
    });
    let tails = tails.map(|tail| tail.as_path()).filter(|tail| tail.is_relative());
    let others = move || files.iter().map(Path::new).filter(move |&other| other != path);
    let tails = tails.filter(move |tail| !others().any(|other| other.ends_with(tail)));
    let moved = tails.cartesian_product(folders).map(|(tail, folder)| folder.join(tail));
    [path.into()].into_iter().chain(moved)
}

fn read(path: &Path, weights: &BTreeMap<usize, Weight>) -> io::Result<String> {
    let size = fs::metadata(path)?.len();
    if size > MAX_FILE_BYTES {
        return Err(io::Error::other(format!("it has more than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    // The files of `/proc` have no size, and some have no end.
    let mut bytes = Vec::new();
    File::open(path)?.take(size).read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned();
    match weights.last_key_value() {
        Some((&line, _)) if line > text.lines().count() => Err(io::Error::other(format!(
            "it has no line {line}, so the program is from another version"
        ))),
        _ => Ok(text),
    }
}

/// A trace that does not know its time has 0.
fn is_newer(path: &Path, start_unix_ns: u64) -> bool {
    let start = UNIX_EPOCH + Duration::from_nanos(start_unix_ns);
    start_unix_ns != 0
        && fs::metadata(path).and_then(|it| it.modified()).is_ok_and(|time| time > start)
}

fn write_lines(
    out: &mut dyn Write,
    view: PartView,
    text: &str,
    weights: &BTreeMap<usize, Weight>,
) -> io::Result<()> {
    let near = |&line: &usize| line.saturating_sub(CONTEXT_LINES)..=line + CONTEXT_LINES;
    let shown = BTreeSet::from_iter(weights.keys().flat_map(near));
    let figures = |ns| if ns > 0 { view.figures(ns) } else { String::new() };
    let row = |own: &str, total: &str, line: &str| format!("{own:>17}  {total:>17}  {line:>6}");
    writeln!(out, "{}", view.paint.bold(&row("Self", "Total", "Line")))?;
    let mut last = None;
    for (number, line) in (1..).zip(text.lines()).filter(|(number, _)| shown.contains(number)) {
        if last.replace(number).is_some_and(|last| last + 1 != number) {
            writeln!(out, "{}", view.paint.dim(&row("", "", "...")))?;
        }
        let Weight { self_ns, total_ns } = weights.get(&number).copied().unwrap_or_default();
        let code = String::from_iter(line.chars().take(MAX_LINE_CHARACTERS)).replace('\t', "    ");
        let start = row(&figures(self_ns), &figures(total_ns), &number.to_string());
        writeln!(out, "{}", format!("{start}  {}", printable(code.as_bytes())).trim_end())?;
    }
    Ok(())
}
