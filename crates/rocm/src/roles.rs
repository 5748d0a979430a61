//! What each call means for a timeline and for replay: the annotations that headers cannot give.
//!
//! Numbers are positions of parameters. The stream is not named, since the table knows it by its type. A call that
//! is not listed is [`Role::Unsupported`], so a capture that needs it says so.

use crate::calls::{Call, Domain};

/// The kinds of memory that a program can ask HIP for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Memory {
    /// On a GPU.
    Device,
    /// On the host, and visible to GPUs.
    Pinned,
    /// Migrating between the two.
    Managed,
    /// The program's own host memory, made visible to GPUs.
    Registered,
    /// Mapped by the program into addresses that it reserved.
    Mapped,
}

/// How a call gives an allocation's address and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// `(void **address, size_t bytes)`
    Returned,
    /// `(void *address, size_t bytes)`
    Given,
    /// `(void **address, size_t *pitch, size_t width, size_t height)`
    Pitched,
    /// `(hipPitchedPtr *, hipExtent)`
    Volume,
}

/// How a call describes a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyForm {
    /// `(dst, src, bytes)`
    Linear,
    /// `(dst, device, src, device, bytes)`
    Peer,
    /// `(symbol, src, bytes, offset)`
    ToSymbol,
    /// `(dst, symbol, bytes, offset)`
    FromSymbol,
    /// `(dst, pitch, src, pitch, width, height)`
    Plane,
    /// `(const hipMemcpy3DParms *)`
    Volume,
}

/// How a call describes a fill.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FillForm {
    /// `(dst, value, count)`, with elements of this many bytes.
    Linear(u8),
    /// `(dst, pitch, value, width, height)`
    Plane,
    /// `(hipPitchedPtr, value, hipExtent)`
    Volume,
}

/// What a call does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It changes nothing that a replay depends on.
    Harmless,
    /// Replay cannot repeat it.
    Unsupported,
    /// It allocates memory; `flags` is the parameter that replay must repeat.
    Allocate {
        /// What it allocates.
        memory: Memory,
        /// How it gives the address and size.
        extent: Extent,
        /// The position of its flags.
        flags: Option<usize>,
    },
    /// It frees the memory at its first parameter.
    Free,
    /// It gives the GPU's address for the host memory at its second parameter.
    DevicePointer,
    /// It copies memory.
    Copy(CopyForm),
    /// It fills memory.
    Fill(FillForm),
    /// It launches a kernel. The kernel and its arguments are taken from the packet that results. It may record
    /// a start event and a stop event, from this position on.
    Launch(Option<usize>),
    /// It creates a stream, with flags and a priority at these positions.
    CreateStream(Option<usize>, Option<usize>),
    /// It destroys a stream.
    DestroyStream,
    /// If it succeeds, its stream is idle.
    SyncStream,
    /// If it succeeds, the current device is idle.
    SyncDevice,
    /// It creates an event, with flags at this position.
    CreateEvent(Option<usize>),
    /// It destroys an event.
    DestroyEvent,
    /// It records its first parameter, an event, on its stream.
    RecordEvent,
    /// If it succeeds, its event has happened.
    SyncEvent,
    /// It makes its stream wait for its second parameter, an event.
    WaitEvent,
    /// It lets the current device reach the memory of another.
    EnablePeer,
    /// It sets the size of the current device's stacks or heap.
    SetLimit,
    /// It has a host function run in a stream's order.
    Callback,
    /// It begins to turn a stream's work into a graph.
    BeginCapture,
    /// A marker, or a switch of the tracer.
    Roctx(Roctx),
}

/// The calls of ROCTx, and roctracer's two switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Roctx {
    /// Marks an instant.
    Mark,
    /// Opens a range that nests within its thread.
    Push,
    /// Closes the thread's innermost range.
    Pop,
    /// Opens a range that any thread may close.
    Start,
    /// Closes such a range.
    Stop,
    /// Pauses tracing.
    Pause,
    /// Resumes it.
    Resume,
}

/// Beginnings of the names of calls that only ask, advise or tune, or whose effect reaches a capture another way:
/// code objects are recorded as the HSA runtime loads them, and each step names its device.
const HARMLESS: &[&str] = &[
    "__hipGetPCH",
    "__hipPopCallConfiguration",
    "__hipPushCallConfiguration",
    "hipApiName",
    "hipChooseDevice",
    "hipConfigureCall",
    "hipCreateChannelDesc",
    "hipCtx",
    "hipDevice",
    "hipDriverGetVersion",
    "hipDrvGetError",
    "hipDrvPointerGet",
    "hipEventElapsedTime",
    "hipExtGet",
    "hipExtStreamGetCUMask",
    "hipFunc",
    "hipGet",
    "hipHostGetFlags",
    "hipInit",
    "hipKernel",
    "hipLibrary",
    "hipLink",
    "hipMemAdvise",
    "hipMemGet",
    "hipMemPoolCreate",
    "hipMemPoolDestroy",
    "hipMemPoolGet",
    "hipMemPoolSetAttribute",
    "hipMemPoolTrimTo",
    "hipMemPrefetch",
    "hipMemPtrGetInfo",
    "hipMemRangeGet",
    "hipModuleGet",
    "hipModuleLoad",
    "hipModuleOccupancy",
    "hipModuleUnload",
    "hipOccupancy",
    "hipPeekAtLastError",
    "hipPointer",
    "hipProfiler",
    "hipRuntimeGetVersion",
    "hipSetDevice",
    "hipSetValidDevices",
    "hipSetupArgument",
    "hipStreamAttachMemAsync",
    "hipStreamCopyAttributes",
    "hipStreamGet",
    "hipStreamIsCapturing",
    "hipStreamSetAttribute",
    "hipThreadExchangeStreamCaptureMode",
];

impl Call {
    /// What the call does.
    pub fn role(&self) -> Role {
        let allocate = |memory: Memory, extent: Extent, flags: Option<usize>| Role::Allocate { memory, extent, flags };
        match self.name.trim_end_matches("_spt").trim_end_matches("Async") {
            "hipMalloc" | "hipMallocFromPool" => allocate(Memory::Device, Extent::Returned, None),
            "hipExtMallocWithFlags" => allocate(Memory::Device, Extent::Returned, Some(2)),
            "hipMallocPitch" | "hipMemAllocPitch" => allocate(Memory::Device, Extent::Pitched, None),
            "hipMalloc3D" => allocate(Memory::Device, Extent::Volume, None),
            "hipHostMalloc" | "hipHostAlloc" | "hipExtHostAlloc" => allocate(Memory::Pinned, Extent::Returned, Some(2)),
            "hipMallocHost" | "hipMemAllocHost" => allocate(Memory::Pinned, Extent::Returned, None),
            "hipMallocManaged" => allocate(Memory::Managed, Extent::Returned, None),
            "hipHostRegister" => allocate(Memory::Registered, Extent::Given, None),
            "hipHostGetDevicePointer" => Role::DevicePointer,
            "hipMemMap" => allocate(Memory::Mapped, Extent::Given, None),
            "hipFree" | "hipHostFree" | "hipFreeHost" | "hipHostUnregister" | "hipMemUnmap" => Role::Free,

            "hipMemcpy" | "hipMemcpyWithStream" | "hipMemcpyHtoD" | "hipMemcpyDtoH" | "hipMemcpyDtoD" => {
                Role::Copy(CopyForm::Linear)
            }
            "hipMemcpyPeer" => Role::Copy(CopyForm::Peer),
            "hipMemcpyToSymbol" => Role::Copy(CopyForm::ToSymbol),
            "hipMemcpyFromSymbol" => Role::Copy(CopyForm::FromSymbol),
            "hipMemcpy2D" => Role::Copy(CopyForm::Plane),
            "hipMemcpy3D" => Role::Copy(CopyForm::Volume),
            "hipMemset" | "hipMemsetD8" => Role::Fill(FillForm::Linear(1)),
            "hipMemsetD16" => Role::Fill(FillForm::Linear(2)),
            "hipMemsetD32" => Role::Fill(FillForm::Linear(4)),
            "hipMemset2D" => Role::Fill(FillForm::Plane),
            "hipMemset3D" => Role::Fill(FillForm::Volume),

            "hipLaunchKernel" | "hipLaunchByPtr" | "hipModuleLaunchKernel" => Role::Launch(None),
            "hipExtLaunchKernel" => Role::Launch(Some(6)),
            "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel" => Role::Launch(Some(11)),

            "hipStreamCreate" | "hipExtStreamCreateWithCUMask" => Role::CreateStream(None, None),
            "hipStreamCreateWithFlags" => Role::CreateStream(Some(1), None),
            "hipStreamCreateWithPriority" => Role::CreateStream(Some(1), Some(2)),
            "hipStreamDestroy" => Role::DestroyStream,
            "hipStreamSynchronize" | "hipStreamQuery" => Role::SyncStream,
            "hipDeviceSynchronize" | "hipCtxSynchronize" | "hipDeviceReset" => Role::SyncDevice,
            "hipEventCreate" => Role::CreateEvent(None),
            "hipEventCreateWithFlags" => Role::CreateEvent(Some(1)),
            "hipEventDestroy" => Role::DestroyEvent,
            "hipEventRecord" | "hipEventRecordWithFlags" => Role::RecordEvent,
            "hipEventSynchronize" | "hipEventQuery" => Role::SyncEvent,
            "hipStreamWaitEvent" => Role::WaitEvent,
            "hipDeviceEnablePeerAccess" => Role::EnablePeer,
            "hipDeviceSetLimit" => Role::SetLimit,
            "hipStreamAddCallback" | "hipLaunchHostFunc" => Role::Callback,
            "hipStreamBeginCapture" | "hipStreamBeginCaptureToGraph" => Role::BeginCapture,

            "roctxMarkA" => Role::Roctx(Roctx::Mark),
            "roctxRangePushA" => Role::Roctx(Roctx::Push),
            "roctxRangePop" => Role::Roctx(Roctx::Pop),
            "roctxRangeStartA" => Role::Roctx(Roctx::Start),
            "roctxRangeStop" => Role::Roctx(Roctx::Stop),
            "roctxProfilerPause" | "roctracer_stop" => Role::Roctx(Roctx::Pause),
            "roctxProfilerResume" | "roctracer_start" => Role::Roctx(Roctx::Resume),

            name if self.domain() != Domain::Hip || HARMLESS.iter().any(|start| name.starts_with(start)) => {
                Role::Harmless
            }
            _ => Role::Unsupported,
        }
    }

    /// Whether the call may return before its work is done.
    pub fn is_async(&self) -> bool {
        self.name.contains("Async")
    }

    /// Whether a null stream means the calling thread's own stream.
    pub fn has_stream_per_thread(&self) -> bool {
        self.name.ends_with("_spt")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::calls::{CALLS, Passing, Type};

    /// The positions in this file are checked against the types that the headers give.
    #[test]
    fn roles_fit_the_parameters() {
        use Type::{Hex, Signed, Unsigned, Words};
        const SIZE: Type = Unsigned(8);
        let mut checked: usize = 0;
        for call in CALLS {
            let expected: &[Type] = match call.role() {
                Role::Allocate { extent: Extent::Returned | Extent::Given, .. } => &[Hex, SIZE],
                Role::Allocate { extent: Extent::Pitched, .. } => &[Hex, SIZE, SIZE, SIZE],
                Role::Allocate { extent: Extent::Volume, .. } => &[Hex, Words(3)],
                Role::Copy(CopyForm::Linear) => &[Hex, Hex, SIZE],
                Role::Copy(CopyForm::Peer) => &[Hex, Signed(4), Hex, Signed(4), SIZE],
                Role::Copy(CopyForm::ToSymbol | CopyForm::FromSymbol) => &[Hex, Hex, SIZE, SIZE],
                Role::Copy(CopyForm::Plane) => &[Hex, SIZE, Hex, SIZE, SIZE, SIZE],
                Role::Fill(FillForm::Plane) => &[Hex, SIZE, Signed(4), SIZE, SIZE],
                Role::Fill(FillForm::Volume) => &[Words(4), Signed(4), Words(3)],
                Role::Launch(Some(start)) => {
                    assert_eq!([call.params[start].name, call.params[start + 1].name], ["startEvent", "stopEvent"]);
                    &[]
                }
                Role::WaitEvent => &[Type::Stream, Hex],
                Role::RecordEvent => &[Hex, Type::Stream],
                Role::CreateStream(_, Some(_)) => &[Type::Stream, Unsigned(4), Signed(4)],
                _ => continue,
            };
            let actual: Vec<Type> = call.params.iter().take(expected.len()).map(|param| param.ty).collect();
            assert_eq!(actual, expected, "{}", call.name);
            if let Role::Allocate { extent: Extent::Returned | Extent::Pitched, .. } = call.role() {
                assert_eq!(call.params[0].passing, Passing::Output, "{}", call.name);
            }
            checked += 1;
        }
        assert!(checked > 40);
    }
}
