//! What files say of kernels. A name may be mangled, with or without the descriptor's `.kd`, or demangled.

use std::rc::Rc;

use hiptracer_codeobj::demangle;
use hiptracer_model::DispatchId;
use hiptracer_model::timeline::{Counter, Event, Kernel};
use rustc_hash::FxHashMap;

const KNOWN_BYTES: usize = 16 << 20;

/// What is known of a kernel apart from its dispatches.
#[derive(Default)]
pub struct Symbol {
    pub name: String,
    pub mangled: Option<String>,
    /// Vector, accumulator and scalar registers.
    pub registers: [Option<u32>; 3],
}

impl Symbol {
    /// From its symbol, and the name that a tool showed for it, if any.
    pub fn new(symbol: &str, shown: Option<&str>) -> Symbol {
        let mangled: Option<&str> = symbol.strip_suffix(".kd").or(symbol.starts_with("_Z").then_some(symbol));
        let name: String = demangle(shown.filter(|shown| !shown.is_empty()).unwrap_or(symbol)).into();
        Symbol { name, mangled: mangled.map(String::from), registers: [None; 3] }
    }

    pub fn kernel(&self) -> Kernel<'_> {
        let [vgprs, agprs, sgprs] = self.registers;
        Kernel { name: &self.name, mangled: self.mangled.as_deref(), vgprs, agprs, sgprs, ..Kernel::default() }
    }
}

/// Demangles each name once.
#[derive(Default)]
pub struct Symbols {
    known: FxHashMap<Box<str>, Rc<Symbol>>,
    bytes: usize,
}

impl Symbols {
    pub fn get(&mut self, name: &str) -> Rc<Symbol> {
        if let Some(symbol) = self.known.get(name) {
            return symbol.clone();
        }
        let symbol: Rc<Symbol> = Symbol::new(name, None).into();
        self.bytes += 2 * name.len() + symbol.name.len() + 128;
        if self.bytes > KNOWN_BYTES {
            *self = Symbols::default();
        }
        self.known.insert(name.into(), symbol.clone());
        symbol
    }
}

/// A grid in work-items, from one in workgroups.
pub fn work_items(blocks: Option<[u32; 3]>, workgroup: Option<[u32; 3]>) -> Option<[u32; 3]> {
    let ([x, y, z], [a, b, c]) = (blocks?, workgroup?);
    Some([x.checked_mul(a)?, y.checked_mul(b)?, z.checked_mul(c)?])
}

/// The event for a counter's value, of which other tools' files say nothing more.
pub fn counter(dispatch: DispatchId, name: &str, value: Option<f64>) -> Event<'_> {
    Event::Counter(Counter { dispatch, name, value, ..Counter::default() })
}
