"""Compares the decoder, printer, encoder and wait-state rules with llvm-objdump over whole libraries."""

import os
import subprocess
from pathlib import Path

from libraries import OLDER_TARGETS, samples
from roots import HERE, stack

# What a library writes as inline assembly, without the wait states that it needs.
INLINE_ASSEMBLY = {"ggml": "v_dot2_f32_f16"}


def compare(hiptracer: str, target: str, quick: bool, only: str, scratch: Path) -> bool:
    """Returns whether all agrees."""
    # As `make test` does, so that nothing is built twice.
    test = ["cargo", "test", "--quiet", "--locked", "--workspace", "--test=llvm", "--", "--ignored", "--nocapture"]
    llvm = {} if quick and target in OLDER_TARGETS else {"HIPTRACER_TEST_STACK": str(stack("7.2"))}
    agrees = True
    for name, folder in samples(hiptracer, target, quick, only, scratch):
        print(f"  {name}:", flush=True)
        variables = os.environ | llvm | {"CODE_OBJECTS": str(folder), "INLINE_ASSEMBLY": INLINE_ASSEMBLY.get(name, "")}
        run = subprocess.run(test, cwd=HERE, env=variables, capture_output=True, text=True, check=False)
        summary = [line for line in run.stdout.splitlines() if "instructions" in line]
        print("    " + "\n".join(summary) if run.returncode == 0 else run.stdout + run.stderr, flush=True)
        agrees &= run.returncode == 0
    return agrees
