//! R8 and ProGuard mapping files, which hold the names that Java code had before it was shrunk.
//!
//! The `proguard` crate parses the lines. Its own lookup is not used: for a frame with no line it
//! picks the first of the methods that share a name, and a profile must not guess.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use proguard::ProguardRecord;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::abridge::ELLIPSIS;
use crate::text::printable_path;

const MAX_LINE_BYTES: usize = 1 << 20;
/// How many methods an ambiguous frame is named after.
const MAX_CANDIDATES: usize = 4;

#[derive(Default)]
pub struct Mapping {
    /// The wanted classes, by their new names.
    classes: FxHashMap<String, Class>,
    /// Source files by the original names of all classes, as any may have been inlined.
    files: FxHashMap<String, String>,
}

struct Class {
    original: String,
    /// By their new names, in the file's order.
    methods: FxHashMap<String, Vec<Method>>,
}

struct Method {
    class: String,
    name: String,
    /// The first and last line in the shrunk code.
    lines: Option<[usize; 2]>,
    original_first: Option<usize>,
    original_last: Option<usize>,
}

/// A frame as the source has it.
pub struct Original {
    /// `package.Class.method`, or several of them with `|` between.
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// The original and the new name of the class that lines are about.
type Section = Option<(String, String)>;

impl Mapping {
    /// Checks the whole file, and keeps the methods of the `wanted` classes.
    pub fn read(path: &Path, wanted: &FxHashSet<&str>) -> Result<Self> {
        let read = || {
            let mut input = BufReader::new(File::open(path)?);
            let (mut mapping, mut section, mut text) = (Self::default(), None, Vec::new());
            let mut number = 0_u64;
            while input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut text)? > 0 {
                ensure!(
                    text.len() < MAX_LINE_BYTES,
                    "line {}: it is longer than {} MiB",
                    number + 1,
                    MAX_LINE_BYTES >> 20
                );
                for line in text.trim_ascii_end().split(|&byte| byte == b'\r') {
                    number += 1;
                    mapping
                        .add_line(line, &mut section, wanted)
                        .with_context(|| format!("line {number}"))?;
                }
                text.clear();
            }
            anyhow::Ok(mapping)
        };
        read().with_context(|| format!("cannot read the mapping {}", printable_path(path)))
    }

    /// Whether it has none of the wanted classes.
    pub fn is_empty(&self) -> bool {
        self.classes.is_empty()
    }

    /// What a frame stands for, outermost first. `line` is 0 if it is unknown.
    pub fn originals(&self, class: &str, method: &str, line: u32) -> Option<Vec<Original>> {
        let class = self.classes.get(class)?;
        let Some(methods) = class.methods.get(method) else {
            return Some(vec![self.original(&class.original, method, line)]);
        };
        // Inlined calls share their lines with their callers, which follow them.
        let is_inlined = |inner: &Method, outer: &Method| {
            inner.lines.is_some() && inner.lines == outer.lines && outer.original_first.is_some()
        };
        let chains = Vec::from_iter(methods.chunk_by(is_inlined));
        let covers =
            |[first, last]: [usize; 2]| line != 0 && (first..=last).contains(&(line as usize));
        let covering = chains.iter().copied().filter(|chain| chain[0].lines.is_some_and(covers));
        let unnumbered =
            chains.iter().copied().filter(|chain| line != 0 && chain[0].lines.is_none());
        let mut choices = [covering.collect(), unnumbered.collect::<Vec<_>>()].into_iter();
        Some(match choices.find(|choice| !choice.is_empty()).as_deref() {
            Some([chain]) => {
                let restore = |m: &Method| self.original(&m.class, &m.name, m.original_line(line));
                chain.iter().rev().map(restore).collect()
            }
            several => vec![self.any_of(several.unwrap_or(&chains))],
        })
    }

    /// One frame for all that it could be. Inlined calls are unknown then.
    fn any_of(&self, chains: &[&[Method]]) -> Original {
        let outermost = chains.iter().filter_map(|chain| chain.last());
        let mut names = Vec::from_iter(outermost.map(|m| (m.class.as_str(), m.name.as_str())));
        names.sort_unstable();
        names.dedup();
        let mut original = self.original(names[0].0, names[0].1, 0);
        for pair in names.windows(2).take(MAX_CANDIDATES - 1) {
            let ((last_class, _), (class, name)) = (pair[0], pair[1]);
            original.name +=
                &if class == last_class { format!("|{name}") } else { format!("|{class}.{name}") };
        }
        if names.len() > MAX_CANDIDATES {
            original.name.extend(['|', ELLIPSIS]);
        }
        original
    }

    fn original(&self, class: &str, method: &str, line: u32) -> Original {
        let outer = class.split('$').next().unwrap_or(class);
        let file = self.files.get(class).or_else(|| self.files.get(outer)).cloned();
        let by_convention = || format!("{}.java", outer.rsplit('.').next().unwrap_or(outer));
        Original {
            name: format!("{class}.{method}"),
            file: file.unwrap_or_else(by_convention),
            line,
        }
    }

    fn add_line(
        &mut self,
        bytes: &[u8],
        section: &mut Section,
        wanted: &FxHashSet<&str>,
    ) -> Result<()> {
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if line.is_empty() || line.starts_with(b"#") {
            self.files.extend(
                section.as_ref().and_then(|(class, _)| Some((class.clone(), source_file(line)?))),
            );
            return Ok(());
        }
        ensure!(str::from_utf8(line).is_ok() && !line.contains(&0), "it is not UTF-8 text");
        // The parser tells a member from a class by its indentation.
        let indent: &[u8] = if line.ends_with(b":") { b"" } else { b" " };
        match (ProguardRecord::try_parse(&[indent, line].concat()), &*section) {
            (Ok(ProguardRecord::Class { original, obfuscated }), _) => {
                if wanted.contains(obfuscated) {
                    let class = Class { original: original.into(), methods: FxHashMap::default() };
                    self.classes.insert(obfuscated.into(), class);
                }
                *section = Some((original.into(), obfuscated.into()));
            }
            (
                Ok(ProguardRecord::Method {
                    original,
                    obfuscated,
                    original_class,
                    line_mapping,
                    ..
                }),
                Some((own_class, new_name)),
            ) => {
                let Some(class) = self.classes.get_mut(new_name) else { return Ok(()) };
                class.methods.entry(obfuscated.into()).or_default().push(Method {
                    class: original_class.unwrap_or(own_class).into(),
                    name: original.into(),
                    lines: line_mapping.and_then(|lines| Some([lines.startline?, lines.endline?])),
                    original_first: line_mapping.and_then(|lines| lines.original_startline),
                    original_last: line_mapping.and_then(|lines| lines.original_endline),
                });
            }
            (Ok(ProguardRecord::Field { original, .. }), Some(_)) if original != "->" => {}
            (Ok(_), None) => bail!("a member comes before any class"),
            _ => bail!("expected `old.Class -> new.Class:` or `type member(arguments) -> name`"),
        }
        Ok(())
    }
}

impl Method {
    /// `line` is in `self.lines`, if there are any.
    fn original_line(&self, line: u32) -> u32 {
        let original = match (self.original_first, self.original_last, self.lines) {
            (None, ..) => return line,
            (Some(first), Some(last), Some([start, _])) => {
                first.saturating_add(line as usize - start).min(last)
            }
            (Some(first), ..) => first,
        };
        original.try_into().unwrap_or(0)
    }
}

/// The file that a comment of R8's says its class is from.
fn source_file(comment: &[u8]) -> Option<String> {
    let fact: serde_json::Value = serde_json::from_slice(comment.strip_prefix(b"#")?).ok()?;
    fact["fileName"].as_str().filter(|_| fact["id"] == "sourceFile").map(Into::into)
}
