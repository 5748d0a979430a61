//! Finds the first dispatch that makes NaN from inputs that have none.
//!
//! Arithmetic on good inputs makes only the *default* NaN, which has no payload. Any other NaN is passed on from an
//! input, or is no float at all, as the integer -1 is not. In a buffer of no known type even the default NaN may be
//! quantised data, so there its neighbours must look like floats too.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use hiptracer_model::LaunchMode;
use hiptracer_store::Launch;

use super::{Probe, Scene};
use crate::footprint::{Footprint, Plan, Written};
use crate::signature::Pointer;
use crate::{Element, Result, Tally};

/// An allocation of up to this size is looked through around every launch.
const SMALL_BYTES: u64 = 4 << 20;
/// A larger one is looked through on a kernel's first launch with a grid, and on each that is this many times later.
/// Between those, only twice as far from each pointer as the kernel has been seen to write is looked at.
const THOROUGH_EVERY: u64 = 16;
/// This many numbers on each side are a number's neighbours.
const NEIGHBOURS: usize = 256;

/// What has been seen of a kernel with one grid.
#[derive(Default)]
struct History {
    launches: u64,
    /// The furthest from a pointer that it has written.
    reach: u64,
}

/// Looks at what each dispatch writes through its arguments and its variables.
pub struct FindNan {
    element: Element,
    finds_infinities: bool,
    histories: HashMap<(String, [u32; 3]), History>,
    /// The memory before each launch that has not been seen to end.
    pending: VecDeque<Footprint>,
}

fn is_default_nan(element: Element, bytes: &[u8]) -> bool {
    let magnitude: u64 = Element::bits(bytes) & (u64::MAX >> (65 - 8 * bytes.len()));
    match element {
        Element::Float(2) => magnitude == 0x7e00,
        Element::Float(4) => magnitude == 0x7fc0_0000,
        Element::Float(_) => magnitude == 0x7ff8 << 48,
        Element::Bf16 => magnitude == 0x7fc0,
        Element::Signed(_) | Element::Unsigned(_) => false,
    }
}

/// Whether some numbers could be a program's floats: no NaN with a payload, and few that are absurdly large or small.
fn looks_like_floats<'a>(element: Element, neighbours: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut all: usize = 0;
    let mut absurd: usize = 0;
    for bytes in neighbours {
        let value: f64 = element.value(bytes).abs();
        if value.is_nan() && !is_default_nan(element, bytes) {
            return false;
        }
        all += usize::from(value != 0.0);
        absurd += usize::from(value.is_finite() && value != 0.0 && !(1e-20..1e20).contains(&value));
    }
    absurd * 4 <= all
}

/// The offsets of the numbers around one, within some bytes.
fn around(offset: usize, size: usize, len: usize) -> impl Iterator<Item = Range<usize>> {
    let first: usize = offset - (offset / size).min(NEIGHBOURS) * size;
    (first..=(offset + NEIGHBOURS * size).min(len - size)).step_by(size).map(move |start| start..start + size)
}

/// A number that a kernel wrote, and that is not finite.
struct Suspect<'a> {
    piece: &'a Written,
    offset: usize,
    element: Element,
    owner: Option<&'a Pointer>,
    /// Whether it is what the search is for, unless an input had one already.
    is_made: bool,
}

impl FindNan {
    /// Buffers whose type the kernel's signature does not give are read as numbers of this type.
    pub fn new(element: Element, finds_infinities: bool) -> FindNan {
        FindNan { element, finds_infinities, histories: HashMap::new(), pending: VecDeque::new() }
    }

    /// The type that a pointer's buffer is read as, unless it holds integers.
    fn element_of(&self, pointer: Option<&Pointer>) -> Option<Element> {
        Some(pointer.and_then(|pointer| pointer.element).unwrap_or(self.element)).filter(|element| element.is_float())
    }

    /// Judges the number at an offset of a piece.
    fn judge<'a>(
        &self,
        piece: &'a Written,
        offset: usize,
        element: Element,
        owner: Option<&'a Pointer>,
    ) -> Option<Suspect<'a>> {
        let size: usize = element.bytes();
        let new: &[u8] = piece.after.get(offset..offset + size)?;
        let value: f64 = element.value(new);
        if value.is_finite() || *new == piece.before[offset..offset + size] || !value.is_nan() && !self.finds_infinities
        {
            return None;
        }
        let is_typed: bool = owner.is_some_and(|owner| owner.element.is_some());
        // Conversions to 16 bits in software give this one too.
        let is_made: bool = value.is_infinite()
            || is_default_nan(element, new)
            || is_typed && size == 2 && Element::bits(new) & 0x7fff == 0x7fff;
        let changed =
            around(offset, size, piece.after.len()).filter(|at| piece.after[at.clone()] != piece.before[at.clone()]);
        let is_float: bool = is_typed || is_made && looks_like_floats(element, changed.map(|at| &piece.after[at]));
        is_float.then_some(Suspect { piece, offset, element, owner, is_made })
    }

    /// The numbers in a piece that the kernel has made NaN, or infinite if that counts.
    fn suspects<'a>(&self, footprint: &'a Footprint, piece: &'a Written) -> Vec<Suspect<'a>> {
        let mut suspects: Vec<Suspect> = Vec::new();
        for run in &piece.runs {
            let mut offset: usize = run.start;
            while offset < run.end {
                let address = piece.address + offset as u64;
                let owner: Option<&Pointer> = footprint.owner(address);
                let element: Option<Element> = self.element_of(owner);
                let size: usize = element.map_or(2, Element::bytes);
                if let Some(element) = element.filter(|_| address.is_multiple_of(size as u64)) {
                    suspects.extend(self.judge(piece, offset, element, owner));
                }
                offset += size - address as usize % size;
            }
        }
        suspects
    }

    /// Whether the launch was given NaN: as an argument, or in the window of a pointer.
    fn has_bad_input(&self, scene: &Scene, footprint: &Footprint) -> bool {
        let is_nan = |element: Element, bytes: &[u8]| bytes.len() == element.bytes() && is_default_nan(element, bytes);
        let mut scalars = scene.signature.parameters.iter().filter(|parameter| !parameter.is_buffer);
        let in_buffer = |(index, pointer): (usize, &Pointer)| {
            let Some(element) = self.element_of(Some(pointer)) else { return false };
            let next = footprint.pointers[index..].iter().map(|other| other.address).find(|&at| at > pointer.address);
            let window: Range<u64> = footprint.window(pointer.address, &pointer.within);
            let end: u64 = window.end.min(next.unwrap_or(u64::MAX));
            let held: Vec<u8> = footprint.before(pointer.address..end);
            let size: usize = element.bytes();
            held.chunks_exact(size).enumerate().any(|(at, number)| {
                is_nan(element, number)
                    && looks_like_floats(element, around(at * size, size, held.len()).map(|it| &held[it]))
            })
        };
        scalars.any(|it| is_nan(it.element.unwrap_or(self.element), &scene.launch.arguments[it.place.clone()]))
            || footprint.pointers.iter().enumerate().any(in_buffer)
    }
}

/// What a dispatch wrote where.
fn describe(scene: &Scene, Suspect { piece, offset, element, owner, .. }: &Suspect, more: usize) -> String {
    let address = piece.address + *offset as u64;
    let [old, new] = [&piece.before, &piece.after].map(|bytes| element.text(&bytes[*offset..][..element.bytes()]));
    let argument = |pointer: &Pointer| {
        let index = (address - pointer.address) / element.bytes() as u64;
        Some(format!("element {index} of argument {}, at ", pointer.parameter?))
    };
    let within: String = owner.and_then(argument).unwrap_or_default();
    let place: String = scene.contents.memory.name(address);
    format!("{} wrote {new} over {old} to {within}{place}, and {more} more there", crate::name(scene.launch))
}

impl Probe for FindNan {
    fn wants(&self, launch: &Launch) -> bool {
        !matches!(launch.mode, LaunchMode::MultiDevice(_))
    }

    fn before(&mut self, scene: &Scene) -> Result<()> {
        let history: &mut History = self.histories.entry((scene.launch.kernel.clone(), scene.launch.grid)).or_default();
        history.launches += 1;
        let is_thorough: bool = THOROUGH_EVERY.pow(history.launches.ilog(THOROUGH_EVERY)) == history.launches;
        let plan: Plan = scene.plan();
        let window: u64 = plan.window.max(history.reach.saturating_mul(2));
        let plan = Plan { window, small: SMALL_BYTES, takes_writable: is_thorough, ..plan };
        self.pending.push_back(plan.take(scene.contents)?);
        Ok(())
    }

    fn after(&mut self, scene: &Scene, tally: &mut Tally) -> Result<bool> {
        let Some(footprint) = self.pending.pop_front() else { return Ok(false) };
        let written: Vec<Written> = footprint.written(scene.contents)?;
        let distance = |piece: &Written| footprint.owner(piece.span().end - 1).map(|it| piece.span().end - it.address);
        let reach: u64 = written.iter().filter_map(distance).max().unwrap_or(0);
        let history: &mut History = self.histories.entry((scene.launch.kernel.clone(), scene.launch.grid)).or_default();
        history.reach = history.reach.max(reach);
        for piece in &written {
            let suspects: Vec<Suspect> = self.suspects(&footprint, piece);
            let Some(first) = suspects.iter().find(|suspect| suspect.is_made).or(suspects.first()) else { continue };
            let text: String = describe(scene, first, suspects.len() - 1);
            if first.is_made && (self.finds_infinities || !self.has_bad_input(scene, &footprint)) {
                tally.nan_made = Some(text);
                return Ok(true);
            }
            tally.nan_passed_on.get_or_insert(text);
            if first.is_made {
                break;
            }
        }
        Ok(false)
    }
}
