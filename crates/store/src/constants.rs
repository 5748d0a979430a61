//! Lets SQL name what Rust declares.
//!
//! | In SQL | Becomes |
//! |---|---|
//! | `$Step.Allocate` | the number of that kind of step |
//! | `$Step.Allocate.bytes` | the column that holds that field of it |
//! | `$Step.columns` | all columns of a step, from `Kind` on |
//! | `$EventType.Launch`, `$Direction.Fill` | the number of that value |
//! | `$Direction.names` | `WHEN 0 THEN 'HostToHost' ...`, and likewise for `MemoryKind` and `BarrierKind` |

use std::fmt::Debug;
use std::sync::LazyLock;

use hiptracer_model::{BarrierKind, Direction, MemoryKind};
use rustc_hash::FxHashMap;

use crate::event_type::EventType;
use crate::steps;

fn enumeration<T: Copy + Debug>(group: &str, all: &[T], name: fn(T) -> &'static str) -> Vec<(String, String)> {
    let values = all.iter().enumerate();
    let cases: String = values.clone().map(|(number, &it)| format!(" WHEN {number} THEN '{}'", name(it))).collect();
    let numbers = values.map(|(number, value)| (format!("{group}.{value:?}"), number.to_string()));
    numbers.chain([(format!("{group}.names"), cases)]).collect()
}

static CONSTANTS: LazyLock<FxHashMap<String, String>> = LazyLock::new(|| {
    let mut constants: FxHashMap<String, String> = FxHashMap::default();
    for (kind, number, fields) in steps::KINDS {
        constants.insert(format!("Step.{kind}"), number.to_string());
        constants.extend(fields.iter().map(|&(field, column)| (format!("Step.{kind}.{field}"), column.into())));
    }
    constants.insert("Step.columns".into(), steps::column_names());
    constants.extend(enumeration("EventType", &EventType::ROWS.map(|row| row.0), |it| EventType::ROWS[it as usize].1));
    constants.extend(enumeration("Direction", &Direction::ALL, Direction::name));
    constants.extend(enumeration("MemoryKind", &MemoryKind::ALL, MemoryKind::name));
    constants.extend(enumeration("BarrierKind", &BarrierKind::ALL, BarrierKind::name));
    constants
});

/// Replaces each constant in a text of this crate's own. An unknown one is a bug, and panics.
pub fn expand(sql: &str) -> String {
    let mut pieces = sql.split('$');
    let mut expanded: String = pieces.next().unwrap_or_default().into();
    for piece in pieces {
        let rest: &str = piece.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '.' || c == '_');
        let name: &str = &piece[..piece.len() - rest.len()];
        expanded.extend([CONSTANTS.get(name).unwrap_or_else(|| panic!("SQL has no constant ${name}")), rest]);
    }
    expanded
}
