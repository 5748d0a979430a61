//! The processors whose instruction sets the table describes.

use std::fmt;

/// A GPU architecture.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// CDNA 1 (MI100).
    Gfx908,
    /// CDNA 2 (MI200).
    Gfx90a,
    /// CDNA 3 (MI300).
    Gfx942,
}

impl Target {
    /// Every target, in the order of the table's columns.
    pub const ALL: [Target; 3] = [Target::Gfx908, Target::Gfx90a, Target::Gfx942];

    /// The name that LLVM and ROCm use.
    pub fn name(self) -> &'static str {
        match self {
            Target::Gfx908 => "gfx908",
            Target::Gfx90a => "gfx90a",
            Target::Gfx942 => "gfx942",
        }
    }

    /// The target called `name`, ignoring feature suffixes such as `:xnack-`.
    pub fn from_name(name: &str) -> Option<Target> {
        let processor = name.split(':').next()?;
        Target::ALL.into_iter().find(|target| target.name() == processor)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
