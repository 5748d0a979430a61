//! What probes found: traces in compressed blocks, and their sums.

#![allow(missing_docs, reason = "a field or a variant has a comment only where its name does not say it all")]

use hiptracer_model::{
    CodeId, DispatchId, InstructionSum, KernelId, ProbeTool, Probed, ProbedBody, ProcessId, TraceDecoder, WaveEvent,
};
use rusqlite::{Connection, OptionalExtension};
use zstd::zstd_safe::CParameter;

use crate::error::{Error, Result};
use crate::reader::{Capture, bits, optional_bits, rows};
use crate::writer::Writer;

/// No block is longer than this, once decompressed.
const BLOCK_LIMIT: usize = hiptracer_model::PART_BYTES;

fn compress(block: &[u8]) -> Result<Vec<u8>> {
    let mut compressor = zstd::bulk::Compressor::new(3)?;
    compressor.set_parameter(CParameter::ChecksumFlag(true))?;
    Ok(compressor.compress(block)?)
}

impl Writer {
    /// Adds a part of what probes found, unless it is there already.
    pub fn probed(&self, Probed { dispatch, part, body }: &Probed) -> Result<()> {
        let (kind, tool, count, bytes): (u8, Option<&str>, Option<i64>, Option<Vec<u8>>) = match body {
            ProbedBody::Begin(tool, waves) => (0, Some(tool.name()), Some(*waves as i64), None),
            ProbedBody::Trace(block) => (1, None, None, Some(compress(block)?)),
            ProbedBody::Accesses(_) | ProbedBody::Instructions(_) => (2, None, None, None),
            ProbedBody::End(strays) => (3, None, Some(*strays as i64), None),
            ProbedBody::Fault(address) => (4, None, Some(*address as i64), None),
        };
        let rowid: Option<u64> = self.tables.insert(row!(raw_probed;
            Dispatch: *dispatch, Part: *part, Kind: kind, Tool: tool, Count: count, Bytes: bytes.as_deref(),
        ))?;
        match body {
            _ if rowid.is_none() => {}
            ProbedBody::Accesses(sums) => sums.iter().try_for_each(|sum| {
                self.tables.push(row!(AccessSites;
                    DispatchId: *dispatch, Pc: sum.pc, Space: sum.space.name(), Kind: sum.kind.name(),
                    Executions: sum.executions, Lanes: sum.lanes, Bytes: sum.bytes, Lines64: sum.lines,
                ))
            })?,
            ProbedBody::Instructions(sums) => sums.iter().try_for_each(|sum| {
                self.tables.push(row!(InstructionCounts;
                    DispatchId: *dispatch, Pc: sum.pc, Executions: sum.executions, Lanes: sum.lanes,
                ))
            })?,
            _ => {}
        }
        Ok(())
    }
}

/// A dispatch that ran with probes.
#[derive(Clone, Debug, PartialEq)]
pub struct Instrumented {
    pub dispatch: DispatchId,
    pub tool: ProbeTool,
    /// Whether all that they wrote is in the capture.
    pub is_complete: bool,
    pub process: ProcessId,
    pub kernel: KernelId,
    /// That kernel's demangled name.
    pub name: String,
    /// Its mangled name.
    pub mangled: String,
    pub code: CodeId,
    /// Bytes of LDS for each workgroup.
    pub lds: u32,
    /// Bytes of scratch for each work-item.
    pub scratch: u32,
    /// When it was submitted, on the clock of [`Capture::regions`].
    pub moment: u64,
    /// An address in the page at which its GPU faulted, if it did.
    pub fault: Option<u64>,
}

/// The events of one dispatch. Each wave's are in order, and those of different waves interleave. They end after an error.
pub struct Trace<'a> {
    connection: &'a Connection,
    dispatch: DispatchId,
    /// The last part that was read; `None` at the end.
    part: Option<i64>,
    block: TraceDecoder,
}

impl Trace<'_> {
    fn damaged(&self, part: i64) -> Error {
        Error::Damaged(format!("part {part} of the trace of dispatch {} cannot be decoded", self.dispatch))
    }

    fn read(&mut self) -> Result<Option<WaveEvent>> {
        while let Some(last) = self.part {
            if let Some(event) = self.block.next() {
                return event.map(Some).map_err(|_| self.damaged(last));
            }
            let mut query = self.connection.prepare_cached(
                "SELECT Part, Bytes FROM raw_probed WHERE Dispatch = ? AND Part > ? AND Kind = 1 ORDER BY Part LIMIT 1",
            )?;
            let next = query.query_row([self.dispatch.0 as i64, last], |row| row.try_into()).optional()?;
            let Some((part, packed)): Option<(i64, Vec<u8>)> = next else { break };
            let block: Vec<u8> = zstd::bulk::decompress(&packed, BLOCK_LIMIT).map_err(|_| self.damaged(part))?;
            (self.part, self.block) = (Some(part), TraceDecoder::new(block));
        }
        Ok(None)
    }
}

impl Iterator for Trace<'_> {
    type Item = Result<WaveEvent>;

    fn next(&mut self) -> Option<Result<WaveEvent>> {
        let next: Option<Result<WaveEvent>> = self.read().transpose();
        self.part = self.part.filter(|_| matches!(next, Some(Ok(_))));
        next
    }
}

impl Capture {
    /// The dispatches that ran with probes, by id.
    pub fn instrumented(&self) -> Result<Vec<Instrumented>> {
        let sql: &str = "
            SELECT d.Id, Tool, Complete, Process, Kernel, k.Name, Mangled, Code, d.Lds, Scratch,
                coalesce(r.EnqueuedNs, Enqueued + (SELECT OriginNs FROM Capture)),
                (SELECT Count FROM raw_probed WHERE Dispatch = d.Id AND Kind = 4)
            FROM Instrumented JOIN raw_dispatches d ON d.Id = DispatchId JOIN raw_kernels k ON k.Id = Kernel
                JOIN raw_queues q ON q.Id = Queue LEFT JOIN raw_replayed_dispatches r ON r.Id = d.Id
            ORDER BY 1";
        rows(&self.connection, sql, [], |row| {
            Ok(Instrumented {
                dispatch: DispatchId(bits(row, 0)?),
                tool: ProbeTool::named(row.get_ref(1)?.as_str()?).ok_or(rusqlite::Error::InvalidColumnIndex(1))?,
                is_complete: row.get(2)?,
                process: ProcessId(bits(row, 3)?),
                kernel: KernelId(bits(row, 4)?),
                name: row.get(5)?,
                mangled: row.get(6)?,
                code: CodeId(bits(row, 7)?),
                lds: row.get(8)?,
                scratch: row.get(9)?,
                moment: bits(row, 10)?,
                fault: optional_bits(row, 11)?,
            })
        })
    }

    /// The trace of a dispatch, a block of which is in memory at a time.
    ///
    /// ```no_run
    /// # use hiptracer_model::Activity;
    /// let capture = hiptracer_store::Capture::open("tracer-default.db".as_ref())?;
    /// for dispatch in capture.instrumented()? {
    ///     for event in capture.trace(dispatch.dispatch) {
    ///         if let Activity::Access(access) = event?.activity {
    ///             println!("{:#x} touches {:x?}", access.pc, access.addresses);
    ///         }
    ///     }
    /// }
    /// # Ok::<(), hiptracer_store::Error>(())
    /// ```
    pub fn trace(&self, dispatch: DispatchId) -> Trace<'_> {
        Trace { connection: &self.connection, dispatch, part: Some(-1), block: TraceDecoder::default() }
    }

    /// Gives `visit` each row of `InstructionCounts`.
    pub fn instruction_sums(&self, mut visit: impl FnMut(DispatchId, InstructionSum)) -> Result<()> {
        let visited =
            rows(&self.connection, "SELECT DispatchId, Pc, Executions, Lanes FROM InstructionCounts", [], |row| {
                let sum = InstructionSum { pc: bits(row, 1)?, executions: bits(row, 2)?, lanes: bits(row, 3)? };
                bits(row, 0).map(|dispatch| visit(DispatchId(dispatch), sum))
            });
        visited.map(drop)
    }
}
