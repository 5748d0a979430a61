//! GPU activity, seen from inside the HSA runtime, so that it shows whatever library or language caused it.

mod blits;
mod code;
mod copies;
mod devices;
mod queues;
mod room;
mod timing;

use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use hiptracer_collect::say;
use hiptracer_model::settings::Tool;
use hiptracer_model::{Allocation, ProblemKind, Record, Ticks};
use hiptracer_rocm::calls::CallId;
use hiptracer_rocm::dl::Symbol;
use hiptracer_rocm::hsa::{CopyOnEngine, Hsa, RootTable, Tables};

use crate::guest::quietly;
use crate::session::{self, Session};
use crate::{first_call, frame, patch, real, thread};

/// The agent's view of one initialisation of the HSA runtime.
pub struct Gpu {
    session: &'static Session,
    hsa: Hsa,
    copy_on_engine: Option<CopyOnEngine>,
    devices: devices::Devices,
    code: code::Kernels,
    queues: queues::Queues,
    timing: timing::Timing,
}

static GPU: AtomicPtr<Gpu> = AtomicPtr::new(std::ptr::null_mut());

fn last_attached() -> Option<&'static Gpu> {
    // SAFETY: the pointer is null or that of a leaked `Gpu`.
    unsafe { GPU.load(Acquire).as_ref() }
}

/// For hooks, which are installed only once there is one.
fn attached() -> &'static Gpu {
    last_attached().expect("a hook ran before it was installed")
}

/// The runtime, unless it has shut down or belongs to the parent of this process.
pub fn active() -> Option<&'static Gpu> {
    last_attached().filter(|gpu| {
        session::current().is_some_and(|session| std::ptr::eq(session, gpu.session)) && !gpu.timing.is_unloaded()
    })
}

/// Records the times of all work that is done.
pub fn harvest() {
    if let Some(gpu) = active() {
        gpu.harvest(timing::Search::Nearby);
    }
}

/// Zeroes new device memory, as replay does. A driver does not promise to, and a result that includes bytes which the
/// program never wrote could then not be repeated. HSA's fill uses none of the program's streams.
pub fn clear(thread: &thread::Thread, allocation: &Allocation) {
    if let Some(gpu) = active().filter(|_| allocation.bytes != 0) {
        // SAFETY: the program has not seen the allocation yet, and HIP rounds its size up to more than a word.
        let fill = || unsafe { (gpu.hsa.memory_fill)(allocation.address, 0, allocation.bytes.div_ceil(4)) };
        thread.muted(fill);
    }
}

/// The HSA runtime's `OnLoad`.
///
/// # Safety
/// `table` must be what the runtime passes.
pub unsafe fn on_hsa_load(table: *const RootTable) -> bool {
    quietly(|| {
        let preloaded: bool = real::is_preloaded();
        let session: &'static Session = session::begin_once(if preloaded { Tool::Capture } else { Tool::Trace })?;
        if !preloaded {
            arrive_late(session);
        }
        // SAFETY: by this function's contract.
        let tables = unsafe { Tables::new(table) }.map_err(|error| error.to_string());
        if let Err(reason) = tables.and_then(|tables| attach(session, &tables, !preloaded)) {
            let message: String =
                format!("{reason}, so HSA calls and GPU activity are not traced; try a newer hiptracer");
            say(format_args!("{message}"));
            session
                .problem(if session.is_for_replay() { ProblemKind::Unreplayable } else { ProblemKind::Lost }, &message);
        }
        Some(())
    });
    true
}

/// Hooks a process that did not preload this library, and accounts for the call that it is in.
fn arrive_late(session: &'static Session) {
    patch::hook_loaded_objects(session.settings.domains.iter().any(|name| name == "kfd"));
    let now: Ticks = session.spool.clock().now();
    if let Some(call) = first_call::find().filter(|call| session.plans[call.index()].wanted && session.is_tracing(now))
    {
        thread::with(session, |thread| {
            thread.record(&Record::FirstCall(thread.next_event(session, now), call.call().symbol.into(), now))
        });
    }
    session.problem(
        ProblemKind::Unmeasured,
        "HSA_TOOLS_LIB brings the tracer in during the first call, so that has no arguments, status or end",
    );
    if session.is_for_replay() {
        session.problem(ProblemKind::Unreplayable, "a capture for replay needs LD_PRELOAD, not HSA_TOOLS_LIB alone");
    }
}

/// The HSA runtime's `OnUnload`.
pub fn on_hsa_unload() {
    quietly(|| active().map(Gpu::unload));
}

fn attach(session: &'static Session, tables: &Tables, patching: bool) -> Result<(), String> {
    let find = |name: &str| Symbol::new(tables.named(name)?.load(Acquire));
    // The library may be on the runtime's list under two names.
    if find("hsa_queue_create").is_some_and(real::is_ours) {
        return Ok(());
    }
    // SAFETY: the tables hold the runtime's functions, or those of an earlier tool.
    let hsa: Hsa = unsafe { Hsa::new(find) }.map_err(|name| format!("the HSA runtime's table lacks {name}"))?;
    // SAFETY: likewise.
    let copy_on_engine = find("hsa_amd_memory_async_copy_on_engine")
        .map(|found| unsafe { std::mem::transmute::<Symbol, CopyOnEngine>(found) });
    let gpu: &'static Gpu = Box::leak(Box::new(Gpu {
        session,
        copy_on_engine,
        devices: devices::Devices::find(&hsa, session),
        code: code::Kernels::new(&hsa),
        queues: queues::Queues::default(),
        timing: timing::Timing::new(&hsa),
        hsa,
    }));
    GPU.store(std::ptr::from_ref(gpu).cast_mut(), Release);
    for (name, hook) in [queues::hooks(), copies::hooks(), code::hooks(), timing::hooks()].into_iter().flatten() {
        tables.named(name).into_iter().for_each(|slot| slot.store(hook as usize, Release));
    }
    // Tracing goes outside those hooks, and only around the calls that are wanted.
    for id in CallId::all().filter(|id| session.plans[id.index()].wanted) {
        if let Some(slot) = tables.slot(id).filter(|slot| slot.load(Acquire) != 0) {
            real::replace(id, slot.load(Acquire));
            slot.store(frame::stub(id), Release);
        }
    }
    gpu.start_timing(patching);
    Ok(())
}

/// The names of some of HSA's functions, and what stands in for each.
type Hooks = Vec<(&'static str, *const ())>;
