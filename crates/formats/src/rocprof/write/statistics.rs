//! The `*stats.csv` files.

use std::io::{self, Write};

use rustc_hash::FxHashMap;

use crate::table::write_text;

/// The calls and the total time of each name.
#[derive(Default)]
pub struct Statistics(FxHashMap<String, (u64, u128)>);

/// As Python prints it.
fn percentage(part: u128, whole: u128) -> String {
    let share = part as f64 * 100.0 / whole as f64;
    match format!("{share:e}").split_once("e-") {
        _ if whole == 0 => "None".into(),
        Some((digits, exponent)) if share < 1e-4 => format!("{digits}e-{exponent:0>2}"),
        _ if share.fract() == 0.0 => format!("{share:.1}"),
        _ => share.to_string(),
    }
}

impl Statistics {
    pub fn add(&mut self, name: &str, duration: u64) {
        match self.0.get_mut(name) {
            Some((calls, total)) => (*calls, *total) = (*calls + 1, *total + u128::from(duration)),
            None => drop(self.0.insert(name.into(), (1, duration.into()))),
        }
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let mut rows: Vec<(&String, &(u64, u128))> = self.0.iter().collect();
        rows.sort_by_key(|&(name, &(_, total))| (std::cmp::Reverse(total), name));
        let whole: u128 = self.0.values().map(|&(_, total)| total).sum();
        writeln!(out, r#""Name","Calls","TotalDurationNs","AverageNs","Percentage""#)?;
        rows.into_iter().try_for_each(|(name, &(calls, total))| {
            write_text(out, name)?;
            writeln!(out, ",{calls},{total},{},{}", total / u128::from(calls), percentage(total, whole))
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn percentages_are_spelt_as_python_spells_them() {
        let spelt =
            [(1, 1), (0, 1), (1, 3), (1, 1_000_000), (3, 200_000_000), (0, 0)].map(|(a, b)| super::percentage(a, b));
        assert_eq!(spelt, ["100.0", "0.0", "33.333333333333336", "0.0001", "1.5e-06", "None"]);
    }
}
