//! A GPU's work in few enough slices to draw.

use super::summary::Slice;

/// The most slices of a whole report.
pub const MOST_SLICES: usize = 30_000;

/// The tracks of eight GPUs.
const JOB_ROWS: usize = 24;

/// The slices of one track.
#[derive(Default)]
pub struct Row {
    pub slices: Vec<Slice>,
    /// Neighbouring slices are merged if together they span no more than this.
    resolution: u64,
}

/// Adds a slice to the one before it, unless they can be told apart.
#[inline]
fn absorb(last: &mut Slice, next: &Slice, resolution: u64) -> bool {
    if next.end_ns > last.end_ns && next.end_ns - last.start_ns > resolution {
        return false;
    }
    (last.end_ns, last.busy_ns, last.count) =
        (last.end_ns.max(next.end_ns), last.busy_ns + next.busy_ns, last.count + next.count);
    if next.longest_ns > last.longest_ns {
        (last.longest, last.longest_ns) = (next.longest, next.longest_ns);
    }
    true
}

impl Row {
    /// Takes a piece of work that began no earlier than those before it.
    #[inline]
    pub fn push(&mut self, mut slice: Slice) {
        if let Some(last) = self.slices.last_mut() {
            slice.start_ns = slice.start_ns.max(last.end_ns).min(slice.end_ns);
            slice.busy_ns = slice.end_ns - slice.start_ns;
            if absorb(last, &slice, self.resolution) {
                return;
            }
        }
        self.slices.push(slice);
        self.limit(MOST_SLICES);
    }

    #[inline]
    pub fn limit(&mut self, most: usize) {
        while self.slices.len() > most.max(1) {
            self.coarsen(self.resolution.saturating_mul(2).max(1000));
        }
    }

    fn coarsen(&mut self, resolution: u64) {
        self.resolution = resolution;
        self.slices.dedup_by(|next, last| absorb(last, next, resolution));
    }
}

/// Coarsens the fullest rows until all of them together have no more than [`MOST_SLICES`], or one each.
pub fn fit_to_limit(mut rows: Vec<&mut Row>) {
    rows.sort_by_key(|row| row.slices.len());
    let count: usize = rows.len();
    let mut left: usize = MOST_SLICES;
    for (done, row) in rows.iter_mut().enumerate() {
        row.limit(left / (count - done));
        left = left.saturating_sub(row.slices.len());
    }
    // In a job, a row that was drawn finer than its neighbours would look like the odd one out.
    let resolution: u64 = rows.iter().map(|row| row.resolution).max().unwrap_or(0);
    rows.iter_mut()
        .filter(|row| count > JOB_ROWS && row.resolution < resolution)
        .for_each(|row| row.coarsen(resolution));
}
