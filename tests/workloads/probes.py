"""Judges the probes by other projects' kernels."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

import recipes
import suites
from libraries import blas_for, has_code, rocrand_for, samples
from roots import HERE, loader, root, stack
from runner import Program

# The share of each library's kernels that each tool must rewrite.
REWRITTEN = 0.99


def rewriting(hiptracer: str, target: str, quick: bool, only: str, scratch: Path) -> bool:
    """Returns whether each tool rewrites enough kernels, to code that LLVM decodes."""
    objdump = shlex.join([*loader(stack("7.2")), str(stack("7.2") / "usr/lib/llvm-22/bin/llvm-objdump")])
    survey = ["cargo", "run", "--quiet", "--locked", "--release", "-p", "hiptracer-instrument", "--example", "survey"]
    is_enough = True
    for name, folder in samples(hiptracer, target, quick, only, scratch):
        said = subprocess.check_output(
            [*survey, *sorted(folder.iterdir())], cwd=HERE, env=os.environ | {"OBJDUMP": objdump}, text=True
        )
        print(f"  {name}:", *said.splitlines(), sep="\n    ", flush=True)
        counts = [(int(done), int(total)) for done, total in re.findall(r"(\d+) of (\d+) kernels", said)]
        is_enough &= bool(counts) and all(0 < REWRITTEN * total <= done for done, total in counts)
    return is_enough


def cases(target: str, scratch: Path) -> Iterator[tuple[Path, Program, str]]:
    """A few short cases of each suite, each with the root whose ROCm replays it."""
    if has_code("rocrand", target):
        folder = root(rocrand_for(target))
        for generator in ["philox4x32_10", "xorwow"]:
            path = next(folder.glob(f"usr/libexec/rocm/*/test_rocrand_kernel_{generator}"))
            yield folder, suites.gtest(folder, path, 1), "*.rocrand_normal"
    # A product of bfloat16, which every target has.
    yield root(recipes.BLAS_7), suites.rocwmma_program(1, scratch), "*16x16_NT.RunKernel/427"
    if has_code("rocblas", target):
        for precision in ["f32_r", "f64_r", "f16_r"]:
            program = suites.rocblas_bench(target, precision, [], scratch)
            yield root(blas_for(target)), program, f"-f gemm -r {precision} -m 100 -n 70 -k 90"
    if has_code("ggml", target):
        for operation in ["SQR", "SUM_ROWS"]:
            yield root(recipes.BLAS), suites.backend_ops(quick=True), operation


def traces(_hiptracer: str, target: str, _quick: bool, only: str, scratch: Path) -> bool:
    """Returns whether each tool's trace equals the virtual GPU's observation of the original code."""
    test = ["cargo", "test", "--quiet", "--workspace", "--locked", "--test=e2e", "--", "--ignored", "--nocapture"]
    agrees = True
    for folder, program, case in cases(target, scratch):
        if not re.search(only, program.name):
            continue
        print(f"  {program.name}: {case}", flush=True)
        settings = [
            f"{name}={'$LD_PRELOAD:' if name == 'LD_PRELOAD' else ''}{shlex.quote(value)}"
            for name, value in program.variables.items()
        ]
        command = f"cd {shlex.quote(program.folder or '.')}; {' '.join(settings)} {shlex.join(program.command([case]))}"
        variables = {
            "HIPTRACER_TEST_STACK": str(folder),
            "HIPTRACER_TEST_TARGET": target,
            "HIPTRACER_TEST_COMMAND": command,
        }
        run = subprocess.run(
            [*test, "traces_of_a_workload"],
            cwd=HERE,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=False,
        )
        summary = [f"    {line}" for line in run.stdout.splitlines() if " equal, in " in line]
        print("\n".join(summary) if run.returncode == 0 else (run.stdout + run.stderr)[-3000:], flush=True)
        agrees &= run.returncode == 0
    return agrees
