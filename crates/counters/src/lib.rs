//! Performance counters, as far as they need no GPU: what they are called, what they mean, and how to get them.
//!
//! [`Definitions`] gives names their meanings on one target. A [`Request`] compiles the names that a user asks for
//! into hardware [`Event`]s, packs those into passes, and works the values out from what the passes read.
//!
//! ```
//! use hiptracer_counters::{Definitions, Request, Value};
//! use hiptracer_model::counting::CounterSource;
//!
//! let mut request = Request::default();
//! request.add(&Definitions::built_in("gfx90a"), "L2CacheHit")?;
//! assert_eq!((request.events().len(), request.passes().len()), (64, 1));
//! let counts = vec![Value::known(5.0, CounterSource::Hardware); 64];
//! assert_eq!(request.evaluate(&counts, None)[0].number, Ok(50.0));
//! # Ok::<(), hiptracer_counters::Error>(())
//! ```

#![forbid(unsafe_code)]

mod block;
mod built_in;
mod definitions;
mod error;
mod evaluate;
mod expression;
mod given;
mod input;
pub mod markup;
mod metrics_file;
mod plan;
mod request;
mod tally;
mod wrap;

pub use block::Block;
pub use built_in::TARGETS;
pub use definitions::{Definition, Definitions, Meaning};
pub use error::{Error, Result};
pub use evaluate::Value;
pub use given::Deriver;
pub use input::{Input, words};
pub use metrics_file::MetricsFile;
pub use plan::Slot;
pub use request::{Column, Event, EventIndex, Request};
pub use tally::{Quantity, Tally, why_virtual_gpu_lacks};
pub use wrap::WrapLimit;
