//! Says what each frame is in the source: one function, and one more for each inlined call.

use std::path::Path;

use anyhow::Result;

use super::Function;
use super::merge::RawFrame;
use crate::symbols::Binaries;
use crate::symbols::mapping::Mapping;
use crate::text::{file_name, printable, printable_path};

#[derive(Clone)]
pub struct Source {
    pub function: Function,
    pub file: String,
    pub line: u32,
    is_java: bool,
}

impl Source {
    pub fn bare(name: String, module: &str) -> Self {
        let function = Function { name, module: module.into() };
        Self { function, file: String::new(), line: 0, is_java: false }
    }

    /// A Java method is in no module, so that it is one function however it was run.
    fn java(name: String, file: String, line: u32) -> Self {
        Self { file, line, is_java: true, ..Self::bare(name, "") }
    }

    fn class_and_method(&self) -> Option<(&str, &str)> {
        self.function.name.rsplit_once('.').filter(|_| self.is_java)
    }
}

/// Outermost first, and never none.
pub fn of(frame: &RawFrame, binaries: &Binaries) -> Vec<Source> {
    let (binary, address, probe) = match frame {
        RawFrame::Named(name) => return vec![Source::bare(name.clone(), "")],
        RawFrame::Java { method, file, line } => {
            return vec![Source::java(method.clone(), file.clone(), *line)];
        }
        RawFrame::Code { binary, address, probe } => (&binaries.list[*binary], address, probe),
    };
    let module = printable(&binary.module.path);
    let found = binary.symbols[probe].as_deref().unwrap_or_default();
    if found.is_empty() {
        return vec![Source::bare(format!("{}+{address:#x}", file_name(&module)), &module)];
    }
    let sources = found.iter().map(|found| {
        let (name, file, line) = (printable(&found.function), printable(&found.file), found.line);
        if binary.holds_java() && name.contains('.') {
            Source::java(name, file, line)
        } else {
            Source { file, line, ..Source::bare(name, &module) }
        }
    });
    sources.collect()
}

/// Gives Java frames the names that they had before R8 or ProGuard. Returns a warning.
pub fn restore(frames: &mut [Vec<Source>], path: &Path) -> Result<Option<String>> {
    let methods = frames.iter().flatten().filter_map(Source::class_and_method);
    let mapping = Mapping::read(path, &methods.map(|(class, _)| class).collect())?;
    let originals = |source: &Source| {
        let (class, method) = source.class_and_method()?;
        let originals = mapping.originals(class, method, source.line)?.into_iter();
        Some(Vec::from_iter(originals.map(|original| {
            let [name, file] =
                [original.name, original.file].map(|text| printable(text.as_bytes()));
            Source::java(name, file, original.line)
        })))
    };
    for sources in frames {
        let restored = |source: Source| originals(&source).unwrap_or_else(|| vec![source]);
        *sources = sources.drain(..).flat_map(restored).collect();
    }
    let name = printable_path(path);
    Ok(mapping.is_empty().then(|| format!("{name} names none of the sampled Java classes")))
}
