//! Shortens the names of templates and generics for tables and labels, where they would bury the
//! function's own name. Exports keep names whole.

use std::borrow::Cow;

use crate::text::ELLIPSIS;

const ROOM: usize = 64;

/// What may follow `operator` and is no bracket, the longer first.
const OPERATORS: [&str; 12] =
    ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "<", ">"];

/// A long name loses what is in its template brackets, and if need be its parameters.
pub fn abridged(name: &str) -> Cow<'_, str> {
    let mut shortest = Cow::Borrowed(name);
    if is_java(name) {
        return shortest;
    }
    for hides_parameters in [false, true] {
        if shortest.chars().count() > ROOM
            && let Some(shorter) = emptied(name, hides_parameters)
        {
            shortest = shorter.into();
        }
    }
    shortest
}

/// In a Java name, brackets hold `init`, or parameters that were asked for.
fn is_java(name: &str) -> bool {
    let method = name.split('(').next().unwrap_or_default();
    method.contains('.') && !method.ends_with('.') && !method.contains([':', ' '])
}

/// `None` if the brackets do not pair up.
fn emptied(name: &str, hides_parameters: bool) -> Option<String> {
    let mut text = String::new();
    let (mut depth, mut hidden_from) = (0_usize, None);
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        let before = &name[..name.len() - rest.len()];
        let whole = ["(anonymous namespace)", "()", "->"].iter();
        let operators = OPERATORS.iter().filter(|_| before.ends_with("operator"));
        let word = operators.chain(whole).find(|word| rest.starts_with(**word));
        let (token, after) = rest.split_at(word.map_or(first.len_utf8(), |word| word.len()));
        rest = after;
        if let (">" | ")", None) = (token, word) {
            depth = depth.checked_sub(1)?;
            hidden_from.take_if(|from| *from == depth);
        }
        if hidden_from.is_none() {
            text.push_str(token);
        }
        if let ("<" | "(", None) = (token, word) {
            // In Rust's `<Type as Trait>::method` and `<impl Trait for Type>`, the brackets hold the name.
            let holds_name = before.is_empty() || rest.starts_with("impl ");
            if hidden_from.is_none() && !holds_name && (token == "<" || hides_parameters) {
                hidden_from = Some(depth);
                text.push(ELLIPSIS);
            }
            depth += 1;
        }
    }
    (depth == 0).then_some(text)
}

#[cfg(test)]
mod tests {
    use super::abridged;

    #[test]
    fn keeps_the_function_in_sight() {
        let long = "a_type_with_a_name_that_is_long_enough_to_need_cutting<int, (char)1>";
        for (pattern, expected) in [
            ("f<int>(char)", "f<int>(char)"),
            ("std::vector<LONG >::at(int) const", "std::vector<…>::at(int) const"),
            ("std::operator< <LONG >()", "std::operator< <…>()"),
            ("std::operator>><LONG >(LONG&)", "std::operator>><…>(…)"),
            (
                "(anonymous namespace)::box<LONG >::operator()()",
                "(anonymous namespace)::box<…>::operator()()",
            ),
            ("<Map<fn() -> LONG> as Iterator>::next", "<Map<…> as Iterator>::next"),
        ] {
            assert_eq!(abridged(&pattern.replace("LONG", long)), expected);
        }
        let unpaired = format!("{long}>");
        assert_eq!(abridged(&unpaired), unpaired);
    }
}
