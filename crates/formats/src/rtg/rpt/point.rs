//! The ends of a region of interest.

use std::str::FromStr;

use regex_lite::Regex;

/// Names a record.
#[derive(Clone, Debug)]
pub enum Point {
    /// `@N`: the record on a line, or after the text on it.
    Line(u64),
    /// `^T`: the first record that starts this many nanoseconds after the first, or later.
    Time(u64),
    /// `K%REGEX`: the record after the Kth block of text that has a matching line.
    Text(u64, Regex),
}

fn nanoseconds(text: &str) -> Option<u64> {
    let units: [(&str, f64); 5] = [("ns", 1.0), ("us", 1e3), ("ms", 1e6), ("s", 1e9), ("", 1e6)];
    let scaled = |(unit, scale): &(&str, f64)| Some(text.strip_suffix(unit)?.trim().parse::<f64>().ok()? * scale);
    units.iter().find_map(scaled).filter(|ns| (0.0..u64::MAX as f64).contains(ns)).map(|ns| ns.round() as u64)
}

impl FromStr for Point {
    type Err = String;

    fn from_str(text: &str) -> Result<Point, String> {
        let (count, rest) = text.split_at(text.find(|sign: char| !sign.is_ascii_digit()).unwrap_or(text.len()));
        let point: Option<Point> = match (count, rest.split_at_checked(1)) {
            ("", Some(("@", line))) => line.trim().parse().ok().map(Point::Line),
            ("", Some(("^", time))) => nanoseconds(time.trim()).map(Point::Time),
            (_, Some(("%", pattern))) => {
                let pattern = Regex::new(pattern).map_err(|error| format!("{error}\nescape signs with a backslash"))?;
                (if count.is_empty() { Some(1) } else { count.parse().ok() }).map(|nth| Point::Text(nth, pattern))
            }
            _ => None,
        };
        point.ok_or_else(|| "use @LINE, ^MILLISECONDS, %REGEX or COUNT%REGEX".into())
    }
}

impl Point {
    pub(super) fn matches(&self, number: u64, line: &[u8]) -> bool {
        match self {
            Point::Line(wanted) => number == *wanted,
            Point::Time(_) => false,
            Point::Text(_, pattern) => pattern.is_match(&String::from_utf8_lossy(line)),
        }
    }

    pub(super) fn why_missing(&self, blocks: u64) -> String {
        match self {
            Point::Line(number) => format!("there is no line {number}; -t lists the records with their lines"),
            Point::Time(ns) => {
                format!("no record starts {} ms after the first; -t lists their times", *ns as f64 / 1e6)
            }
            Point::Text(nth, pattern) => {
                format!("{blocks} blocks of text match {:?}, not {nth}; -t lists the text", pattern.as_str())
            }
        }
    }
}
