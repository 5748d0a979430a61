"""The packages of each workload."""

from roots import Recipe

ROCRAND = Recipe("rocrand", "librocrand1-tests", on_rocm_7=False)
BLAS = Recipe(
    "blas",
    "libggml0 libggml0-backend-hip librocblas4-bench llama.cpp-tools coreutils",
    on_rocm_7=False,
    unused_files="*/library/*gfx803* */library/*gfx90[06]* */library/*gfx10* */library/*gfx110[12]*",
)
# Only ROCm 7.2's builds have code for the targets after gfx90a. ggml has no such build.
ROCRAND_7 = Recipe("rocrand-7", ROCRAND.packages)
BLAS_7 = Recipe(
    "blas-7",
    "librocblas5-bench librocwmma-tests-validate",
    unused_files="*/library/*gfx803* */library/*gfx90[06]* */library/*gfx10*",
)
OPENMM = Recipe("openmm", "python3", wheels="openmm==8.6.* openmm-hip-7==8.6.*")
CUPY = Recipe(
    "cupy", "python3 libhipfft0 librocthrust-dev librocprim-dev libhipcub-dev", wheels="cupy-rocm-7-0==14.2.*"
)
CUPY_BLAS = Recipe(
    "cupy-blas",
    f"{CUPY.packages} libhipblas3",
    wheels=CUPY.wheels,
    unused_packages="librocsolver0",
    unused_files="*/library/*gfx803* */library/*gfx90[068a]* */library/*gfx10*",
)
TRITON = Recipe("triton", "python3 libpython3-dev", wheels="triton==3.9.* numpy ml_dtypes")
RCCL = Recipe("rccl", "librccl-dev")
OPENMP_CLANG = Recipe(
    "openmp-clang", "clang-21 lld-21 clang-tools-21 liboffload-21-dev libomp-21-dev rocm-device-libs-21"
)
OPENMP_GCC = Recipe("openmp-gcc", "gcc-16-offload-amdgcn")
HIPCC = Recipe("hipcc", "hipcc")
