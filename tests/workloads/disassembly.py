"""Compares the decoder, printer, encoder and wait-state rules with llvm-objdump over whole libraries."""

import os
import re
import subprocess
from pathlib import Path

from recipes import BLAS, ROCRAND
from roots import HERE, LIBRARIES, library, root
from suites import tensile

# Of rocBLAS's and ggml's code objects, which take gigabytes, one in this many is compared.
STRIDE = 8
# Tensile's files repeat a few kinds of kernel, and reach 100 MB.
LARGEST_TENSILE_FILE = 2 << 20
# What a library writes as inline assembly, without the wait states that it needs.
INLINE_ASSEMBLY = {"ggml": "v_dot2_f32_f16"}


def compare(hiptracer: str, target: str, quick: bool, only: str, scratch: Path) -> bool:
    """Returns whether all agrees."""

    def extract(file: Path, folder: Path) -> None:
        subprocess.run(
            [hiptracer, "inspect", "--target", target, "--extract", folder, file], check=True, stdout=subprocess.DEVNULL
        )

    sources = {"rocRAND": ([library(root(ROCRAND), "librocrand")], 1)}
    if not quick:
        blas = root(BLAS)
        kernels = [
            path for path in sorted(tensile(blas).glob(f"*{target}*co")) if path.stat().st_size < LARGEST_TENSILE_FILE
        ]
        sources |= {
            "rocBLAS": ([library(blas, "librocblas")], STRIDE),
            "Tensile": (kernels[::STRIDE], 1),
            "ggml": ([blas / LIBRARIES / "ggml/backends0/libggml-hip.so"], STRIDE),
        }
    agrees = True
    for name, (files, stride) in sources.items():
        if not re.search(only, name):
            continue
        folder = scratch / name
        for file in files:
            extract(file, folder)
        for index, path in enumerate(sorted(folder.iterdir())):
            if index % stride:
                path.unlink()
        print(f"  {name}:", flush=True)
        # As `make test` does, so that nothing is built twice.
        test = ["cargo", "test", "--quiet", "--locked", "--workspace", "--test=llvm", "--", "--ignored", "--nocapture"]
        variables = os.environ | {"CODE_OBJECTS": str(folder), "INLINE_ASSEMBLY": INLINE_ASSEMBLY.get(name, "")}
        run = subprocess.run(test, cwd=HERE, env=variables, capture_output=True, text=True, check=False)
        summary = [line for line in run.stdout.splitlines() if "instructions" in line]
        print("    " + "\n".join(summary) if run.returncode == 0 else run.stdout + run.stderr, flush=True)
        agrees &= run.returncode == 0
    return agrees
