//! Numbers as spreadsheets spell them. The delimiter hints at the locale: where it is a comma, a point is decimal.

/// A number, or the cause and the remedy.
pub type Parsed<T> = Result<T, &'static str>;

const ROUNDED: &str =
    "a spreadsheet has rounded it; use the original file, or import the column as text and save again";
const AMBIGUOUS: &str = "its mark may be decimal or may group thousands; save the file without grouped digits";
const GROUP_MARKS: [char; 7] = [',', '.', ' ', '\'', '\u{a0}', '\u{202f}', '\u{2019}'];

pub fn is_absent(cell: &str) -> bool {
    !cell.starts_with(|first: char| first.is_ascii_digit())
        && ["", "none", "null", "nan", "na", "n/a", "#n/a", "-"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// The digits of a number that has none but them, or has them in groups of three.
fn ungrouped(text: &str) -> Option<String> {
    let mark: char = text.chars().find(|letter| GROUP_MARKS.contains(letter)).unwrap_or(',');
    let fits = |(index, group): (usize, &str)| match index {
        0 => group.len() == text.len() || (1..=3).contains(&group.len()) && !group.starts_with('0'),
        _ => group.len() == 3,
    };
    let digits: String = text.replace(mark, "");
    (text.split(mark).enumerate().all(fits) && digits.bytes().all(|byte| byte.is_ascii_digit())).then_some(digits)
}

/// The digits before and after the decimal mark.
fn parts(text: &str, delimiter: u8) -> Parsed<(String, &str)> {
    let split = text.rsplit_once(['.', ',']).and_then(|(whole, fraction)| Some((ungrouped(whole)?, fraction)));
    let split = split.filter(|(_, fraction)| fraction.bytes().all(|byte| byte.is_ascii_digit()));
    match (ungrouped(text), split) {
        (Some(whole), Some(split)) if text.matches(['.', ',']).count() == 1 => match (delimiter, text.contains('.')) {
            (b',', false) => Ok((whole, "")),
            (b',' | b'\t', true) | (b';', false) => Ok(split),
            _ => Err(AMBIGUOUS),
        },
        (Some(whole), _) => Ok((whole, "")),
        (None, split) => split.ok_or("it is not a number; correct it, or delete the row"),
    }
}

pub fn integer(cell: &str, delimiter: u8) -> Parsed<u64> {
    const NOT_WHOLE: &str = "it is not a whole number from 0 to 2^64-1; correct it, or delete the row";
    if let Ok(number) = cell.parse() {
        return Ok(number);
    }
    // Both are ways to keep a spreadsheet from rounding a long number.
    let cell: &str = cell.trim_start_matches(['\'', '=']).trim_matches('"');
    if let Some(digits) = cell.strip_prefix("0x").or(cell.strip_prefix("0X")) {
        return u64::from_str_radix(digits, 16).map_err(|_| NOT_WHOLE);
    }
    if let Some((mantissa, exponent)) = cell.split_once(['E', 'e'])
        && let Ok(exponent) = exponent.parse::<usize>()
    {
        let (whole, fraction): (&str, &str) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
        let is_exact: bool = fraction.len() == exponent;
        return if is_exact { format!("{whole}{fraction}").parse().map_err(|_| NOT_WHOLE) } else { Err(ROUNDED) };
    }
    let whole: String = match (parts(cell, delimiter), ungrouped(cell)) {
        (Ok((whole, fraction)), _) if fraction.bytes().all(|digit| digit == b'0') => whole,
        // A whole number has no other fraction, so the mark groups thousands.
        (_, Some(whole)) if !cell.ends_with("000") => whole,
        (Err(AMBIGUOUS), _) => return Err(AMBIGUOUS),
        _ => return Err(NOT_WHOLE),
    };
    whole.parse().map_err(|_| NOT_WHOLE)
}

pub fn mean_time(cell: &str, delimiter: u8) -> Parsed<u64> {
    integer(cell, delimiter).or_else(|fault| match cell.split_once("e+") {
        // Python writes a number of 17 digits or more so, with all the precision that it has. A spreadsheet writes `E`.
        Some((_, "16" | "17" | "18")) => {
            real(cell, delimiter).ok().filter(|&time| time > 0.0).map(|time| time as u64).ok_or(fault)
        }
        _ => parts(cell, delimiter).ok().and_then(|(whole, _)| whole.parse().ok()).ok_or(fault),
    })
}

pub fn real(cell: &str, delimiter: u8) -> Parsed<f64> {
    let plain = || cell.parse::<f64>().ok().filter(|number| number.is_finite());
    if let Some(number) = plain().filter(|_| delimiter == b',') {
        return Ok(number);
    }
    let (mantissa, exponent): (&str, &str) = cell.split_once(['E', 'e']).unwrap_or((cell, "0"));
    let (sign, digits): (&str, &str) = mantissa.split_at(usize::from(mantissa.starts_with(['-', '+'])));
    let (whole, fraction): (String, &str) = parts(digits, delimiter)?;
    let number: Option<f64> = format!("{sign}{whole}.{fraction}e{exponent}").parse().ok();
    number.filter(|number| number.is_finite()).ok_or("it is not a number; correct it, or delete the row")
}
