//! What a trace calls this process. Arguments often hold secrets, so they are there only on request.

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// It is that of the program's file. `argv[0]` will not do, as servers write their titles there.
pub fn name() -> Vec<u8> {
    let path = executed_path().unwrap_or_default();
    let file = path.file_name().unwrap_or_default().as_bytes();
    // Every Android app is a fork of this program, and has its package for a title.
    if file.starts_with(b"app_process") {
        let title = command_line();
        let package = title.split(|&byte| byte == b' ').next().filter(|word| !word.is_empty());
        return package.unwrap_or(file).into();
    }
    file.into()
}

/// The path that was given to `exec`, which the kernel keeps beyond the reach of a title.
fn executed_path() -> Option<PathBuf> {
    // SAFETY: the entry is 0, or a terminated string that lasts as long as the process.
    let given = unsafe {
        let text = libc::getauxval(libc::AT_EXECFN) as *const c_char;
        (!text.is_null()).then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(text).to_bytes())))
    };
    // `/proc/self/exe`, and the paths of `fexecve`, name no program.
    let telling = given.filter(|path| !path.starts_with("/proc") && !path.starts_with("/dev/fd"));
    telling.map(Into::into).or_else(|| std::env::current_exe().ok()).or(given.map(Into::into))
}

pub fn command_line() -> Vec<u8> {
    let arguments = Vec::from_iter(std::env::args_os().map(OsStringExt::into_vec));
    if !arguments.is_empty() {
        return arguments.join(&b' ');
    }
    // Only glibc tells a library of the arguments. A title is padded with zeros.
    let list = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    Vec::from_iter(list.split(|&byte| byte == 0).filter(|item| !item.is_empty())).join(&b' ')
}
