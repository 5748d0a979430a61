//! Looks for signs that GPU work goes past the agent unseen, so that neither a change in ROCm nor another tool can
//! blind it in silence. Each sign becomes a `lost` problem that names its cause.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, OnceLock};

use hiptracer_collect::say;
use hiptracer_model::{EventId, ProblemKind};
use hiptracer_rocm::dl::Object;
use hiptracer_rocm::hsa::{self, Packet, Signal, Tables};
use rustc_hash::FxHashSet;

use super::queue::Queue;
use super::signals::block;
use super::unknown_entries::{self, UnknownEntry};
use super::{Hooks, active, doorbell, last_attached};
use crate::guest::lock;
use crate::session::{Session, thread};

/// The hooks through which a program gets a queue.
const QUEUE_MAKERS: [&str; 4] =
    ["hsa_queue_create", "hsa_amd_queue_create", "hsa_amd_counted_queue_acquire", "hsa_amd_queue_intercept_create"];
const REMOVE_TOOLS: &str = "take other GPU tools out of HSA_TOOLS_LIB and LD_PRELOAD";

/// One of our hooks in the runtime's tables.
struct Hook {
    name: &'static str,
    slot: &'static AtomicUsize,
    /// What was in the slot before the hook.
    below: usize,
    /// What the agent left in the slot, which is the hook or a stub that traces the call.
    ours: AtomicUsize,
    was_reported: AtomicBool,
}

pub struct Audit {
    session: &'static Session,
    runtime: Option<Object>,
    hooks: Vec<Hook>,
    unknown: Vec<UnknownEntry>,
    /// Whether queues are destroyed by another tool's function, and not by the runtime's.
    pub has_tool_below: bool,
    has_taken_back: AtomicBool,
    /// The doorbells of the queues that have been reported.
    untraced: Mutex<FxHashSet<Signal>>,
    cause: OnceLock<String>,
}

/// The name of the library that holds a function.
fn library_of(function: usize) -> String {
    let name = |object: Object| Some(object.file().file_name()?.display().to_string());
    Object::at(function).and_then(name).unwrap_or_else(|| "another tool".into())
}

impl Hook {
    /// The function that another tool has put in the hook's slot, if any. That function may still call the hook.
    fn replacement(&self) -> Option<usize> {
        let ours: usize = self.ours.load(Acquire);
        Some(self.slot.load(Acquire)).filter(|&now| now != ours && ours != 0)
    }
}

impl Audit {
    /// Notes what each slot holds. It must be called before `hooks` are put into the tables.
    pub fn new(session: &'static Session, tables: &Tables, hooks: &Hooks) -> Audit {
        let hook = |&(name, _): &(&'static str, *const ())| {
            let slot: &'static AtomicUsize = tables.named(name)?;
            Some(Hook { name, slot, below: slot.load(Acquire), ours: 0.into(), was_reported: false.into() })
        };
        let hooks: Vec<Hook> = hooks.iter().filter_map(hook).filter(|hook| hook.below != 0).collect();
        let runtime: Option<Object> = Object::at(tables.address());
        let is_foreign = |hook: &&Hook| runtime.as_ref().is_some_and(|runtime| !runtime.holds(hook.below));
        let foreign = |name: &str| hooks.iter().filter(is_foreign).find(|hook| hook.name == name);
        if let Some(hook) = foreign("hsa_queue_create") {
            // The other tool's handler would have to run after ours. It takes a kernel's completion signal for itself,
            // and we would get the times of a barrier.
            say(format_args!(
                "{} hooked the HSA runtime first, and cannot share its queues from there, so it and what uses it (such \
                 as torch.profiler) will see no kernels; with `hiptracer trace --` or LD_PRELOAD, hiptracer comes \
                 before rocprofiler-sdk and both see them",
                library_of(hook.below)
            ));
        }
        Audit {
            session,
            has_tool_below: foreign("hsa_queue_destroy").is_some(),
            runtime,
            hooks,
            unknown: unknown_entries::watch(tables),
            has_taken_back: false.into(),
            untraced: Mutex::default(),
            cause: OnceLock::new(),
        }
    }

    /// Notes what the agent left in each slot. It must be called after the agent's last change to the tables.
    pub fn note_own_hooks(&self) {
        self.hooks.iter().for_each(|hook| hook.ours.store(hook.slot.load(Acquire), Release));
    }

    /// Whether another tool has put a function in the place of the hook with this name.
    pub fn is_replaced(&self, name: &str) -> bool {
        self.hooks.iter().any(|hook| hook.name == name && hook.replacement().is_some())
    }

    fn lost(&self, message: &str) {
        self.session.problem(ProblemKind::Lost, message);
    }

    /// Whether a function in the place of a hook is sure never to call it.
    fn bypasses(&self, hook: &Hook, function: usize) -> bool {
        function == hook.below || self.runtime.as_ref().is_some_and(|runtime| runtime.holds(function))
    }

    /// Reports the hooks that have been taken out, and the unknown functions that have been called, once each.
    pub fn check_tables(&self) {
        for hook in self.hooks.iter().filter(|hook| hook.replacement().is_some_and(|now| self.bypasses(hook, now))) {
            if !hook.was_reported.swap(true, Relaxed) {
                let name: &str = hook.name;
                self.lost(&format!("another tool took out the hook on {name}, so GPU work is missing; {REMOVE_TOOLS}"));
            }
        }
        for UnknownEntry { table, number, was_reported, .. } in self.unknown.iter().filter(|entry| entry.was_called()) {
            if !was_reported.swap(true, Relaxed) {
                self.lost(&format!(
                    "function {number} of HSA's {table} table was called, which this hiptracer does not know, so any \
                     GPU work that it starts is missing; try a newer hiptracer"
                ));
            }
        }
    }

    /// Puts back the hooks on write indexes and doorbells, before a queue is made. A tool that moves only its own copy
    /// of a write index, as rocprofiler-sdk can, never publishes that to an intercept queue, and the program would hang.
    pub fn take_back_index_hooks(&self) {
        let names: Vec<&str> = doorbell::hooks().into_iter().map(|(name, _)| name).collect();
        for hook in self.hooks.iter().filter(|hook| names.contains(&hook.name)) {
            let Some(theirs) = hook.replacement() else { continue };
            hook.slot.store(hook.ours.load(Acquire), Release);
            if !self.has_taken_back.swap(true, Relaxed) {
                say(format_args!(
                    "{} hooked the queues' write indexes, which can hang an intercept queue, so those hooks were taken \
                     out; if it finds kernels that way, it and what uses it (such as torch.profiler) will see none",
                    library_of(theirs)
                ));
            }
        }
    }

    /// Why there are queues that we did not make.
    fn cause(&self) -> &str {
        self.cause.get_or_init(|| {
            let mut makers = self.hooks.iter().filter(|hook| QUEUE_MAKERS.contains(&hook.name));
            match makers.find_map(|hook| Some((hook, hook.replacement()?))) {
                Some((hook, now)) if self.bypasses(hook, now) => {
                    format!("another tool took out the hook on {}; {REMOVE_TOOLS}", hook.name)
                }
                Some((hook, now)) => format!("{} replaced the hook on {}; {REMOVE_TOOLS}", library_of(now), hook.name),
                None => "this ROCm makes or fills queues in a way that hiptracer does not know; try a newer one".into(),
            }
        })
    }

    /// Reports, once, that the program writes to a queue that is not traced. A queue that the CPU serves has no GPU
    /// work.
    pub fn packets_for_untraced(&self, queue: &hsa::Queue) {
        let takes_kernels: bool = queue.features & 1 != 0;
        if takes_kernels && block(queue.doorbell).kind < 0 && lock(&self.untraced).insert(queue.doorbell) {
            self.lost(&format!("work went to queues that hiptracer did not make, and is missing: {}", self.cause()));
        }
    }

    pub fn unknown_packet(&self, packet: &Packet) {
        let kind: String = match packet.type_and_format() {
            (_, Some(format)) => format!("AMD's format {format}"),
            (kind, None) => format!("type {kind}"),
        };
        self.lost(&format!(
            "packets of {kind} are unknown to this hiptracer, so their work is missing; try a newer one"
        ));
    }

    /// Reports packets that never reached the hardware, when the process ends.
    pub fn packets_left_in(&self, queue: &Queue) {
        if queue.waiting() > 0 {
            self.lost("the program ended with packets still waiting for room in a full queue, and those are missing");
        }
    }
}

/// Checks that a launch call which has just succeeded wrote packets to a traced queue. A graph may have no kernels, so
/// for one it is enough that there is such a queue. `is_captured` tells whether the launch only became a graph's node.
#[inline]
pub fn audit_launch(session: &'static Session, cause: EventId, is_graph: bool, is_captured: impl FnOnce() -> bool) {
    if !thread::wrote_packets(cause) {
        launch_without_packets(session, is_graph, is_captured);
    }
}

#[cold]
fn launch_without_packets(session: &'static Session, is_graph: bool, is_captured: impl FnOnce() -> bool) {
    // With this setting, a thread of HIP's own writes the packets, later.
    let is_indirect = || std::env::var("AMD_DIRECT_DISPATCH").is_ok_and(|value| value == "0" || value == "false");
    let cause: &str = match active() {
        Some(gpu) if gpu.creation.has_begun.load(Relaxed) && (is_graph || is_indirect()) => return,
        Some(gpu) if gpu.queues.all().iter().any(|queue| queue.waiting() > 0) => return,
        Some(gpu) => gpu.audit.cause(),
        // The runtime has shut down, or this is the child of a fork, in which HIP cannot work.
        None if last_attached().is_some() => return,
        None => "the HSA runtime did not load hiptracer as a tool; leave HSA_TOOLS_LIB as hiptracer sets it",
    };
    if !is_captured() {
        session.problem(ProblemKind::Lost, &format!("launches succeeded, but their kernels were not seen: {cause}"));
    }
}
