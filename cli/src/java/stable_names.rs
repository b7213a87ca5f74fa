//! Classes that are made at run time have an address, a serial number or random letters in their
//! names. Without those, a piece of code has the same name in every run.

use crate::text::file_name;

/// Shorter ones are names that an obfuscator could give, such as `X.0x1` or `X.123`.
const FEWEST_ADDRESS_DIGITS: usize = 8;
const FEWEST_HASH_DIGITS: usize = 5;

/// How a generator makes the part of a name that differs between runs.
#[derive(Clone, Copy)]
enum Serial {
    Decimal,
    /// A hash code, with `_2` and so on after a clash.
    Hexadecimal,
    /// Byte Buddy's random letters and digits, or a random number.
    Random,
}

/// What comes before a serial in a class's name. The serial ends at the next `$`.
const CLASS_MARKERS: [(&str, Serial); 19] = [
    ("$$Lambda$", Serial::Decimal),
    ("java.lang.invoke.LambdaForm$MH", Serial::Decimal),
    ("java.lang.invoke.LambdaForm$DMH", Serial::Decimal),
    ("java.lang.invoke.LambdaForm$BMH", Serial::Decimal),
    (".reflect.GeneratedMethodAccessor", Serial::Decimal),
    (".reflect.GeneratedConstructorAccessor", Serial::Decimal),
    (".reflect.GeneratedSerializationConstructorAccessor", Serial::Decimal),
    ("CGLIB$$", Serial::Hexadecimal),
    ("CGLIB$$FastClass$$", Serial::Decimal),
    ("ByGuice$$", Serial::Hexadecimal),
    ("_$$_jvst", Serial::Hexadecimal),
    ("_$$_javassist_", Serial::Decimal),
    ("$ByteBuddy$", Serial::Random),
    ("$auxiliary$", Serial::Random),
    ("$MockitoMock$", Serial::Random),
    ("$HibernateProxy$", Serial::Random),
    ("$HibernateBasicProxy$", Serial::Random),
    ("$HibernateInstantiator$", Serial::Random),
    ("$HibernateAccessOptimizer$", Serial::Random),
];

/// The same in the name of a method that Byte Buddy adds.
const METHOD_MARKERS: [(&str, Serial); 2] =
    [("$accessor$", Serial::Random), ("$original$", Serial::Random)];

impl Serial {
    fn fits(self, text: &str) -> bool {
        match self {
            Self::Decimal => is_number(text, 10),
            Self::Hexadecimal => text.split('_').all(|part| is_number(part, 16)),
            Self::Random => {
                let is_word = text.len() == 8 && text.bytes().all(|it| it.is_ascii_alphanumeric());
                is_word || text.len() >= FEWEST_HASH_DIGITS && is_number(text, 10)
            }
        }
    }
}

/// `name` is like `package.Class$Inner`.
pub fn class(name: &str) -> String {
    let name = without_serials(without_hidden_suffix(name), &CLASS_MARKERS);
    let mut previous = "";
    let parts = name.split('.').map(|part| {
        let stem = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let is_in_jdk = std::mem::replace(&mut previous, part) == "jdk";
        let is_proxy = stem == "$Proxy" || is_in_jdk && matches!(stem, "proxy" | "MHProxy");
        if is_proxy { stem } else { part }
    });
    Vec::from_iter(parts).join(".")
}

pub fn method(name: &str) -> String {
    match name.rsplit_once('$') {
        // CGLIB numbers methods in the order that reflection gives, which varies.
        Some((stem, serial)) if stem.starts_with("CGLIB$") && is_number(serial, 10) => stem.into(),
        _ => without_serials(name, &METHOD_MARKERS),
    }
}

/// The source file of a class whose stable name is `stable_class`. Its folder came from the class's
/// name, and a generator may have named the file after the class.
pub fn file(path: &str, stable_class: &str) -> String {
    if path.is_empty() {
        return String::new();
    }
    let package = &stable_class[..stable_class.rfind('.').map_or(0, |dot| dot + 1)];
    let name = file_name(path);
    let (stem, extension) = name.split_at(name.rfind('.').unwrap_or(name.len()));
    class(&format!("{package}{stem}")).replace('.', "/") + extension
}

/// HotSpot ends the name of a hidden class with its address, and before Java 15 may use a hash code.
/// The separator is `+` inside the JVM and `/` outside, which a trace stores as `.`.
fn without_hidden_suffix(name: &str) -> &str {
    let Some((stem, suffix)) = name.rsplit_once(['+', '/', '.']) else { return name };
    let is_hidden = match suffix.strip_prefix("0x") {
        Some(address) => address.len() >= FEWEST_ADDRESS_DIGITS && is_number(address, 16),
        None => is_number(suffix, 10) && (suffix.len() >= FEWEST_HASH_DIGITS || stem.contains('$')),
    };
    if is_hidden && !stem.is_empty() { stem } else { name }
}

/// One generator may extend the class of another, so a name can hold several serials.
fn without_serials(name: &str, markers: &[(&str, Serial)]) -> String {
    let mut stable = String::with_capacity(name.len());
    let mut kept_from = 0;
    let mut serials = Vec::new();
    for &(marker, serial) in markers {
        for (at, _) in name.match_indices(marker) {
            let start = at + marker.len();
            let length = name[start..].find('$').unwrap_or(name.len() - start);
            if serial.fits(&name[start..start + length]) {
                serials.push(at + marker.trim_end_matches(['$', '_']).len()..start + length);
            }
        }
    }
    serials.sort_by_key(|serial| serial.start);
    for serial in serials {
        stable += &name[kept_from..serial.start.max(kept_from)];
        kept_from = serial.end.max(kept_from);
    }
    stable + &name[kept_from..]
}

fn is_number(text: &str, radix: u32) -> bool {
    !text.is_empty() && text.chars().all(|digit| digit.is_digit(radix))
}
