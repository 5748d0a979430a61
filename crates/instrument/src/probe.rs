//! What a probe is.

use crate::{Code, Launch, Program, Refusal};

/// What a probe wants of the rewriter.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// How many scalar registers its frame has, up to 23, or 13 if a wave of 32 lanes must borrow them. The first is aligned to four.
    pub scalars: u8,
    /// The most further scalar registers that it could use. See [`Code::spare_scalars`].
    pub spare_scalars: usize,
    /// The most further vector registers that it could use. See [`Code::spare_vectors`].
    pub spare_vectors: usize,
    /// Whether it reads the dispatch's [word](Launch::load_word).
    pub word: bool,
    /// Whether it reads the indices of the workgroup and the work-item.
    pub ids: bool,
    /// Whether it keeps the wait states between its own instructions. Otherwise the rewriter adds them, generously.
    pub keeps_wait_states: bool,
}

/// Adds instructions to a kernel. The methods are called in the order in which they stand here, except that
/// [`exit`](Self::exit) and [`stray`](Self::stray) come among the calls of [`before`](Self::before).
///
/// A probe may read the kernel's registers, and may write only those that it [holds](Code::hold) and its spare ones. It
/// must put EXEC back, leave VCC and M0 alone, and wait for its own loads. Its vector stores need no wait: they only
/// make the kernel's own waits stricter. [`Code::on_masks`] and the waits of [`Code`] suit every family and size of wave.
#[allow(unused_variables)]
pub trait Probe {
    /// Looks at the kernel.
    fn prepare(&mut self, program: &Program) -> Result<Needs, Refusal>;

    /// Adds what each wave does first.
    fn enter(&mut self, launch: &Launch, code: &mut Code<'_>) {}

    /// Adds what comes before the instruction with this index in [`Program::steps`].
    fn before(&mut self, index: usize, code: &mut Code<'_>);

    /// Adds what a wave does before it calls an address at which the rewriter found no function. That code runs with
    /// no probes.
    fn stray(&mut self, code: &mut Code<'_>) {}

    /// Adds what each wave does last. It may overwrite `v0` to `v3`, EXEC and VCC, after [`Code::settle`].
    fn exit(&mut self, code: &mut Code<'_>) {}

    /// Adds the [routines](Code::routine) that the other parts branch to.
    fn routines(&mut self, code: &mut Code<'_>) {}
}
