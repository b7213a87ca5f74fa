//! V8 names a function's code after the tier that compiled it, as in `JS:~parse` and `JS:*parse`.

/// Before Node.js 20, the prefix differs between the tiers too.
const PREFIXES: [&str; 4] = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:"];
/// Interpreted, baseline, Maglev and TurboFan. A `'` marks code for one closure, and an `o` code
/// that replaces a running loop.
const TIERS: [&str; 10] = ["~", "^", "+'", "+", "*'", "*", "o+'", "o+", "o*'", "o*"];

/// The one name of all tiers of a JavaScript function. Any other name stays as it is.
pub fn without_tier(name: String) -> String {
    let Some(rest) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) else {
        return name;
    };
    format!("JS:{}", TIERS.iter().find_map(|tier| rest.strip_prefix(tier)).unwrap_or(rest))
}
