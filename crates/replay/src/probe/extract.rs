//! Writes one dispatch as a capture of its own: memory as it was before, the launch, and what it changed.
//!
//! An allocation keeps its bounds even if only a part of its contents is kept, so probes find the same overruns in the
//! new capture.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use hiptracer_model::change::{Author, Change};
use hiptracer_model::timeline::Span;
use hiptracer_model::{
    self as model, Allocation, Code, CodeId, DataOwner, Device, Dispatch, DispatchId, Effect, EventId, InnerEffect,
    KernelId, MemoryKind, Order, QueueId, RangeSet, Resources, Step, Stream, ThreadId, Work, WorkKind, bytes,
};
use hiptracer_store::{Action, Header, Launch, Region, Writer};

use super::{Probe, Scene};
use crate::footprint::{Footprint, PIECE_BYTES, Plan, Scope, Written};
use crate::memory::{Block, Origin, Reach};
use crate::signature::Signature;
use crate::{Result, Tally, modules};

const THREAD: ThreadId = ThreadId(1);
const QUEUE: QueueId = QueueId(1);
const KERNEL: KernelId = KernelId(1);

/// Writes a dispatch to a new file.
pub struct Extract {
    dispatch: DispatchId,
    path: PathBuf,
    scope: Scope,
    footprint: Footprint,
}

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
        self.step_of(EventId(0), device, step)
    }

    fn step_of(&mut self, call: EventId, device: Device, step: Step) -> Result<EventId> {
        self.steps += 1;
        let event = EventId(self.steps);
        let device: Device = self.device(device);
        let effect: Effect<u64> = Effect { event, start: self.steps, end: self.steps, device, stream: Stream(0), step };
        Ok(self.writer.inner_effect(&InnerEffect { call: Some(call), thread: THREAD, effect }).map(|()| event)?)
    }

    /// Writes some runs of the bytes at an address.
    fn change(
        &mut self,
        device: Device,
        author: Author,
        address: u64,
        bytes: &[u8],
        runs: &[Range<usize>],
    ) -> Result<()> {
        let (change, mut data): (Change, Vec<u8>) = Change::of(author, address, runs);
        runs.iter().for_each(|run| data.extend_from_slice(&bytes[run.clone()]));
        let step: EventId = self.step(device, Step::Change(change))?;
        Ok(self.writer.whole_data(DataOwner::Copy(step), &data)?)
    }

    /// Writes the allocation of a block, under the event that made it in the whole capture.
    fn allocate(&mut self, scene: &Scene, block: &Block, event: EventId) -> Result<()> {
        let Allocation { kind, address, bytes, .. } = block.allocation;
        let region = Region { event: Some(event), kind: kind.name().into(), address, bytes, start: 0, end: None };
        self.writer.region(scene.process, &region)?;
        let kind: MemoryKind = if block.reach == Reach::Cpu { MemoryKind::Pinned } else { MemoryKind::Device };
        self.step_of(event, block.device, Step::Allocate(Allocation { kind, ..block.allocation })).map(drop)
    }

    /// Writes what a part of a block held, where that is not what a replay will find there anyway.
    fn contents(&mut self, footprint: &Footprint, block: &Block, part: Range<u64>) -> Result<()> {
        let initial: &[u8] = if let Origin::Variable { initial, .. } = block.origin { initial } else { &[] };
        for piece in bytes::split(part, PIECE_BYTES) {
            let start: u64 = piece.start;
            let held: Vec<u8> = footprint.before(piece);
            let fresh = initial.iter().skip((start - block.allocation.address) as usize).chain(std::iter::repeat(&0));
            if !held.iter().eq(fresh.take(held.len())) {
                self.change(block.device, Author::Cpu, start, &held, std::slice::from_ref(&(0..held.len())))?;
            }
        }
        Ok(())
    }

    /// Writes the process, its GPUs and its code.
    fn describe(&mut self, scene: &Scene, code: &[Code], own: Device) -> Result<()> {
        for process in scene.capture.processes()?.iter().filter(|process| process.id == scene.process) {
            self.writer.process(process)?;
            self.writer.thread(&model::Thread { id: THREAD, process: process.id, tid: process.pid })?;
        }
        scene.capture.runtime(scene.process)?.map_or(Ok(()), |runtime| self.writer.runtime(&runtime))?;
        let mut gpus: Vec<model::Gpu> = scene.capture.gpus()?;
        gpus.retain(|gpu| gpu.process == scene.process && (!self.is_single || gpu.device == own));
        for gpu in gpus {
            self.writer.gpu(&model::Gpu { device: self.device(gpu.device), ..gpu })?;
        }
        for code in code {
            self.writer.code(&Code { device: self.device(code.device), ..code.clone() })?;
            self.writer.whole_data(DataOwner::Code(code.id), &modules::image(scene.capture, code)?)?;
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
        let Scene { launch, signature: Signature { kernel, .. }, .. } = scene;
        self.writer.queue(&model::Queue { id: QUEUE, process: scene.process, device: self.device(own) })?;
        let agprs = kernel.agpr_count.unwrap_or(0);
        let lds = kernel.group_segment_size;
        let name = launch.kernel.clone();
        let resources = Some(Resources { vgprs: kernel.vgpr_count, agprs, sgprs: kernel.sgpr_count, lds });
        let described = model::Kernel { id: KERNEL, code: Some(launch.code), name, resources, arguments: Vec::new() };
        self.writer.kernel(&described, &hiptracer_codeobj::demangle(&launch.kernel))?;
        let dispatch = Dispatch {
            id: launch.dispatch,
            queue: QUEUE,
            kernel: KERNEL,
            grid: launch.grid,
            workgroup: launch.workgroup.map(|side| side as u16),
            lds: lds.saturating_add(launch.shared_bytes),
            scratch: kernel.private_segment_size,
            arguments: Some(launch.arguments.clone()),
            copies: None,
        };
        let enqueued: u64 = self.steps;
        let kind = WorkKind::Dispatch(dispatch);
        let times: Option<Span> =
            launch.time.map(|time| Span { start: enqueued, end: enqueued + time.as_nanos() as u64 });
        self.writer
            .work(&[(Work { event: None, stream: Some(Stream(0)), enqueued, described: false, kind }, times)])?;
        for step in [Step::Launch(launch.dispatch, launch.mode), Step::Order(Order::SyncStream)] {
            self.step(own, step)?;
        }
        Ok(())
    }
}

impl Extract {
    /// The file must not exist.
    pub fn new(dispatch: DispatchId, path: PathBuf, scope: Scope) -> Extract {
        Extract { dispatch, path, scope, footprint: Footprint::default() }
    }

    /// The parts of a block that are kept, given what the dispatch changed.
    fn parts(&self, block: &Block, written: &[Written]) -> Vec<Range<u64>> {
        let span: Range<u64> = block.span();
        let mut parts = RangeSet::default();
        if self.footprint.is_kept_whole(block) {
            parts.insert(span.clone());
        }
        self.footprint.windows(block).for_each(|window| parts.insert(window));
        for piece in written.iter().filter(|piece| span.contains(&piece.address)) {
            parts.insert(piece.span());
        }
        parts.ranges().collect()
    }

    /// Writes a capture in which the dispatch makes these changes.
    fn write(&self, scene: &Scene, written: &[Written]) -> Result<()> {
        let memory = scene.contents.memory;
        let blocks: Vec<&Block> = self.footprint.blocks.iter().filter_map(|&address| memory.at(address)).collect();
        let owner = |block: &&Block| if let Origin::Variable { code, .. } = block.origin { Some(code) } else { None };
        let needed: BTreeSet<CodeId> = blocks.iter().filter_map(owner).chain([scene.launch.code]).collect();
        let mut code: Vec<Code> = scene.capture.code_objects(scene.process)?;
        code.retain(|code| self.scope == Scope::Everything || needed.contains(&code.id));
        let own: Device =
            code.iter().find(|code| code.id == scene.launch.code).map_or(scene.operation.device, |code| code.device);
        let devices = blocks.iter().filter(|block| block.reach != Reach::Cpu).map(|block| block.device);
        let is_single: bool = devices.chain(code.iter().map(|code| code.device)).all(|device| device == own);

        let _ = std::fs::remove_file(&self.path);
        let header = Header { origin_ns: 0, ..scene.capture.header().clone() };
        let mut output = Output { writer: Writer::create(&self.path, &header)?, steps: 0, is_single };
        output.describe(scene, &code, own)?;
        let mut watched: Vec<(u64, u64)> = Vec::new();
        for block in blocks {
            if let Origin::Event(event) = block.origin {
                output.allocate(scene, block, event)?;
            }
            for part in self.parts(block, written) {
                output.contents(&self.footprint, block, part.clone())?;
                watched.push((part.start, part.end - part.start));
            }
        }
        for &(address, bytes) in &watched {
            output.step(own, Step::Order(Order::WatchRange { address, bytes }))?;
        }
        output.launch(scene, own)?;
        for piece in written {
            output.change(own, Author::Gpu, piece.address, &piece.after, &piece.runs)?;
        }
        for &(address, bytes) in &watched {
            output.step(own, Step::Order(Order::CompareRange { address, bytes }))?;
        }
        Ok(output.writer.finish().map(drop)?)
    }
}

impl Probe for Extract {
    fn wants(&self, launch: &Launch) -> bool {
        launch.dispatch == self.dispatch
    }

    fn before(&mut self, scene: &Scene) -> Result<()> {
        // A dispatch that faults does not come back, so nothing could prove that less is enough.
        let may_fault: bool = scene.launch.time.is_none();
        self.scope = if may_fault { Scope::Everything } else { self.scope };
        self.footprint = Plan { scope: self.scope, ..scene.plan() }.take(scene.contents)?;
        if may_fault { self.write(scene, &[]) } else { Ok(()) }
    }

    fn after(&mut self, scene: &Scene, _: &mut Tally) -> Result<bool> {
        self.write(scene, &self.footprint.written(scene.contents)?).map(|()| true)
    }
}
