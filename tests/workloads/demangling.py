"""Compares demangled names with those of LLVM 22's `llvm-cxxfilt`."""

import json
import re
import subprocess
from collections.abc import Iterable

from recipes import BLAS, CUPY_BLAS, RCCL, ROCRAND
from roots import LIBRARIES, library, loader, root, stack


def disagreements(names: Iterable[tuple[str, str]]) -> list[str]:
    """Takes mangled names, each with hiptracer's text for it, and describes those that LLVM shows differently."""
    ours = dict(names)
    cxxfilt = [*loader(stack("7.2")), str(stack("7.2") / "usr/lib/llvm-22/bin/llvm-cxxfilt")]
    theirs = subprocess.check_output(cxxfilt, input="".join(f"{name}\n" for name in ours), text=True).splitlines()
    return [
        f"{name}\n  is {text}\n  not {ours[name]}"
        for name, text in zip(ours, theirs, strict=True)
        if text != ours[name]
    ]


def compare(hiptracer: str, quick: bool, only: str) -> bool:
    """Returns whether the names of all the kernels of some libraries agree."""
    libraries = {"rocRAND": lambda: library(root(ROCRAND), "librocrand")}
    if not quick:
        libraries |= {
            "ggml": lambda: root(BLAS) / LIBRARIES / "ggml/backends0/libggml-hip.so",
            "rocBLAS": lambda: library(root(CUPY_BLAS), "librocblas"),
            "RCCL": lambda: library(root(RCCL), "librccl"),
        }
    agrees = True
    for name in filter(re.compile(only).search, libraries):
        listing = json.loads(
            subprocess.check_output([hiptracer, "inspect", "--json", "--target=gfx90a", libraries[name]()])
        )
        names = {kernel["mangled_name"]: kernel["name"] for code in listing for kernel in code["kernels"]}
        wrong = disagreements(names.items())
        print(f"  {name}: {len(names) - len(wrong)} of {len(names)} names agree", *wrong[:5], sep="\n", flush=True)
        agrees &= bool(names) and not wrong
    return agrees
