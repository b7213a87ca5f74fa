//! A method's parameters, as its source would list them.
//!
//! How a type is spelt depends only on the method's class, and never on which overloads were
//! sampled. So two types never read the same, and a method has one name in every run.

use itertools::Itertools;

use super::stable_names;

/// The JVM's own limit.
const MAX_PARAMETERS: usize = 255;

/// The types that need no package anywhere, by package. No name comes twice.
const FAMILIAR: [(&str, &str); 3] = [
    (
        "java.lang",
        "Boolean Byte CharSequence Character Class ClassLoader Comparable Double Enum Error \
         Exception Float Integer Iterable Long Number Object Runnable Short String StringBuffer \
         StringBuilder Thread Throwable Void",
    ),
    (
        "java.util",
        "ArrayList Collection Comparator Deque HashMap HashSet Iterator List Map Optional Queue Set",
    ),
    ("java.util.function", "BiConsumer BiFunction Consumer Function Predicate Supplier"),
];

/// The types in a descriptor such as `(Ljava/lang/String;[I)V`, as in `java.lang.String,int[]`.
/// `None` if it is malformed or cut. `rename` may replace the name of a class.
pub fn parameters<'a>(
    descriptor: &str,
    rename: impl Fn(&str) -> Option<&'a str>,
) -> Option<String> {
    let (mut rest, mut types) = (descriptor.strip_prefix('(')?, Vec::new());
    while !rest.starts_with(')') {
        if types.len() == MAX_PARAMETERS {
            return None;
        }
        let element = rest.trim_start_matches('[');
        let brackets = "[]".repeat(rest.len() - element.len());
        let (code, after) = element.split_at_checked(1)?;
        rest = after;
        types.push(if code == "L" {
            let (class, after) = after.split_once(';').filter(|(class, _)| !class.is_empty())?;
            rest = after;
            let class = class.replace('/', ".");
            format!("{}{brackets}", rename(&class).unwrap_or(&class))
        } else {
            format!("{}{brackets}", primitive(code)?)
        });
    }
    Some(types.join(","))
}

const PRIMITIVES: [(&str, &str); 8] = [
    ("Z", "boolean"),
    ("B", "byte"),
    ("C", "char"),
    ("S", "short"),
    ("I", "int"),
    ("J", "long"),
    ("F", "float"),
    ("D", "double"),
];

fn primitive(code: &str) -> Option<&'static str> {
    PRIMITIVES.iter().find(|(known, _)| *known == code).map(|(_, name)| *name)
}

/// The [`parameters`] of a method of `class`, as in `(String, int[])`.
pub fn shown(parameters: &str, class: &str) -> String {
    let own_package = split_package(class).0;
    let types = parameters.split_terminator(',').map(|name| {
        let (element, brackets) = name.split_at(name.find('[').unwrap_or(name.len()));
        shortened(&stable_names::class(element.trim()), own_package) + brackets
    });
    format!("({})", types.format(", "))
}

/// A class in no package gets a leading dot where its bare name would mean another.
fn shortened(class: &str, own_package: &str) -> String {
    if PRIMITIVES.iter().any(|(_, name)| *name == class) {
        return class.into();
    }
    let (package, name) = split_package(class);
    let familiar = FAMILIAR.iter().find(|(_, names)| names.split(' ').any(|it| it == name));
    let implied = familiar.map_or(own_package, |(package, _)| package);
    if package == implied { name.into() } else { format!("{package}.{name}") }
}

fn split_package(class: &str) -> (&str, &str) {
    class.rsplit_once('.').unwrap_or(("", class))
}
