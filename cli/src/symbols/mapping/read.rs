//! Reads a mapping file. R8 puts what ProGuard's format lacks into comments of JSON, each of which
//! is about the class or method above it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use proguard::ProguardRecord;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::{MappedClass, MappedMethod, R8Mapping};
use crate::text::printable_path;

const MAX_LINE_MIB: usize = 1;
const MAX_LINE_BYTES: usize = MAX_LINE_MIB << 20;
/// What R8 gives as the file of a class that it made.
const NO_FILE: &str = "R8$$SyntheticClass";

impl R8Mapping {
    /// Checks the whole file, and keeps the methods of the `wanted` classes.
    pub fn read(path: &Path, wanted: &FxHashSet<&str>) -> Result<Self> {
        let reader = MappingReader { mapping: Self::default(), wanted, class: None, method: None };
        let name = printable_path(path);
        reader.read(path).with_context(|| format!("cannot read the mapping {name}"))
    }
}

struct MappingReader<'a> {
    mapping: R8Mapping,
    wanted: &'a FxHashSet<&'a str>,
    /// The original and the new name of the class that lines are about.
    class: Option<(Rc<str>, String)>,
    /// The new name of the method on the last line, if it was kept.
    method: Option<String>,
}

impl MappingReader<'_> {
    fn read(mut self, path: &Path) -> Result<R8Mapping> {
        let mut input = BufReader::new(File::open(path)?);
        let (mut text, mut number) = (Vec::new(), 0_u64);
        while input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut text)? > 0 {
            let next = number + 1;
            ensure!(
                text.len() < MAX_LINE_BYTES,
                "line {next}: it is longer than {MAX_LINE_MIB} MiB"
            );
            for line in text.trim_ascii_end().split(|&byte| byte == b'\r') {
                number += 1;
                self.add_line(line).with_context(|| format!("line {number}"))?;
            }
            self.mapping.file_bytes += text.len() as u64;
            text.clear();
        }
        let classes = self.mapping.classes.values_mut();
        classes.flat_map(|class| class.methods.values_mut()).for_each(|lines| spread_marks(lines));
        Ok(self.mapping)
    }

    fn add_line(&mut self, bytes: &[u8]) -> Result<()> {
        let line = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
        if line.is_empty() {
            return Ok(());
        }
        if let Some(comment) = line.strip_prefix(b"#") {
            self.add_comment(comment);
            return Ok(());
        }
        ensure!(str::from_utf8(line).is_ok() && !line.contains(&0), "it is not UTF-8 text");
        self.method = None;
        // The parser tells a member from a class by its indentation.
        let indent: &[u8] = if line.ends_with(b":") { b"" } else { b" " };
        match (ProguardRecord::try_parse(&[indent, line].concat()), &self.class) {
            (Ok(ProguardRecord::Class { original, obfuscated }), _) => {
                if self.wanted.contains(obfuscated) {
                    let class =
                        MappedClass { original: original.into(), methods: FxHashMap::default() };
                    self.mapping.classes.insert(obfuscated.into(), class);
                }
                let original = Rc::<str>::from(original);
                self.mapping.original_names.insert(obfuscated.into(), original.clone());
                self.class = Some((original, obfuscated.into()));
            }
            (
                Ok(ProguardRecord::Method {
                    original,
                    obfuscated,
                    arguments,
                    original_class,
                    line_mapping,
                    ..
                }),
                Some((own_class, new_name)),
            ) => {
                let Some(class) = self.mapping.classes.get_mut(new_name) else { return Ok(()) };
                class.methods.entry(obfuscated.into()).or_default().push(MappedMethod {
                    class: original_class.map_or_else(|| own_class.clone(), Into::into),
                    name: original.into(),
                    parameters: arguments.into(),
                    residual_descriptor: None,
                    lines: line_mapping.and_then(|lines| Some([lines.startline?, lines.endline?])),
                    original_first: line_mapping.and_then(|lines| lines.original_startline),
                    original_last: line_mapping.and_then(|lines| lines.original_endline),
                    is_synthesized: false,
                    is_outline: false,
                    outline_lines: Vec::new(),
                });
                self.method = Some(obfuscated.into());
            }
            (Ok(ProguardRecord::Field { original, .. }), Some(_)) if original != "->" => {}
            (Ok(_), None) => bail!("a member comes before any class"),
            _ => bail!("expected `old.Class -> new.Class:` or `type member(arguments) -> name`"),
        }
        Ok(())
    }

    /// A comment that is not one of R8's is free text.
    fn add_comment(&mut self, comment: &[u8]) {
        let Some((original, new_name)) = &self.class else { return };
        let Ok(fact) = serde_json::from_slice::<Value>(comment) else { return };
        if fact["id"] == "sourceFile"
            && let Some(file) = fact["fileName"].as_str()
        {
            let file = if file == NO_FILE { "" } else { file };
            self.mapping.files.insert(original.to_string(), file.into());
        } else if let Some((class, name)) =
            self.mapping.classes.get_mut(new_name).zip(self.method.as_ref())
            && let Some(method) = class.methods.get_mut(name).and_then(|lines| lines.last_mut())
        {
            mark(method, &fact);
        }
    }
}

fn mark(method: &mut MappedMethod, fact: &Value) {
    let pair =
        |(line, own): (&String, &Value)| Some((line.parse().ok()?, own.as_u64()?.try_into().ok()?));
    match fact["id"].as_str().and_then(|id| id.strip_prefix("com.android.tools.r8.")) {
        Some("synthesized") => method.is_synthesized = true,
        Some("outline") => (method.is_outline, method.is_synthesized) = (true, true),
        Some("residualsignature") => {
            method.residual_descriptor = fact["signature"].as_str().map(Into::into);
        }
        Some("outlineCallsite") => {
            let positions = fact["positions"].as_object().into_iter().flatten();
            method.outline_lines.extend(positions.filter_map(pair));
        }
        _ => {}
    }
}

/// R8 marks a method at only one of its ranges of lines.
fn spread_marks(methods: &mut [MappedMethod]) {
    let signature = |m: &MappedMethod| (m.class.clone(), m.name.clone(), m.parameters.clone());
    let mut is_outline_by_signature = FxHashMap::<_, bool>::default();
    for method in methods.iter().filter(|method| method.is_synthesized) {
        *is_outline_by_signature.entry(signature(method)).or_default() |= method.is_outline;
    }
    for method in methods {
        if let Some(&is_outline) = is_outline_by_signature.get(&signature(method)) {
            (method.is_synthesized, method.is_outline) = (true, is_outline);
        }
    }
}
