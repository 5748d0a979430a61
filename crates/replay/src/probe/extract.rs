//! Writes one dispatch as a capture of its own: memory as it was before, the launch, and what it changed.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use hiptracer_model::change::{Author, Change, differing_runs, push_run};
use hiptracer_model::timeline::Span;
use hiptracer_model::{
    self as model, Allocation, Code, CodeId, DataOwner, Device, Dispatch, DispatchId, Effect, EventId, InnerEffect,
    KernelId, MemoryKind, Order, PART_BYTES, QueueId, Resources, Step, Stream, ThreadId, Work, WorkKind,
};
use hiptracer_store::{Action, Header, Launch, Writer};

use super::{Probe, Scene};
use crate::contents::{Snapshot, zeroed};
use crate::error::Result;
use crate::memory::{Block, Origin, Reach};
use crate::modules;

/// With [`Scope::Near`], a pointer is taken to reach this far for each work-item, and at least this far.
const NEAR_BYTES: (u64, u64) = (32, 1 << 20);
const THREAD: ThreadId = ThreadId(1);

/// How much memory goes with the dispatch. What looks like a pointer is only a guess, so a replay must prove each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// What lies just after each pointer, for programs that cut their buffers from large pools.
    Near,
    /// Every allocation that it can reach through pointers.
    Reachable,
    /// All.
    Everything,
}

impl Scope {
    /// Each, from the smallest.
    pub const ALL: [Scope; 3] = [Scope::Near, Scope::Reachable, Scope::Everything];
}

/// Writes a dispatch to a new file.
pub struct Extract {
    dispatch: DispatchId,
    path: PathBuf,
    scope: Scope,
    before: Snapshot,
    reachable: BTreeSet<u64>,
    pointers: Vec<u64>,
}

/// A block, what the dispatch left in it, and the runs that it changed.
type Changed<'a> = (&'a Block, Vec<u8>, Vec<Range<usize>>);

/// The capture that is being written.
struct Output {
    writer: Writer,
    steps: u64,
    /// Whether all goes to device 0.
    is_single: bool,
}

impl Output {
    fn device(&self, device: Device) -> Device {
        if self.is_single { Device(0) } else { device }
    }

    fn step(&mut self, device: Device, step: Step) -> Result<EventId> {
        self.steps += 1;
        let (event, device): (EventId, Device) = (EventId(self.steps), self.device(device));
        let effect: Effect<u64> = Effect { event, start: self.steps, end: self.steps, device, stream: Stream(0), step };
        Ok(self.writer.inner_effect(&InnerEffect { call: Some(EventId(0)), thread: THREAD, effect }).map(|()| event)?)
    }

    fn data(&mut self, owner: DataOwner, bytes: &[u8]) -> Result<()> {
        Ok(bytes.chunks(PART_BYTES).zip(0..).try_for_each(|(part, index)| self.writer.data(owner, index, part))?)
    }

    fn change(&mut self, block: &Block, author: Author, bytes: &[u8], runs: &[Range<usize>]) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let (change, mut data): (Change, Vec<u8>) = Change::of(author, block.allocation.address, runs);
        runs.iter().for_each(|run| data.extend_from_slice(&bytes[run.clone()]));
        let step: EventId = self.step(block.device, Step::Change(change))?;
        self.data(DataOwner::Copy(step), &data)
    }

    /// Writes the process, its GPUs and its code.
    fn describe(&mut self, scene: &Scene, code: &[Code], own: Device) -> Result<()> {
        for process in scene.capture.processes()?.iter().filter(|process| process.id == scene.process) {
            self.writer.process(process)?;
            self.writer.thread(&model::Thread { id: THREAD, process: process.id, tid: process.pid })?;
        }
        scene.capture.runtime(scene.process)?.map_or(Ok(()), |runtime| self.writer.runtime(&runtime))?;
        for gpu in scene
            .capture
            .gpus()?
            .into_iter()
            .filter(|gpu| gpu.process == scene.process && (!self.is_single || gpu.device == own))
        {
            self.writer.gpu(&model::Gpu { device: self.device(gpu.device), ..gpu })?;
        }
        for code in code {
            self.writer.code(&Code { device: self.device(code.device), ..code.clone() })?;
            self.data(DataOwner::Code(code.id), &modules::image(scene.capture, code)?)?;
        }
        for setting in scene.settings {
            match setting.action {
                Action::Step(step @ Step::Order(Order::SetLimit(..))) if setting.device == own => {
                    self.step(own, step)?
                }
                Action::Step(step) if !self.is_single => self.step(setting.device, step)?,
                _ => continue,
            };
        }
        Ok(())
    }

    fn launch(&mut self, scene: &Scene, own: Device) -> Result<()> {
        let (launch, kernel, (queue, id)) = (scene.launch, scene.kernel, (QueueId(1), KernelId(1)));
        self.writer.queue(&model::Queue { id: queue, process: scene.process, device: self.device(own) })?;
        let (vgprs, agprs, sgprs, lds) =
            (kernel.vgpr_count, kernel.agpr_count.unwrap_or(0), kernel.sgpr_count, kernel.group_segment_size);
        let (name, resources) = (launch.kernel.clone(), Some(Resources { vgprs, agprs, sgprs, lds }));
        let described: model::Kernel =
            model::Kernel { id, code: Some(launch.code), name, resources, arguments: Vec::new() };
        self.writer.kernel(&described, &hiptracer_codeobj::demangle(&launch.kernel))?;
        let dispatch: Dispatch = Dispatch {
            id: launch.dispatch,
            queue,
            kernel: id,
            grid: launch.grid,
            workgroup: launch.workgroup.map(|side| side as u16),
            lds: lds.saturating_add(launch.shared_bytes),
            scratch: kernel.private_segment_size,
            arguments: Some(launch.arguments.clone()),
            copies: None,
        };
        let (enqueued, kind): (u64, WorkKind) = (self.steps, WorkKind::Dispatch(dispatch));
        let times: Option<Span> =
            launch.time.map(|time| Span { start: enqueued, end: enqueued + time.as_nanos() as u64 });
        self.writer.work(
            [(Work { event: None, stream: Some(Stream(0)), enqueued, described: false, kind }, times)].into_iter(),
        )?;
        for step in
            [Step::Order(Order::Watch), Step::Launch(launch.dispatch, launch.mode), Step::Order(Order::SyncStream)]
        {
            self.step(own, step)?;
        }
        Ok(())
    }
}

impl Extract {
    /// The file must not exist.
    pub fn new(dispatch: DispatchId, path: PathBuf, scope: Scope) -> Extract {
        Extract { dispatch, path, scope, before: Snapshot::new(), reachable: BTreeSet::new(), pointers: Vec::new() }
    }

    /// The parts of a block that are kept, given those that the dispatch changed.
    fn windows(&self, launch: &Launch, block: &Block, changed: &[Range<usize>], scope: Scope) -> Vec<Range<usize>> {
        let span: Range<u64> = block.span();
        let items: u64 = launch.grid.iter().fold(1, |items: u64, &side| items.saturating_mul(side.into()));
        let reach: u64 = items.saturating_mul(NEAR_BYTES.0).max(NEAR_BYTES.1);
        if scope != Scope::Near || block.allocation.bytes <= reach {
            return std::iter::once(0..block.allocation.bytes as usize).collect();
        }
        let offset = |address: u64| (address.min(span.end) - span.start) as usize;
        let near = self.pointers.iter().filter(|pointer| span.contains(pointer));
        let mut all: Vec<Range<usize>> = near
            .map(|&pointer| offset(pointer)..offset(pointer.saturating_add(reach)))
            .chain(changed.iter().cloned())
            .collect();
        all.sort_by_key(|window| window.start);
        let mut joined: Vec<Range<usize>> = Vec::new();
        all.into_iter().for_each(|window| push_run(&mut joined, window));
        joined
    }

    /// Writes a capture in which the dispatch makes these changes.
    fn write(&self, scene: &Scene, after: &[Changed], scope: Scope) -> Result<()> {
        let changed =
            |block: &Block| after.iter().find(|other| other.0.span() == block.span()).map_or(&[][..], |other| &other.2);
        let is_kept = |block: &&Block| {
            scope == Scope::Everything
                || self.reachable.contains(&block.allocation.address)
                || !changed(block).is_empty()
        };
        let blocks: Vec<&Block> = scene.contents.memory.blocks().filter(is_kept).collect();
        let owner = |block: &&Block| if let Origin::Variable { code, .. } = block.origin { Some(code) } else { None };
        let needed: BTreeSet<CodeId> = blocks.iter().filter_map(owner).chain([scene.launch.code]).collect();
        let mut code: Vec<Code> = scene.capture.code_objects(scene.process)?;
        code.retain(|code| scope == Scope::Everything || needed.contains(&code.id));
        let own: Device =
            code.iter().find(|code| code.id == scene.launch.code).map_or(scene.operation.device, |code| code.device);
        let devices = blocks.iter().filter(|block| block.reach != Reach::Cpu).map(|block| block.device);
        let is_single: bool = devices.chain(code.iter().map(|code| code.device)).all(|device| device == own);

        let header: Header = Header { origin_ns: 0, ..scene.capture.header().clone() };
        let mut output: Output = Output { writer: Writer::create(&self.path, &header)?, steps: 0, is_single };
        output.describe(scene, &code, own)?;
        for block in blocks {
            let before: &[u8] = &self.before[&block.allocation.address];
            let mut fresh: Vec<u8> = zeroed(block.allocation.bytes)?;
            match block.origin {
                Origin::Variable { initial, .. } => fresh[..initial.len()].copy_from_slice(initial),
                Origin::Event(_) => {
                    let kind: MemoryKind =
                        if block.reach == Reach::Cpu { MemoryKind::Pinned } else { MemoryKind::Device };
                    output.step(block.device, Step::Allocate(Allocation { kind, ..block.allocation }))?;
                }
            }
            let mut runs: Vec<Range<usize>> = self.windows(scene.launch, block, changed(block), scope);
            runs.retain(|run| fresh[run.clone()] != before[run.clone()]);
            output.change(block, Author::Cpu, before, &runs)?;
        }
        output.launch(scene, own)?;
        after.iter().try_for_each(|(block, bytes, runs)| output.change(block, Author::Gpu, bytes, runs))?;
        output.step(own, Step::Order(Order::Compare))?;
        Ok(output.writer.finish().map(drop)?)
    }
}

impl Probe for Extract {
    fn wants(&self, launch: &Launch) -> bool {
        launch.dispatch == self.dispatch
    }

    fn before(&mut self, scene: &Scene) -> Result<()> {
        (self.before, self.pointers) = scene.contents.reachable(scene.launch.code, &scene.launch.arguments)?;
        self.reachable = self.before.keys().copied().collect();
        let rest = scene.contents.memory.blocks().filter(|block| !self.reachable.contains(&block.allocation.address));
        self.before.extend(scene.contents.snapshot(rest)?);
        // A dispatch that faults does not come back, and is the one that most needs a capture of its own.
        if scene.launch.time.is_none() {
            self.write(scene, &[], Scope::Everything)?;
        }
        Ok(())
    }

    fn after(&mut self, scene: &Scene) -> Result<bool> {
        let mut after: Vec<Changed> = Vec::new();
        for block in scene.contents.memory.blocks() {
            let bytes: Vec<u8> = scene.contents.of(block)?;
            let runs: Vec<Range<usize>> = differing_runs(&self.before[&block.allocation.address], &bytes, 0);
            after.extend((!runs.is_empty()).then_some((block, bytes, runs)));
        }
        let _ = std::fs::remove_file(&self.path);
        // With no result, nothing could show that too much was left out.
        let scope: Scope = if after.is_empty() && self.scope == Scope::Near { Scope::Reachable } else { self.scope };
        self.write(scene, &after, scope).map(|()| true)
    }
}
