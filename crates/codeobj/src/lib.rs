//! AMDGPU code objects: bundles, ELF, metadata and kernel descriptors.
