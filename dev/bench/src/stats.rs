//! Summaries of repeated measurements, of which there is always at least one.

use anyhow::Result;

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The median of each figure over some rounds.
pub fn medians<const N: usize>(rounds: u32, mut measure: impl FnMut() -> Result<[f64; N]>) -> Result<[f64; N]> {
    let all: Vec<[f64; N]> = (0..rounds).map(|_| measure()).collect::<Result<_>>()?;
    Ok(std::array::from_fn(|index| median(all.iter().map(|figures| figures[index]))))
}

/// The least and the greatest.
pub fn range(values: &[f64]) -> (f64, f64) {
    values.iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), &value| (low.min(value), high.max(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_the_range_but_not_the_median() {
        assert_eq!((median([900.0, 1.0, 2.0]), median([4.0, 900.0, 1.0, 2.0])), (2.0, 3.0));
        assert_eq!(range(&[2.0, 900.0, -1.0]), (-1.0, 900.0));
    }
}
