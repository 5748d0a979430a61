//! Keeps the text of files from acting on a terminal.

use std::fmt::{self, Display};

/// Text from a file, with nothing in it that a terminal would obey.
pub struct Plain<'a>(pub &'a str);

impl Display for Plain<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|it| if it.is_control() { it.escape_default().fmt(f) } else { it.fmt(f) })
    }
}
