//! Tells pageable memory from that which a recording saw allocated.

use std::collections::BTreeMap;

use rusqlite::Connection;

use crate::error::Result;
use crate::reader::{bits, optional_bits, rows};

/// An allocation or a free.
struct Change {
    time: i64,
    process: i64,
    address: u64,
    /// The size at this address after the change or, once the change is applied, before it.
    bytes: Option<u64>,
}

/// The memory that GPUs could reach at some moment, which can move either way.
pub struct Reachable {
    changes: Vec<Change>,
    /// How many of the changes are applied.
    applied: usize,
    /// The size at each process and address.
    live: BTreeMap<(i64, u64), u64>,
}

impl Reachable {
    pub fn of(connection: &Connection) -> Result<Reachable> {
        let sql: &str = "SELECT Start + Duration * (Kind = $Step.Allocate), Process, Address,
                iif(Kind = $Step.Allocate, $Step.Allocate.bytes, NULL)
            FROM raw_steps JOIN raw_threads t ON t.Id = Thread WHERE Kind IN ($Step.Allocate, $Step.Free) ORDER BY 1";
        let changes: Vec<Change> = rows(connection, sql, [], |row| {
            Ok(Change {
                time: row.get(0)?,
                process: row.get(1)?,
                address: bits(row, 2)?,
                bytes: optional_bits(row, 3)?,
            })
        })?;
        Ok(Reachable { changes, applied: 0, live: BTreeMap::new() })
    }

    /// Applies a change, or undoes it if it is applied.
    fn toggle(&mut self, index: usize) {
        let change: &mut Change = &mut self.changes[index];
        change.bytes = match change.bytes {
            Some(bytes) => self.live.insert((change.process, change.address), bytes),
            None => self.live.remove(&(change.process, change.address)),
        };
    }

    /// Whether the host's side of a copy is pageable. It is quick if copies come roughly in the order of their times.
    /// If the allocation of the device's side was not traced, that of the host's may not have been either.
    pub fn is_pageable(&mut self, process: i64, time: i64, [host, device]: [u64; 2]) -> Option<bool> {
        let due: usize = self.changes.partition_point(|change| change.time <= time);
        (self.applied..due).chain((due..self.applied).rev()).for_each(|index| self.toggle(index));
        self.applied = due;
        let has = |address: u64| {
            let below = self.live.range((process, 0)..=(process, address)).next_back();
            below.is_some_and(|((_, start), bytes)| address - start < *bytes)
        };
        if has(host) { Some(false) } else { has(device).then_some(true) }
    }
}
