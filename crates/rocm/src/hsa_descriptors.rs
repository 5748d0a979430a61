//! The structs with which ROCm 10 asks for queues and for batches of copies, as `hsa_ext_amd.h` lays them out.

use crate::hsa::{Packet, Queue, Signal};

/// `HSA_AMD_QUEUE_PRIORITY_NORMAL`
pub const PRIORITY_NORMAL: u32 = 1;
/// `HSA_AMD_QUEUE_PRIORITY_HIGH`, the largest priority.
pub const PRIORITY_HIGH: u32 = 2;

/// `hsa_amd_queue_create_desc_t`, with the fields that a compute queue has.
#[repr(C)]
pub struct QueueDescriptor {
    version: u16,
    flags: u16,
    engine: u8,
    reserved_header: [u8; 3],
    bytes: u32,
    /// An `hsa_amd_queue_priority_t`.
    pub priority: u32,
    /// The function that is told of the queue's errors.
    pub on_error: usize,
    /// That function's last argument.
    pub error_data: usize,
    /// The queue that was made, or null.
    pub queue: *mut Queue,
    /// One bit for each compute unit that the queue may use, or null for all.
    pub cu_mask: *const u32,
    /// An `hsa_queue_type32_t`.
    pub kind: u32,
    /// Scratch bytes for each work-item.
    pub private_size: u32,
    /// The number of bits at `cu_mask`.
    pub cu_mask_bits: u32,
    reserved_compute: [u32; 3],
    traffic_class: u32,
    reserved: [u8; 20],
}

const _: () = assert!(size_of::<QueueDescriptor>() == 96 && std::mem::offset_of!(QueueDescriptor, traffic_class) == 72);

impl QueueDescriptor {
    /// Whether it asks for a queue of a DMA engine, whose ring holds commands that are not AQL packets.
    pub fn is_sdma(&self) -> bool {
        self.version == 1 && self.engine == 1
    }

    /// The packets in its ring, if it is a valid request for a compute queue and uses no field that is reserved today.
    pub fn packets(&self) -> Option<u32> {
        /// The flags that only ask for the ring, or the queue's struct, to lie in device memory.
        const PLACEMENT: u16 = 0b11;
        let is_compute: bool = self.version == 1 && self.engine == 0 && self.flags & !PLACEMENT == 0;
        let is_known: bool = self.reserved_header == [0; 3]
            && self.reserved_compute == [0; 3]
            && self.traffic_class == 0
            && self.reserved == [0; 20];
        let has_valid_mask: bool =
            self.cu_mask_bits.is_multiple_of(32) && self.cu_mask.is_null() == (self.cu_mask_bits == 0);
        let is_valid: bool = self.bytes.is_power_of_two() && self.priority <= PRIORITY_HIGH && has_valid_mask;
        let packets = self.bytes / size_of::<Packet>() as u32;
        (is_compute && is_known && is_valid && packets > 0).then_some(packets)
    }
}

/// `hsa_amd_memory_copy_op_t`: one operation of `hsa_amd_memory_async_batch_copy`.
#[repr(C)]
pub struct CopyOperation {
    version: u16,
    kind: u16,
    /// With 0, the next fields are values. Otherwise the destination, and perhaps the source and the size, are lists.
    entries: u16,
    traffic_class: u16,
    /// Decremented when the operation is done. Operations may share one.
    pub completion: Signal,
    src: u64,
    src_agent: u64,
    dst_agent: u64,
    dst: u64,
    bytes: u64,
    /// In a swap of one pair, the bytes that move from the destination to the source.
    bytes_back: u64,
    wait_and_signal: [u64; 8],
}

const _: () = assert!(size_of::<CopyOperation>() == 128);

/// One end of a copy in a batch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyEnd {
    /// The memory at this address.
    At(u64),
    /// Memory of the agent with this handle, whose address the DMA engine reads when the copy starts.
    OfAgent(u64),
}

/// One run of bytes that an operation moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyEntry {
    /// Where they go.
    pub dst: CopyEnd,
    /// Where they come from.
    pub src: CopyEnd,
    /// How many they are.
    pub bytes: u64,
}

impl CopyOperation {
    const BROADCAST: u16 = 1;
    const SWAP: u16 = 2;
    const INDIRECT_SRC: u16 = 3;
    const INDIRECT_DST: u16 = 4;
    const INDIRECT_BOTH: u16 = 5;

    /// What it moves, unless its version or its kind is unknown, or a list is null.
    ///
    /// # Safety
    /// Its lists must be as long as it says.
    pub unsafe fn entries(&self) -> Option<Vec<CopyEntry>> {
        if self.version != 1 || self.kind > Self::INDIRECT_BOTH {
            return None;
        }
        let has_lists: bool = self.entries > 0;
        let has_one_source: bool = !has_lists || self.kind == Self::BROADCAST;
        let mut entries: Vec<CopyEntry> = Vec::new();
        for index in 0..usize::from(self.entries.max(1)) {
            let value = |field: u64, is_list: bool| match is_list {
                // SAFETY: by the contract, and each list holds 64-bit numbers.
                true => (field != 0).then(|| unsafe { (field as *const u64).add(index).read() }),
                false => Some(field),
            };
            let src: CopyEnd = match self.kind {
                Self::INDIRECT_SRC | Self::INDIRECT_BOTH => CopyEnd::OfAgent(self.src_agent),
                _ => CopyEnd::At(value(self.src, !has_one_source)?),
            };
            let dst: CopyEnd = match self.kind {
                Self::INDIRECT_DST | Self::INDIRECT_BOTH => CopyEnd::OfAgent(value(self.dst_agent, has_lists)?),
                _ => CopyEnd::At(value(self.dst, has_lists)?),
            };
            let bytes: u64 = value(self.bytes, !has_one_source)?;
            entries.push(CopyEntry { dst, src, bytes });
            if self.kind == Self::SWAP {
                entries.push(CopyEntry { dst: src, src: dst, bytes: if has_lists { bytes } else { self.bytes_back } });
            }
        }
        Some(entries)
    }
}
