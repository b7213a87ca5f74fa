//! Reads `STACKBEAT_OPTIONS`, and adds to it what the process's descendants need to know.

use std::ffi::{CStr, CString, OsString, c_char};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use stackbeat_sampler::{Nanos, now_ns, sys};

const PREFIX: &[u8] = b"STACKBEAT_OPTIONS=";
const ORIGIN_OPTION: &str = "origin=";

/// The first process that was started with these options.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub pid: u32,
    pub start_ns: Nanos,
    /// Where a relative path starts, since a daemon changes directory.
    pub folder: PathBuf,
}

impl Origin {
    pub fn here() -> Self {
        let folder = std::env::current_dir().unwrap_or_default();
        Self { pid: sys::process_id(), start_ns: now_ns(), folder }
    }

    /// The folder is in hexadecimal, as it may have commas.
    fn option(&self) -> String {
        let bytes = self.folder.as_os_str().as_bytes().iter();
        let folder = String::from_iter(bytes.map(|byte| format!("{byte:02x}")));
        format!("{ORIGIN_OPTION}{}:{}:{folder}", self.pid, self.start_ns.0)
    }

    fn parse(option: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(option).ok()?.strip_prefix(ORIGIN_OPTION)?.split(':');
        let (pid, start_ns) = (parts.next()?.parse().ok()?, Nanos(parts.next()?.parse().ok()?));
        let byte = |digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok();
        let folder = parts.next()?.as_bytes().chunks(2).map(byte).collect::<Option<_>>()?;
        Some(Self { pid, start_ns, folder: OsString::from_vec(folder).into() })
    }
}

pub struct Variable {
    /// Without the origin, and without the space that a file of settings may leave around each.
    pub options: Vec<u8>,
    /// `None` in the first process.
    pub origin: Option<Origin>,
}

/// The variable's place in the list, and its value.
fn find() -> Option<(&'static AtomicPtr<c_char>, &'static [u8])> {
    unsafe extern "C" {
        static mut environ: *const AtomicPtr<c_char>;
    }
    // SAFETY: this reads as `getenv` does: the list is null, or holds terminated strings up to a
    // null pointer. The callers use the result at once.
    unsafe {
        let list = Some(environ).filter(|list| !list.is_null())?;
        let places = (0..).map(|index| &*list.add(index));
        places
            .map_while(|place| Some((place, CStr::from_ptr(place.load(Acquire).as_ref()?))))
            .find_map(|(place, text)| Some((place, text.to_bytes().strip_prefix(PREFIX)?)))
    }
}

/// `setenv` will not do: it can move the list under another thread, and shells have their own.
fn replace(value: &[u8]) {
    if let Some(((place, _), text)) = find().zip(CString::new([PREFIX, value].concat()).ok()) {
        place.store(text.into_raw(), Release);
    }
}

/// Whether the variable has a value that may be followed. It allocates nothing.
pub fn is_set() -> bool {
    // SAFETY: it takes any key. A setuid program must not write where its caller says.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    !is_privileged && find().is_some_and(|(_, value)| !value.trim_ascii().is_empty())
}

/// Keeps the programs that this one runs from starting.
pub fn clear() {
    replace(b"");
}

impl Variable {
    pub fn read() -> Self {
        Self::parse(find().map(|(_, value)| value).unwrap_or_default())
    }

    fn parse(value: &[u8]) -> Self {
        let all = value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
        let options = Vec::from_iter(all.clone().filter(|option| Origin::parse(option).is_none()));
        Self { options: options.join(&b','), origin: all.filter_map(Origin::parse).next() }
    }

    /// Tells the programs that this one runs that they are not the first.
    pub fn pass_on(&self, origin: &Origin) {
        replace(&[&self.options, origin.option().as_bytes()].join(&b','));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_origin_with_any_folder_comes_back_from_among_options_with_stray_space() {
        let folder = OsString::from_vec(b"/a,b:c=\xff".into()).into();
        let origin = Origin { pid: 7, start_ns: Nanos(9), folder };
        let value = format!("file=my app.sbt, {}, rate=5\r\n", origin.option());
        let variable = Variable::parse(value.as_bytes());
        assert_eq!(variable.options, b"file=my app.sbt,rate=5");
        assert_eq!(variable.origin, Some(origin));
    }
}
