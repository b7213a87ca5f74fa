//! Says what each frame is in the source: one function, and one more for each inlined call.

use super::Function;
use super::merge::{MergedTraces, RawFrame};
use crate::symbols::Binaries;
use crate::symbols::mapping::ShrunkFrame;
use crate::text::{file_name, printable};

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
    pub fn java(name: String, file: String, line: u32) -> Self {
        Self { file, line, is_java: true, ..Self::bare(name, "") }
    }

    /// What to look up in a mapping, if this is Java.
    pub fn shrunk(&self) -> Option<ShrunkFrame<'_>> {
        ShrunkFrame::new(&self.function.name, self.line).filter(|_| self.is_java)
    }
}

/// By frame.
pub fn of_all(merged: &MergedTraces) -> Vec<Vec<Source>> {
    merged.frames.values.iter().map(|frame| of(frame, &merged.binaries)).collect()
}

/// Outermost first, and never none.
fn of(frame: &RawFrame, binaries: &Binaries) -> Vec<Source> {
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
        let start = binary.module.function_at(*probe).unwrap_or(*address);
        return vec![Source::bare(format!("{}+{start:#x}", file_name(&module)), &module)];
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
