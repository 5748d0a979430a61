//! What both layouts say of a GPU's work.

use hiptracer_model::timeline::{Span, WorkKind};
use rustc_hash::FxHashMap;

/// Stands for a device or a queue that is not known. CTF has no null.
pub const UNKNOWN: u64 = u32::MAX as u64;
/// Correlation ids from here up are no call's.
const FIRST_SPARE: u64 = 1 << 62;
const RECENT: usize = 1 << 16;
/// What the HIP runtime calls a copy, in the order of [`hiptracer_model::Direction::ALL`].
pub const COPIES: [&str; 5] =
    ["CopyHostToHost", "CopyHostToDevice", "CopyDeviceToHost", "CopyDeviceToDevice", "FillBuffer"];

/// What the HIP runtime calls this kind of work.
pub fn name(kind: &WorkKind) -> &'static str {
    match kind {
        WorkKind::Kernel(_) => "KernelExecution",
        WorkKind::Barrier(_) => "Marker",
        WorkKind::Copy(copy) => copy.direction.map_or("Copy", |direction| COPIES[direction as usize]),
    }
}

/// The work-items in a grid or a workgroup, or 0.
pub fn size(sides: Option<[u32; 3]>) -> u64 {
    sides.map_or(0, |sides| sides.into_iter().map(u64::from).fold(1, u64::saturating_mul))
}

/// Readers pair the beginning and the end of work by its correlation id, so work that overlaps must not share one.
#[derive(Default)]
pub struct Correlations {
    /// When the latest work with each id ended.
    ends: FxHashMap<u64, u64>,
    limit: usize,
    spares: u64,
}

impl Correlations {
    /// The id of the work's call if that is free, and else one of its own.
    pub fn of(&mut self, call: Option<u64>, span: Span) -> u64 {
        if self.ends.len() > self.limit {
            self.ends.retain(|_, end| *end >= span.start);
            self.limit = RECENT.max(2 * self.ends.len());
        }
        if let Some(id) = call.filter(|id| self.ends.get(id).is_none_or(|&end| end < span.start)) {
            self.ends.insert(id, span.end.max(span.start));
            return id;
        }
        self.spares += 1;
        FIRST_SPARE + self.spares
    }
}
