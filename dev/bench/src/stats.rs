//! Summaries of repeated measurements, of which there is always at least one.

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.into_iter().collect();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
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
