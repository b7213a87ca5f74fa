//! Turns linker names into the names in the source.

use std::fmt::{self, Write};

use crate::text::ELLIPSIS;

/// A short mangled name can stand for a text of any length. Past this it stays mangled.
const MAX_NAME_BYTES: usize = 16 << 10;

/// What compilers and linkers append to the pieces and copies of one function.
const CLONE_MARKS: [&str; 9] =
    ["cold", "part", "isra", "constprop", "lto_priv", "localalias", "llvm", "__uniq", "abi0"];

pub fn is_mangled(name: &[u8]) -> bool {
    name.starts_with(b"_Z") || name.starts_with(b"_R")
}

/// The demangled name, without Rust's hash, a C++ return type or a clone's suffix.
pub fn readable(name: &[u8]) -> Vec<u8> {
    let Ok(name) = str::from_utf8(name) else { return name.to_vec() };
    if let Some(target) = name.strip_suffix("@plt") {
        return (demangled(target).unwrap_or_else(|| target.into()) + "@plt").into_bytes();
    }
    let name = without_clone_suffix(name);
    demangled(name).unwrap_or_else(|| name.into()).into_bytes()
}

/// The symbol without a clone's suffix.
pub fn stem(symbol: &[u8]) -> &[u8] {
    str::from_utf8(symbol).map_or(symbol, |name| without_clone_suffix(name).as_bytes())
}

/// Whether `symbol` can be the function that DWARF calls `name`. GCC gives a static C++ function
/// only its last identifier there.
pub fn is_symbol_of(symbol: &[u8], name: &[u8]) -> bool {
    let until = |text: &[u8], end| text.iter().take_while(|&&byte| byte != end).count();
    if symbol == name || !is_mangled(symbol) {
        return symbol[..until(symbol, b'.')] == name[..until(name, b'.')];
    }
    if is_mangled(name) {
        return readable(symbol) == readable(name);
    }
    let identifier = String::from_utf8_lossy(&name[..until(name, b'<')]);
    let identifier = identifier.trim_start_matches('~');
    // Operators and lambdas are mangled without their names.
    identifier.is_empty()
        || identifier.starts_with("operator")
        || String::from_utf8_lossy(symbol).contains(&format!("{}{identifier}", identifier.len()))
}

/// `package.Class.method`. With full debug information, ART writes its return type before that and
/// its parameters after.
pub fn java(name: &[u8]) -> Vec<u8> {
    let Some(parameters) = name.iter().position(|&byte| byte == b'(') else { return name.to_vec() };
    name[..parameters].rsplit(|&byte| byte == b' ').next().unwrap_or(name).to_vec()
}

fn without_clone_suffix(name: &str) -> &str {
    let starts_suffix = |&dot: &usize| {
        let word = name[dot + 1..].split('.').next().unwrap_or_default();
        // Rust's older mangling writes `::` as two dots.
        dot > 0 && !name[..dot].ends_with('.') && CLONE_MARKS.contains(&word)
    };
    name.match_indices('.').map(|(dot, _)| dot).find(starts_suffix).map_or(name, |dot| &name[..dot])
}

fn demangled(name: &str) -> Option<String> {
    if !is_mangled(name.as_bytes()) {
        return None;
    }
    let mut text = BoundedText(String::new());
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        write!(text, "{rust:#}").ok()?;
    } else {
        let options = cpp_demangle::DemangleOptions::new().no_return_type();
        let (symbol, unread) = cpp_demangle::Symbol::with_tail(name.as_bytes()).ok()?;
        symbol.structured_demangle(&mut text, &options).ok()?;
        // The crate cannot read some of GCC's `enable_if` signatures, but the name comes first.
        if !unread.is_empty() {
            write!(text, "({ELLIPSIS})").ok()?;
        }
    }
    Some(text.0)
}

struct BoundedText(String);

impl Write for BoundedText {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > MAX_NAME_BYTES {
            return Err(fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::readable;

    #[test]
    fn gives_the_name_in_the_source() {
        for (linker_name, expected) in [
            ("main", "main"),
            ("parse.part.0.cold", "parse"),
            ("runtime.main", "runtime.main"),
            ("_ZN3geo4areaEd.isra.0", "geo::area(double)"),
            ("_Znwm@plt", "operator new(unsigned long)@plt"),
            ("_ZN4demo4spin17h0123456789abcdefE.llvm.42", "demo::spin"),
            ("_RNvCs1234_4demo4spin", "demo::spin"),
            (
                "_Z4sameIcEN9__gnu_cxx11__enable_ifIXsrSt9__is_charIT_E7__valueEbE6__typeES3_",
                "same<char>(…)",
            ),
            ("_Znot mangled", "_Znot mangled"),
        ] {
            assert_eq!(String::from_utf8(readable(linker_name.as_bytes())).unwrap(), expected);
        }
    }
}
