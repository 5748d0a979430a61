//! Counted queues, which several users share. The runtime's own cannot be intercepted, so this keeps a pool of traced
//! queues by the same rules: a GPU has `GPU_MAX_HW_QUEUES` of each priority, a new user gets the least used, each user
//! has a handle of its own, and the queues last until the runtime shuts down.

use std::ffi::c_void;
use std::sync::Mutex;

use hiptracer_model::Device;
use hiptracer_rocm::hsa::{self, Agent, Status};
use hiptracer_rocm::hsa_descriptors::{PRIORITY_HIGH, PRIORITY_NORMAL};

use super::creation::{self, Request};
use super::{Gpu, Hooks, active, attached, traced_device};
use crate::guest::lock;

const QUEUE_TYPE_MULTI: u32 = 0;
const QUEUE_INFO_USE_COUNT: u32 = 2;
/// The runtime's variables, with its defaults.
const MOST_QUEUES: (&str, u32) = ("GPU_MAX_HW_QUEUES", 4);
const QUEUE_SIZE: (&str, u32) = ("HSA_COUNTED_QUEUE_SIZE", 16384);

const PAGE: usize = 4096;

/// A further handle of a queue. The runtime keeps a pointer to its object behind the struct that a handle points to,
/// within one page. So a copy of that page is a handle too, and that is how the runtime makes its own.
#[repr(C, align(4096))]
struct Alias([u8; PAGE]);

struct SharedQueue {
    agent: Agent,
    priority: u32,
    handle: usize,
    users: Vec<Box<Alias>>,
}

#[derive(Default)]
pub struct Pool(Mutex<Vec<SharedQueue>>);

impl SharedQueue {
    fn user(&self, handle: *mut hsa::Queue) -> Option<usize> {
        self.users.iter().position(|alias| alias.0.as_ptr() == handle.cast())
    }

    fn add_user(&mut self) -> *mut hsa::Queue {
        let mut alias = Box::new(Alias([0; PAGE]));
        let bytes: usize = PAGE - self.handle % PAGE;
        // SAFETY: the queue is alive, and the rest of the page that its struct begins in is mapped.
        unsafe { std::ptr::copy_nonoverlapping(self.handle as *const u8, alias.0.as_mut_ptr(), bytes) };
        self.users.push_mut(alias).0.as_mut_ptr().cast()
    }
}

impl Pool {
    /// Ends the use of a handle, and returns whether it was one of the pool's.
    pub fn release(&self, handle: *mut hsa::Queue) -> bool {
        let remove = |shared: &mut SharedQueue| shared.user(handle).map(|index| shared.users.swap_remove(index));
        lock(&self.0).iter_mut().find_map(remove).is_some()
    }

    /// A handle of the least used queue of this GPU and priority, once the pool has as many as it may.
    fn share(&self, agent: Agent, priority: u32) -> Option<*mut hsa::Queue> {
        let mut all = lock(&self.0);
        let alike: Vec<&mut SharedQueue> =
            all.iter_mut().filter(|it| it.agent == agent && it.priority == priority).collect();
        let is_full: bool = alike.len() >= setting(MOST_QUEUES) as usize;
        alike.into_iter().filter(|_| is_full).min_by_key(|shared| shared.users.len()).map(SharedQueue::add_user)
    }
}

fn setting((variable, default): (&str, u32)) -> u32 {
    std::env::var(variable).ok().and_then(|text| text.parse().ok()).filter(|&value| value > 0).unwrap_or(default)
}

pub fn hooks() -> Hooks {
    vec![
        ("hsa_amd_counted_queue_acquire", acquire as _),
        ("hsa_amd_counted_queue_release", release as _),
        ("hsa_amd_queue_get_info", get_info as _),
    ]
}

impl Gpu {
    /// A handle of a counted queue. No lock is held while a queue is made, so threads that race may make one too many.
    ///
    /// # Safety
    /// The request's callback must be the program's.
    unsafe fn counted_queue(&'static self, request: Request, device: Device, priority: u32) -> Option<*mut hsa::Queue> {
        if let Some(handle) = self.counted_queues.share(request.agent, priority) {
            return Some(handle);
        }
        // SAFETY: by the contract, and the queue has just been made.
        let queue: *mut hsa::Queue = unsafe {
            let queue: *mut hsa::Queue = self.make_queue(request, device)?;
            if priority != PRIORITY_NORMAL && (self.hsa.queue_set_priority)(queue, priority) != 0 {
                creation::destroy(queue);
                return None;
            }
            queue
        };
        let shared = SharedQueue { agent: request.agent, priority, handle: queue as usize, users: Vec::new() };
        Some(lock(&self.counted_queues.0).push_mut(shared).add_user())
    }
}

unsafe extern "C" fn acquire(
    agent: Agent,
    kind: u32,
    priority: u32,
    on_error: usize,
    error_data: usize,
    flags: u64,
    made: *mut *mut hsa::Queue,
) -> Status {
    let real = attached().newer.counted_acquire;
    // SAFETY: the arguments are the caller's.
    let untraced = || unsafe { real(agent, kind, priority, on_error, error_data, flags, made) };
    let Some((gpu, device)) = traced_device(agent) else { return untraced() };
    let is_valid: bool = kind == QUEUE_TYPE_MULTI && priority <= PRIORITY_HIGH && !made.is_null();
    let size: u32 = setting(QUEUE_SIZE);
    let request = Request { agent, size, kind, on_error, error_data, private_size: u32::MAX, group_size: u32::MAX };
    // SAFETY: likewise.
    match is_valid.then(|| unsafe { gpu.counted_queue(request, device, priority) }).flatten() {
        // SAFETY: likewise, and `made` is not null.
        Some(handle) => unsafe { made.write(handle) },
        None => return gpu.make_untraced_queue(untraced),
    }
    0
}

unsafe extern "C" fn release(handle: *mut hsa::Queue) -> Status {
    let real = attached().newer.counted_release;
    // SAFETY: the argument is the caller's.
    if active().is_some_and(|gpu| gpu.counted_queues.release(handle)) { 0 } else { unsafe { real(handle) } }
}

unsafe extern "C" fn get_info(handle: *mut hsa::Queue, attribute: u32, value: *mut c_void) -> Status {
    let real = attached().newer.queue_get_info;
    let users = |gpu: &Gpu| {
        lock(&gpu.counted_queues.0).iter().find(|shared| shared.user(handle).is_some()).map(|shared| shared.users.len())
    };
    match active().filter(|_| attribute == QUEUE_INFO_USE_COUNT && !value.is_null()).and_then(users) {
        // SAFETY: the attribute has 32 bits.
        Some(count) => unsafe { value.cast::<u32>().write(count as u32) },
        // SAFETY: the arguments are the caller's.
        None => return unsafe { real(handle, attribute, value) },
    }
    0
}
