//! This module turns a YAML scalar with no quotes into text, as Compose does. Compose reads the
//! number or the boolean that the scalar spells, and prints that as Go does: `010` is `8`, and
//! `1.10` is `1.1`.

/// Go prints a number without an exponent within these powers of ten.
const PLAIN_POWERS: std::ops::Range<i32> = -4..6;

pub(super) fn printed(bare: &str) -> String {
    if ["True", "TRUE", "False", "FALSE"].contains(&bare) {
        return bare.to_lowercase();
    }
    if !bare.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) {
        return bare.to_owned();
    }
    let number = bare.replace('_', "").to_lowercase();
    integer(&number).or_else(|| fraction(&number)).unwrap_or_else(|| bare.to_owned())
}

fn integer(number: &str) -> Option<String> {
    let digits = number.strip_prefix(['+', '-']).unwrap_or(number);
    let mut bases = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)].into_iter();
    let (digits, base) =
        bases.find_map(|(start, base)| Some((digits.strip_prefix(start)?, base)))?;
    let size = u64::from_str_radix(digits, base).ok().filter(|_| !digits.starts_with('+'))?;
    Some(format!("{}{size}", if number.starts_with('-') { "-" } else { "" }))
}

fn fraction(number: &str) -> Option<String> {
    let value = number.parse::<f64>().ok().filter(|value| value.is_finite())?;
    let scientific = format!("{value:e}");
    let (digits, power) = scientific.split_once('e')?;
    let power = power.parse().ok()?;
    Some(if PLAIN_POWERS.contains(&power) {
        value.to_string()
    } else {
        format!("{digits}e{power:+03}")
    })
}
