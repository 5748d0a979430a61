//! Perfetto drops a slice that crosses the end of another on its row, so such a slice gets a row of its own.

use std::collections::VecDeque;

use hiptracer_model::timeline::Span;

/// Slices come about as they end, so only a row's latest are compared.
const REMEMBERED: usize = 1024;
const MAX_LANES: usize = 256;

/// The rows of one thread or queue, each with its latest slices in the order of their ends.
#[derive(Default)]
pub struct Lanes(Vec<VecDeque<Span>>);

/// Puts a slice on a row, unless it crosses one that is there.
fn place(row: &mut VecDeque<Span>, span: Span) -> bool {
    if row.len() == REMEMBERED && span.end < row[0].end {
        return true;
    }
    // Of two that start together, the one that comes first in the file must be the longer.
    let crosses = |a: &Span, b: &Span| a.start <= b.start && b.start < a.end && a.end < b.end;
    let mut near = row.iter().rev().take_while(|other| other.end > span.start);
    if near.any(|other| crosses(other, &span) || span.start < other.start && crosses(&span, other)) {
        return false;
    }
    if row.len() == REMEMBERED {
        row.pop_front();
    }
    row.insert(row.len() - row.iter().rev().take_while(|other| other.end > span.end).count(), span);
    true
}

impl Lanes {
    /// The first row on which this slice follows, holds or lies within each other.
    #[inline]
    pub fn choose(&mut self, span: Span) -> usize {
        let span = Span { end: span.end.max(span.start), ..span };
        if let Some(row) = self.0.first_mut()
            && row.len() == REMEMBERED
            && row[REMEMBERED - 1].end <= span.start
        {
            row.pop_front();
            row.push_back(span);
            return 0;
        }
        self.search(span)
    }

    fn search(&mut self, span: Span) -> usize {
        self.0.iter_mut().position(|row| place(row, span)).unwrap_or_else(|| {
            if self.0.len() < MAX_LANES {
                self.0.push([span].into());
            }
            self.0.len() - 1
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_slice_that_crosses_another_leaves_the_first_row() {
        for before in [0, 3 * REMEMBERED as u64] {
            let mut lanes = Lanes::default();
            let mut choose = |(start, end): (u64, u64)| lanes.choose(Span { start, end });
            assert!((0..before).all(|n| choose((n, n + 1)) == 0));
            let spans =
                [(10, 20), (20, 30), (20, 30), (22, 25), (0, 40), (39, 50), (5, 15), (38, 45), (50, 60), (50, 61)];
            assert_eq!(
                spans.map(|(start, end)| choose((before + start, before + end))),
                [0, 0, 0, 0, 0, 1, 1, 2, 0, 1]
            );
        }
    }
}
