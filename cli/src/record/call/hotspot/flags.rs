//! Learns from outside whether a JVM's flags make a SIGQUIT useless or harmful.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use stackbeat_engine::Maps;

use super::libjvm::mapped_files;
use crate::record::call::folder::FileSystem;
use crate::record::call::process::Process;

/// Of a file of options or of counters.
const MOST_BYTES: u64 = 2 << 20;
const MOST_FILES: usize = 32;

#[derive(Default)]
pub struct Flags {
    pub disables_attach: bool,
    pub reduces_signal_usage: bool,
}

pub fn find(process: &Process, files: &FileSystem, maps: &Maps) -> Flags {
    let mut reader = OptionReader { files, flags: Flags::default(), files_left: MOST_FILES };
    let environment = process.read("environ").unwrap_or_default();
    let variable = |name: &[u8]| {
        let mut entries = environment.split(|&byte| byte == 0);
        entries.find_map(|entry| entry.strip_prefix(name)).unwrap_or_default()
    };
    // In the JVM's own order, where the last one wins.
    reader.read_text(variable(b"JAVA_TOOL_OPTIONS="));
    reader.read_text(variable(b"JDK_JAVA_OPTIONS="));
    let command = process.read("cmdline").unwrap_or_default();
    command.split(|&byte| byte == 0).for_each(|word| reader.read_option(word));
    reader.read_text(variable(b"_JAVA_OPTIONS="));

    let mut flags = reader.flags;
    if let Some(can_attach) = says_it_can_attach(process, files, maps) {
        flags.disables_attach = !can_attach;
    }
    flags
}

struct OptionReader<'a> {
    files: &'a FileSystem<'a>,
    flags: Flags,
    files_left: usize,
}

impl OptionReader<'_> {
    fn read_text(&mut self, text: &[u8]) {
        let lines = text.split(|&byte| byte == b'\n');
        for line in lines.filter(|line| !line.trim_ascii_start().starts_with(b"#")) {
            for word in line.split(u8::is_ascii_whitespace) {
                let unquoted = word.iter().copied().filter(|byte| !b"\"'".contains(byte));
                self.read_option(&unquoted.collect::<Vec<_>>());
            }
        }
    }

    fn read_option(&mut self, word: &[u8]) {
        // A file of flags has them without the prefix.
        match word.strip_prefix(b"-XX:").unwrap_or(word) {
            b"+DisableAttachMechanism" => self.flags.disables_attach = true,
            b"-DisableAttachMechanism" => self.flags.disables_attach = false,
            b"+ReduceSignalUsage" | b"-Xrs" => self.flags.reduces_signal_usage = true,
            b"-ReduceSignalUsage" => self.flags.reduces_signal_usage = false,
            option => {
                let ways = [&b"@"[..], b"VMOptionsFile=", b"Flags="];
                if let Some(path) = ways.iter().find_map(|way| option.strip_prefix(*way)) {
                    self.read_file(path);
                }
            }
        }
    }

    fn read_file(&mut self, path: &[u8]) {
        let Some(left) = self.files_left.checked_sub(1) else { return };
        self.files_left = left;
        self.read_text(&self.files.read(OsStr::from_bytes(path), MOST_BYTES).unwrap_or_default());
    }
}

/// The JVM's own word, from the counters that it shares unless told not to. It holds wherever the
/// flag came from, even for a program that makes its JVM through JNI.
fn says_it_can_attach(process: &Process, files: &FileSystem, maps: &Maps) -> Option<bool> {
    const NAME: &[u8] = b"sun.rt.jvmCapabilities\0";
    let (path, _) = mapped_files(maps).find(|&(path, is_deleted)| {
        let folder = path.parent().and_then(|it| it.file_name()).unwrap_or_default();
        !is_deleted
            && folder.as_bytes().starts_with(b"hsperfdata_")
            && path.ends_with(process.inner_pid.to_string())
    })?;
    let counters = files.read(files.inner_path(path)?, MOST_BYTES).ok()?;
    // A text counter's value follows its name, and this one's first digit is for attaching.
    let name = counters.windows(NAME.len()).position(|part| part == NAME)?;
    match counters.get(name + NAME.len())? {
        b'0' => Some(false),
        b'1' => Some(true),
        _ => None,
    }
}
