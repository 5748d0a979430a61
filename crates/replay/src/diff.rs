//! Finds where the data of two captures first differs, with no GPU.
//!
//! Each capture is played into a model of its memory, which knows what was uploaded, filled, copied, downloaded and
//! found changed. Their copies and launches are paired in order, and so are their allocations.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use hiptracer_codeobj::CodeObject;
use hiptracer_model::change::Author;
use hiptracer_model::{CodeId, DataOwner, Direction, MemoryKind, Order, Place, ProcessId, Source, Step, Transfer};
use hiptracer_store::{self as store, Action, Capture, Data, Launch, Operation};

use crate::compare::{Checked, Comparison, Judge, Tolerance};
use crate::contents::zeroed;
use crate::error::Result;
use crate::signature::Kernels;
use crate::types::Types;
use crate::{changes, modules};

/// What a comparison of two captures found.
#[derive(Debug, Default)]
pub struct Differences {
    /// How many pairs of copies and launches were compared.
    pub pairs: u64,
    /// Whether both have what each kernel changed.
    pub sees_kernels: bool,
    /// What the recording could not follow, if the comparison ended there.
    pub stop: Option<String>,
    /// The first difference, in words.
    pub first: Option<String>,
}

/// What is the same memory in both captures.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Allocation(usize),
    Variable(String),
}

struct Block {
    address: u64,
    size: u64,
    /// What messages call it.
    name: String,
    /// Whether it is the host's too, so that every capture has what kernels wrote there.
    is_shared: bool,
    /// Empty until it is touched.
    bytes: Vec<u8>,
}

/// One process of one capture.
struct Model<'a> {
    capture: &'a Capture,
    operations: std::vec::IntoIter<Operation>,
    blocks: HashMap<Key, Block>,
    live: BTreeMap<u64, Key>,
    allocations: usize,
    /// What has been written since the last comparison, and whether by a kernel.
    touched: Vec<(Key, Range<usize>, bool)>,
    sees_kernels: bool,
    /// The samples of device memory since then.
    sampled: Vec<(Key, Range<usize>, bool)>,
    /// What has been freed since then.
    freed: Vec<Key>,
    /// Each code object's file and kernels, if types are needed.
    code: HashMap<CodeId, (Vec<u8>, Kernels)>,
    judge: Judge,
    stop: Option<String>,
}

fn describe(operation: &Operation) -> String {
    match &operation.action {
        Action::Launch(launch) => crate::name(launch),
        Action::Step(_) => format!("event {} ({})", operation.event, operation.name),
    }
}

impl<'a> Model<'a> {
    fn new(capture: &'a Capture, process: ProcessId, tolerance: Tolerance) -> Result<Model<'a>> {
        let operations: Vec<Operation> = capture.iter_operations(process)?.collect::<store::Result<_>>()?;
        let sees_kernels: bool =
            operations.iter().any(|operation| operation.action == Action::Step(Step::Order(Order::Compare)));
        let mut model = Model {
            capture,
            operations: operations.into_iter(),
            blocks: HashMap::new(),
            live: BTreeMap::new(),
            allocations: 0,
            touched: Vec::new(),
            sees_kernels,
            sampled: Vec::new(),
            freed: Vec::new(),
            code: HashMap::new(),
            judge: Judge { tolerance, types: Types::default() },
            stop: None,
        };
        for code in capture.code_objects(process)? {
            let image: Vec<u8> = modules::image(capture, &code)?;
            let Ok(object) = CodeObject::parse(&image) else { continue };
            for variable in modules::variables(&object).unwrap_or_default() {
                let name: String = format!("the variable {}", hiptracer_codeobj::demangle(variable.name));
                let address: u64 = code.address.wrapping_add(variable.address);
                let bytes: Vec<u8> = object.bytes_at(variable.address, variable.size).unwrap_or_default().into();
                let block = Block { address, size: variable.size, name, is_shared: false, bytes };
                model.add(Key::Variable(format!("{} {}", code.device, variable.name)), block);
            }
            if tolerance.needs_types() {
                model.code.insert(code.id, (image, Kernels::default()));
            }
        }
        Ok(model)
    }

    fn add(&mut self, key: Key, block: Block) {
        self.live.insert(block.address, key.clone());
        self.blocks.insert(key, block);
    }

    fn allocate(&mut self, operation: &Operation, address: u64, size: u64, is_shared: bool) {
        self.allocations += 1;
        let name: String = format!("the allocation of event {} ({size} bytes at {address:#x})", operation.event);
        self.add(Key::Allocation(self.allocations), Block { address, size, name, is_shared, bytes: Vec::new() });
    }

    /// The memory that an address is in, and its offset there.
    fn locate(&self, address: u64) -> Option<(Key, u64)> {
        let (start, key) = self.live.range(..=address).next_back()?;
        (address - start < self.blocks.get(key)?.size).then(|| (key.clone(), address - start))
    }

    /// Some bytes of a block, if it has them.
    fn bytes(&mut self, key: &Key, run: Range<usize>) -> Result<Option<&mut [u8]>> {
        let Some(block) = self.blocks.get_mut(key) else { return Ok(None) };
        if block.bytes.is_empty() {
            block.bytes = zeroed(block.size)?;
        }
        Ok(block.bytes.get_mut(run))
    }

    fn write(&mut self, address: u64, bytes: &[u8], by_kernel: bool) -> Result<()> {
        if let Some((key, offset)) = self.locate(address) {
            let run: Range<usize> = offset as usize..(offset as usize).saturating_add(bytes.len());
            self.bytes(&key, run.clone())?.into_iter().for_each(|room| room.copy_from_slice(bytes));
            self.touched.push((key, run, by_kernel));
        }
        Ok(())
    }

    /// The addresses of the memory that an address is in.
    fn span(&self, address: u64) -> Option<Range<u64>> {
        let block: &Block = self.blocks.get(&self.locate(address)?.0)?;
        Some(block.address..block.address.saturating_add(block.size))
    }

    /// Learns the types of what a launch is given.
    fn launched(&mut self, launch: &Launch) -> Result<()> {
        let Some((image, kernels)) = self.code.get_mut(&launch.code) else { return Ok(()) };
        let signature = match kernels.known(&launch.kernel) {
            Some(signature) => signature,
            None => {
                let object = CodeObject::parse(image).map_err(|error| store::Error::Damaged(error.to_string()))?;
                kernels.signature(&object, &launch.kernel)?
            }
        };
        let pointers = signature.pointers(&launch.arguments, |address| self.span(address));
        self.judge.types.launched(&pointers);
        Ok(())
    }

    /// Goes on to the next copy or launch.
    fn advance(&mut self) -> Result<Option<Operation>> {
        while let Some(operation) = self.operations.next() {
            match operation.action {
                Action::Launch(_) | Action::Step(Step::Transfer(_)) => return Ok(Some(operation)),
                Action::Step(Step::Order(Order::Stop(bytes))) => {
                    self.stop = Some(self.capture.stop_message(operation.step, bytes)?);
                    return Ok(None);
                }
                Action::Step(Step::Allocate(new)) if new.kind != MemoryKind::Registered => {
                    let is_shared: bool = matches!(new.kind, MemoryKind::Pinned | MemoryKind::Managed);
                    self.allocate(&operation, new.address, new.bytes, is_shared)
                }
                Action::Step(Step::Alias { device, bytes, .. }) => self.allocate(&operation, device, bytes, true),
                Action::Step(Step::Free { address, .. }) => {
                    self.span(address).into_iter().for_each(|span| self.judge.types.forget(span));
                    self.freed.extend(self.live.remove(&address));
                }
                Action::Step(Step::Change(change)) => {
                    let known: usize = self.touched.len();
                    let mut data = self.capture.data(DataOwner::Copy(operation.step));
                    let mut bytes = Vec::new();
                    for run in changes::runs(&change, &mut data)? {
                        data.read(&mut bytes, (run.end - run.start) as usize)?;
                        self.write(run.start, &bytes, matches!(change.author, Author::Gpu | Author::GpuOrThread))?;
                    }
                    if change.author == Author::Sample {
                        self.sampled.extend(self.touched.drain(known..).map(|(key, run, _)| (key, run, true)));
                    }
                }
                Action::Step(_) => {}
            }
        }
        Ok(None)
    }

    /// Plays a copy or a launch.
    fn play(&mut self, operation: &Operation) -> Result<()> {
        match &operation.action {
            Action::Launch(launch) => self.launched(launch),
            Action::Step(Step::Transfer(transfer)) => self.transfer(operation, transfer),
            Action::Step(_) => Ok(()),
        }
    }

    fn transfer(&mut self, operation: &Operation, transfer: &Transfer) -> Result<()> {
        let Transfer { direction, extent, dst, src } = *transfer;
        if let (Source::Memory(src), Some(span), false) = (src, dst.span(extent), self.code.is_empty()) {
            self.judge.types.copied(src.address, span);
        }
        let mut data: Data = self.capture.data(DataOwner::Copy(operation.step));
        let mut row: Vec<u8> = Vec::new();
        let from: Place = if let Source::Memory(from) = src { from } else { dst };
        // A download shows what its source held.
        let to: Place = if direction == Direction::DeviceToHost { from } else { dst };
        let size: u64 = self.locate(to.address).map_or(0, |(key, _)| self.blocks[&key].size);
        let bytes: u64 = extent.iter().fold(1, |bytes: u64, &side| bytes.saturating_mul(side));
        let (true, Some(_), Some(_)) = (bytes <= size, to.span(extent), from.span(extent)) else { return Ok(()) };
        let is_stored: bool = data.exists()?;
        for (to, from) in to.rows(extent).zip(from.rows(extent)) {
            match src {
                _ if is_stored => data.read(&mut row, extent[0] as usize)?,
                Source::Pattern { value, bytes } => {
                    row.resize(extent[0] as usize, 0);
                    hiptracer_model::fill(&mut row, value, bytes);
                }
                Source::Memory(_) => {
                    let Some((key, offset)) = self.locate(from) else { continue };
                    row =
                        self.bytes(&key, offset as usize..(offset + extent[0]) as usize)?.unwrap_or_default().to_vec();
                }
            }
            self.write(to, &row, false)?;
        }
        Ok(())
    }
}

/// The first difference in what either model has written, in words, and whether a kernel wrote it. The first model judges.
fn compare([a, b]: [&mut Model; 2]) -> Result<Option<(String, bool)>> {
    let mut touched: Vec<(Key, Range<usize>, bool)> = a.touched.drain(..).chain(b.touched.drain(..)).collect();
    touched.sort_by_key(|(_, run, by_kernel)| (!by_kernel, run.start));
    // What only one capture knows of kernels cannot be compared.
    let is_shared = |key: &Key| a.blocks.get(key).is_some_and(|block| block.is_shared);
    touched.retain(|(key, _, by_kernel)| !by_kernel || a.sees_kernels == b.sees_kernels || is_shared(key));
    // Whether a sample is taken depends on timing, so only those that both have are compared.
    touched.extend(a.sampled.drain(..).filter(|sample| b.sampled.contains(sample)));
    b.sampled.clear();
    for (key, run, by_kernel) in touched {
        let (Some(ours), Some(theirs)) = (a.bytes(&key, run.clone())?, b.bytes(&key, run.clone())?) else { continue };
        if ours == theirs {
            continue;
        }
        let ours: Vec<u8> = ours.to_vec();
        let mut theirs: Vec<u8> = theirs.to_vec();
        // Pointers are equal if they lead to the same place.
        let skipped: usize = (run.start.next_multiple_of(8) - run.start).min(ours.len());
        for (ours, theirs) in ours[skipped..].as_chunks::<8>().0.iter().zip(theirs[skipped..].as_chunks_mut::<8>().0) {
            if ours != theirs
                && a.locate(u64::from_le_bytes(*ours))
                    .is_some_and(|place| b.locate(u64::from_le_bytes(*theirs)) == Some(place))
            {
                *theirs = *ours;
            }
        }
        let Block { address: start, name, .. } = &a.blocks[&key];
        let mut comparison = Comparison::new(&a.judge);
        comparison.add(start + run.start as u64, &ours, &theirs);
        if let Checked::Differs(found) = comparison.finish(|address| format!("offset {} of {name}", address - start)) {
            let [first, second] = found.values();
            let text: String = format!("at {}, the first capture has {first} and the second {second}", found.holder);
            return Ok(Some((text, by_kernel)));
        }
    }
    // No later operation can use what has been freed.
    for model in [a, b] {
        model.freed.drain(..).for_each(|key| _ = model.blocks.remove(&key));
    }
    Ok(None)
}

fn first_difference([a, b]: [&mut Model; 2], pairs: &mut u64) -> Result<Option<String>> {
    let mut last: String = "the start".into();
    loop {
        let next: [Option<Operation>; 2] = [a.advance()?, b.advance()?];
        let [ours, theirs] = next.each_ref().map(|next| next.as_ref().map_or("nothing more".into(), describe));
        match compare([a, b])? {
            Some((text, true)) => return Ok(Some(format!("in what {last} wrote: {text}"))),
            Some((text, false)) => return Ok(Some(format!("in what the CPU wrote after {last}: {text}"))),
            None => {}
        }
        let is_alike = |[ours, theirs]: [&Action; 2]| match (ours, theirs) {
            (Action::Step(Step::Transfer(ours)), Action::Step(Step::Transfer(theirs))) => {
                (ours.direction, ours.extent) == (theirs.direction, theirs.extent)
            }
            (ours, theirs) => matches!((ours, theirs), (Action::Launch(_), Action::Launch(_))),
        };
        match &next {
            [None, None] => return Ok(None),
            _ if a.stop.is_some() || b.stop.is_some() => return Ok(None),
            [Some(first), Some(second)] if is_alike([&first.action, &second.action]) => {
                a.play(first).and(b.play(second))?
            }
            _ => {
                let steps: String = format!("the first capture has {ours}, and the second {theirs}");
                return Ok(Some(format!("after {last}: {steps}, which is not alike")));
            }
        }
        *pairs += 1;
        if let Some((text, _)) = compare([a, b])? {
            return Ok(Some(format!("in the data of {ours}: {text}")));
        }
        last = ours;
    }
}

/// Compares two captures that have passed [`check`](crate::check), process by process.
pub fn diff([first, second]: [&Capture; 2], tolerance: Tolerance) -> Result<Differences> {
    let ours = first.processes()?;
    let theirs = second.processes()?;
    let mut found = Differences { sees_kernels: true, ..Differences::default() };
    for (one, other) in ours.iter().zip(&theirs) {
        let mut a = Model::new(first, one.id, tolerance)?;
        let mut b = Model::new(second, other.id, Tolerance::default())?;
        found.sees_kernels &= a.sees_kernels && b.sees_kernels;
        found.first = first_difference([&mut a, &mut b], &mut found.pairs)?;
        found.stop = found.stop.or(a.stop).or(b.stop);
        if found.first.is_some() {
            return Ok(found);
        }
    }
    found.first =
        (ours.len() != theirs.len()).then(|| format!("in their processes: {} and {}", ours.len(), theirs.len()));
    Ok(found)
}
