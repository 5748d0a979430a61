"""Which build of each library has code for a target, and a sample of that code."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

import recipes
from roots import LIBRARIES, Recipe, library, root

TARGETS = ["gfx908", "gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1200", "gfx1201"]
# The targets that Debian's ROCm 6.4 builds are used for.
OLDER_TARGETS = ["gfx908", "gfx90a"]
# The parts that have code for only some targets. Debian builds ggml for ROCm 6.4 alone, and most libraries without gfx950.
CODE_FOR = {
    "rocprim": OLDER_TARGETS,
    "ggml": [*OLDER_TARGETS, "gfx1100"],
    "rocblas": [target for target in TARGETS if target != "gfx950"],
}
CODE_FOR |= {"rocrand": CODE_FOR["rocblas"], "llama": CODE_FOR["ggml"]}
CODE_FOR |= {"cupy-blas": [it for it in CODE_FOR["rocblas"] if it not in OLDER_TARGETS]}
# Debian's RCCL refuses to start on gfx950, for want of a build flag.
CODE_FOR |= dict.fromkeys(["rccl", "rccl-ranks", "rccl-replay"], CODE_FOR["rocblas"])
# The architecture that GCC compiles for. Debian builds its libraries for whole families, and for none of gfx12.
GCC_ARCHITECTURES: dict[str, str] = {
    "gfx908": "gfx908",
    "gfx90a": "gfx90a",
    "gfx942": "gfx9-4-generic",
    "gfx950": "gfx9-4-generic",
    "gfx1100": "gfx11-generic",
    "gfx1151": "gfx11-generic",
}
CODE_FOR |= {"openmp-gcc": list(GCC_ARCHITECTURES)}
# Of rocBLAS's and ggml's code objects, which take gigabytes, one in this many is taken.
STRIDE = 8
# Tensile's files repeat a few kinds of kernel, and reach 100 MB.
LARGEST_TENSILE_FILE = 2 << 20


def has_code(part: str, target: str) -> bool:
    return target in CODE_FOR.get(part, TARGETS)


def rocrand_for(target: str) -> Recipe:
    return recipes.ROCRAND if target in OLDER_TARGETS else recipes.ROCRAND_7


def blas_for(target: str) -> Recipe:
    return recipes.BLAS if target in OLDER_TARGETS else recipes.BLAS_7


def tensile(folder: Path) -> Path:
    return next((folder / LIBRARIES).glob("rocblas/*/library"))


def rocwmma_products() -> Path:
    """The test program in which each wave computes one block of a product, straight from global memory."""
    return root(recipes.BLAS_7) / "usr/libexec/rocm/librocwmma-tests/gemm_PGR0_LB0_MP0_SB_NC-validate"


def files_of(name: str, target: str) -> tuple[list[Path], int]:
    """A library's files, and the stride at which their code objects are sampled."""
    if name == "rocRAND":
        return [library(root(rocrand_for(target)), "librocrand")], 1
    if name == "rocBLAS":
        return [library(root(blas_for(target)), "librocblas")], STRIDE
    if name == "Tensile":
        kernels = sorted(tensile(root(blas_for(target))).glob(f"*{target}*co"))
        return [path for path in kernels if path.stat().st_size < LARGEST_TENSILE_FILE][::STRIDE], 1
    if name == "rocWMMA":
        return [rocwmma_products()], 1
    return [root(recipes.BLAS) / LIBRARIES / "ggml/backends0/libggml-hip.so"], STRIDE


def samples(hiptracer: str, target: str, quick: bool, only: str, scratch: Path) -> Iterator[tuple[str, Path]]:
    """Yields the name of each library that has code for the target, with a folder of its sampled code objects."""
    parts = {"rocRAND": "rocrand", "rocBLAS": "rocblas", "Tensile": "rocblas", "rocWMMA": "rocwmma", "ggml": "ggml"}
    names = [name for name, part in parts.items() if has_code(part, target)]
    for name in filter(re.compile(only).search, names[:1] if quick else names):
        files, stride = files_of(name, target)
        folder = scratch / name
        for file in files:
            extract = [hiptracer, "inspect", "--target", target, "--extract", str(folder), str(file)]
            subprocess.run(extract, check=True, stdout=subprocess.DEVNULL)
        for index, path in enumerate(sorted(folder.iterdir())):
            if index % stride:
                path.unlink()
        yield name, folder
