//! The protobuf wire format, written straight into a buffer, and the numbers of the fields that are used.
//!
//! The numbers are those of Perfetto's `protos/perfetto/trace`.

use hiptracer_model::leb128;

macro_rules! fields {
    ($($message:ident { $($name:ident = $number:literal),* })*) => {
        $(pub mod $message { $(pub const $name: u32 = $number;)* })*
    };
}

fields! {
    trace { PACKET = 1 }
    packet {
        CLOCK_SNAPSHOT = 6, TIMESTAMP = 8, SEQUENCE_ID = 10, TRACK_EVENT = 11, INTERNED_DATA = 12, SEQUENCE_FLAGS = 13,
        TRACE_STATS = 35, COMPRESSED_PACKETS = 50, TIMESTAMP_CLOCK_ID = 58, DEFAULTS = 59, TRACK_DESCRIPTOR = 60
    }
    defaults { TRACK_EVENT = 11, TIMESTAMP_CLOCK_ID = 58 }
    trace_stats { BUFFER_STATS = 1 }
    buffer_stats { CHUNKS_OVERWRITTEN = 3, CHUNKS_DISCARDED = 18 }
    clock_snapshot { CLOCKS = 1 }
    clock { ID = 1, TIMESTAMP = 2, IS_INCREMENTAL = 3, UNIT_NS = 4 }
    track { UUID = 1, NAME = 2, PROCESS = 3, THREAD = 4, PARENT_UUID = 5, COUNTER = 8, STATIC_NAME = 10 }
    process { PID = 1, COMMAND_LINE = 2, NAME = 6, LABELS = 8 }
    thread { PID = 1, TID = 2, NAME = 5 }
    counter { UNIT = 3 }
    event {
        CATEGORY_IIDS = 3, ANNOTATIONS = 4, TYPE = 9, NAME_IID = 10, TRACK_UUID = 11, CATEGORIES = 22, NAME = 23,
        COUNTER_VALUE = 30, DOUBLE_COUNTER_VALUE = 44, FLOW_IDS = 47, TERMINATING_FLOW_IDS = 48
    }
    annotation { NAME_IID = 1, BOOL = 2, UINT = 3, INT = 4, DOUBLE = 5, STRING = 6, POINTER = 7, NAME = 10, STRING_IID = 17 }
    interned_data { CATEGORIES = 1, EVENT_NAMES = 2, ANNOTATION_NAMES = 3, ANNOTATION_STRINGS = 29 }
    interned { IID = 1, TEXT = 2 }
}

/// A message being written.
#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    #[inline]
    pub fn number(&mut self, field: u32, value: impl Into<u64>) -> &mut Message {
        leb128::push(&mut self.0, u64::from(field) << 3);
        leb128::push(&mut self.0, value.into());
        self
    }

    pub fn fixed(&mut self, field: u32, bits: u64) -> &mut Message {
        leb128::push(&mut self.0, u64::from(field) << 3 | 1);
        self.0.extend_from_slice(&bits.to_le_bytes());
        self
    }

    #[inline]
    pub fn bytes(&mut self, field: u32, bytes: &[u8]) -> &mut Message {
        leb128::push(&mut self.0, u64::from(field) << 3 | 2);
        leb128::push(&mut self.0, bytes.len() as u64);
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn text(&mut self, field: u32, text: &str) -> &mut Message {
        self.bytes(field, hiptracer_live::without_nul(text).as_bytes())
    }

    /// Writes an inner message. Most need one byte for their length; a longer length is put in afterwards.
    #[inline]
    pub fn message<T>(&mut self, field: u32, fill: impl FnOnce(&mut Message) -> T) -> T {
        self.bytes(field, &[]);
        let start: usize = self.0.len();
        let result: T = fill(self);
        let length: usize = self.0.len() - start;
        self.0[start - 1] = length as u8;
        if length >= 0x80 {
            self.0[start - 1] |= 0x80;
            leb128::push(&mut self.0, length as u64 >> 7);
            let added: usize = self.0.len() - start - length;
            self.0[start..].rotate_right(added);
        }
        result
    }
}
