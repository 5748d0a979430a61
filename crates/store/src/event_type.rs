//! Sorts calls into HIPTracer's kinds.

use hiptracer_model::timeline::Domain;
use hiptracer_rocm::calls::Call;
use hiptracer_rocm::roles::Role;

/// HIPTracer's kinds of event, as the `EventTypes` table numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are those of the table")]
pub enum EventType {
    Undefined,
    Device,
    Malloc,
    Memcpy,
    Free,
    Launch,
    Sync,
    HostEvent,
    GpuEvent,
    Stream,
    Code,
    Memset,
}

impl EventType {
    /// The rows of that table, by number: each kind, its name, and the relation that has its details.
    pub(crate) const ROWS: [(EventType, &str, Option<&str>); 12] = [
        (EventType::Undefined, "undefined", None),
        (EventType::Device, "device", None),
        (EventType::Malloc, "malloc", Some("EventMalloc")),
        (EventType::Memcpy, "memcpy", Some("EventMemcpy")),
        (EventType::Free, "free", Some("EventFree")),
        (EventType::Launch, "launch", Some("EventLaunch")),
        (EventType::Sync, "sync", None),
        (EventType::HostEvent, "host event", None),
        (EventType::GpuEvent, "GPU event", None),
        (EventType::Stream, "stream", None),
        (EventType::Code, "code", None),
        (EventType::Memset, "memset", None),
    ];

    /// The kind of a function's calls.
    pub fn of(call: &Call) -> EventType {
        let starts = |starts: &[&str]| starts.iter().any(|start| call.name.starts_with(start));
        match call.role() {
            _ if call.domain() != Domain::Hip => EventType::Undefined,
            Role::Allocate { .. } => EventType::Malloc,
            Role::Free => EventType::Free,
            Role::Copy(_) | Role::CopyMany(_) => EventType::Memcpy,
            Role::Fill(_) => EventType::Memset,
            Role::Launch(_) | Role::LaunchMany(_) => EventType::Launch,
            Role::SyncStream | Role::SyncDevice | Role::SyncEvent => EventType::Sync,
            Role::Callback => EventType::HostEvent,
            _ if starts(&["hipEvent"]) => EventType::GpuEvent,
            _ if starts(&["hipStream", "hipExtStream"]) => EventType::Stream,
            _ if starts(&["hipDevice", "hipGetDevice", "hipSetDevice", "hipChooseDevice"]) => EventType::Device,
            _ if starts(&["hipModuleLoad", "hipModuleUnload", "hipModuleGet", "hipLibrary"]) => EventType::Code,
            _ => EventType::Undefined,
        }
    }
}
