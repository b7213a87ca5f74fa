//! Numbers as options write them: decimals, sizes such as `16M`, and times such as `1.5s`.

use std::time::Duration;

/// What [`size`] takes, worded to follow "must be" or "give".
pub const SIZE_SYNTAX: &str = "a number of bytes, or one with K, M or G";
/// The same for [`time`].
pub const TIME_SYNTAX: &str = "a number with ms, s, m, h or d";

const SIZE_UNITS: [(&str, f64); 4] =
    [("", 1.0), ("K", 1024.0), ("M", 1048576.0), ("G", 1073741824.0)];
const TIME_UNITS: [(&str, f64); 5] =
    [("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9), ("d", 86400e9)];

/// In bytes.
pub fn size(text: &str) -> Option<u64> {
    with_unit(&text.to_ascii_uppercase(), &SIZE_UNITS)
}

pub fn time(text: &str) -> Option<Duration> {
    with_unit(text, &TIME_UNITS).map(Duration::from_nanos)
}

fn with_unit(text: &str, units: &[(&str, f64)]) -> Option<u64> {
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let (_, factor) = units.iter().find(|(unit, _)| *unit == &text[number.len()..])?;
    Some((decimal(number)? * factor) as u64)
}

/// Reads `2`, `0.5` or, as Java writes a small number, `5.0E-4`. The standard parser of floats
/// would add 14 KiB to the library.
pub(super) fn decimal(text: &str) -> Option<f64> {
    let (number, exponent) = text.split_once('E').unwrap_or((text, "0"));
    let (units, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u64 = format!("{units}{fraction}").parse().ok()?;
    let places =
        i32::from(u8::try_from(fraction.len()).ok()?) - i32::from(exponent.parse::<i8>().ok()?);
    Some(digits as f64 / 10_f64.powi(places))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_read_as_the_standard_parser_reads_it() {
        for text in ["2", "100.0", "99.5", ".25", "5.0E-4", "1E1", "", ".", "1.2.3", "1E", "1%"] {
            assert_eq!(decimal(text), text.parse().ok(), "{text}");
        }
    }

    #[test]
    fn a_quantity_has_a_unit_of_its_own_kind() {
        assert_eq!(["70000", "64k", "1.5M"].map(size), [70_000, 64 << 10, 3 << 19].map(Some));
        let times = [250, 1500, 120_000].map(|ms| Some(Duration::from_millis(ms)));
        assert_eq!(["250ms", "1.5s", "2m"].map(time), times);
        assert_eq!(["", "M", "-1M", "1s", "1é"].map(size), [None; 5]);
        assert_eq!(["30", "s", "-1s", "1M"].map(time), [None; 4]);
    }
}
