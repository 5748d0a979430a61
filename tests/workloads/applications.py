"""Real applications: how each is made ready to run, and what hiptracer must do with it."""

import csv
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import libraries
import rank_replays
import ranks
import recipes
from jobs import REPLAYING, TRACING, Job, Step
from roots import CACHE, HERE, LIBRARIES, Recipe, library, lock, root
from sandbox import Failure, Sandbox, require

DRIVERS = HERE / "drivers"
# Turns a hang into a failure. The longest command takes under a minute on an idle machine.
PATIENCE_S = 600
# Triton's cases for the floats of 8 bits and fewer that each target multiplies.
SMALL_FLOAT_CASES = {"gfx942": "fnuz", "gfx950": "fp8 scaled", "gfx1200": "fp8", "gfx1201": "fp8"}


def openmm(sandbox: Sandbox, gpu: str, _quick: bool) -> Job:
    return Job(sandbox, gpu, "python3 openmm_salt.py", "computeNonbonded")


def cupy_job(sandbox: Sandbox, gpu: str, operations: str, kernel: str) -> Job:
    sandbox.variables["ROCM_HOME"] = "/usr"
    (sandbox.work / "versions").write_text("ROCTRACER_4.0 { global: *; };")
    sandbox.output("gcc -shared -fPIC roctracer.c -Wl,--version-script=versions -o libroctracer64.so.4")
    return Job(sandbox, gpu, f"python3 cupy_arrays.py {operations}", kernel)


def cupy(sandbox: Sandbox, gpu: str, quick: bool) -> Job:
    return cupy_job(sandbox, gpu, "elementwise sort" if quick else "elementwise sort softmax argmax scan", "cupy_tanh")


def cupy_blas(sandbox: Sandbox, gpu: str, quick: bool) -> Job:
    # hipBLAS links rocSOLVER, which takes 600 MB. No product calls it, so functions that trap stand in for it.
    imports = sandbox.output(f"nm --dynamic --undefined-only --just-symbols /{LIBRARIES}/libhipblas.so.3").split()
    traps = [f"void {name}(void) {{ __builtin_trap(); }}" for name in imports if name.startswith("rocsolver_")]
    (sandbox.work / "rocsolver.c").write_text("\n".join(traps))
    sandbox.output("gcc -shared -fPIC rocsolver.c -o librocsolver.so.0")
    return cupy_job(sandbox, gpu, f"gemm16 gemm32 gemm64 shallow {'' if quick else 'fft'}", "Cijk_")


def triton(sandbox: Sandbox, gpu: str, _quick: bool) -> Job:
    sandbox.variables["TRITON_LIBHIP_PATH"] = f"/{LIBRARIES}/libamdhip64.so"
    cases = f"norm product attention {SMALL_FLOAT_CASES.get(gpu, '')}"
    return Job(sandbox, gpu, f"python3 triton_kernels.py {cases}", "attention")


def language_model() -> Path:
    """The model's file, which is downloaded and converted once."""
    model = CACHE / "smollm2-135m-instruct.gguf"
    with lock("model"):
        if not model.exists():
            print(f"workloads: making {model}", flush=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as site:
                wheels = ["gguf==0.19.*", "huggingface_hub", "ml_dtypes", "safetensors"]
                subprocess.run(["pip3", "install", "--quiet", "--no-compile", "--target", site, *wheels], check=True)
                convert = [sys.executable, "-B", str(DRIVERS / "smollm_to_gguf.py"), f"{site}/model"]
                subprocess.run(convert, env=os.environ | {"PYTHONPATH": site}, check=True)
                Path(site, "model").rename(model)
    return model


def llama(sandbox: Sandbox, gpu: str, quick: bool) -> Job:
    """The most likely words after a prompt must be those that llama.cpp finds with the CPU alone."""
    shutil.copy(language_model(), sandbox.work / "model.gguf")
    # HIP 6 opens itself by this name, which only the development package has.
    (sandbox.work / "libamdhip64.so").symlink_to(f"/{LIBRARIES}/libamdhip64.so.6")
    prompt, tokens = ("One, two,", 2) if quick else ("The capital of France is", 8)
    options = f"--temp 0 --ctx-size 256 --threads 1 --no-warmup --no-conversation --fit off --predict {tokens}"
    command = f"llama-completion --model model.gguf {options} --prompt '{prompt}'"
    expected = sandbox.output(f"{command} --device none")
    print(f"  {'on the CPU':<26} {expected.strip()!r}", flush=True)
    if not expected.strip().removeprefix(prompt):
        raise Failure("the CPU adds nothing to the prompt")
    return Job(sandbox, gpu, f"{command} --gpu-layers 99", "mul_mat_vec_q", lambda output: output == expected)


def one_token(job: Job) -> str:
    """The last token is recorded alone. Its capture must hold no other, and replay."""
    # The root has no compiler, and its C library is newer than the host's.
    subprocess.run(
        ["cc", "-shared", "-fPIC", "token_ranges.c", "-o", "token_ranges.so"], cwd=job.sandbox.work, check=True
    )
    words = job.command.split()
    name = f"decode {int(words[words.index('--predict') + 1]) - 1}"
    sandbox = replace(job.sandbox, variables=job.sandbox.variables | {"LD_PRELOAD": "./token_ranges.so"})
    ended = replace(job, sandbox=sandbox).under(f"record --marker '^{name}$' -o run.db", job.gpu)
    require(ended.returncode == 0 and job.is_right(ended.stdout), "its result is not the CPU's", ended)
    require(job.query("run.db", "SELECT Message FROM Markers") == [name], "it has other ranges", ended)
    dispatches = job.query("run.db", "SELECT count(*) FROM Dispatches WHERE NOT Runtime")[0]
    size = (job.sandbox.work / "run.db").stat().st_size / 1e6
    return f"{name}: {dispatches} dispatches in {size:.1f} MB; {job.replay()}, and {job.replay_on_the_null_device()}"


def rccl(sandbox: Sandbox, gpu: str, _quick: bool) -> Job:
    sandbox.variables |= {
        # RCCL opens sockets even within one process. These keep it to the loopback interface.
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_RAS_ENABLE": "0",
        "RCCL_MSCCL_ENABLE": "0",
        # RCCL asks for this on a GPU with older firmware, which the virtual GPU says that it has.
        "HSA_NO_SCRATCH_RECLAIM": "1",
    }
    sandbox.output("g++ -D__HIP_PLATFORM_AMD__ collectives.cpp -lrccl -lamdhip64 -o collectives")
    return Job(sandbox, f"{gpu}:devices=2", "./collectives", "ncclDevKernel")


def rccl_training(sandbox: Sandbox, gpu: str, quick: bool) -> Job:
    job = rccl(sandbox, gpu, quick)
    sandbox.output(f"hipcc -O2 --offload-arch={gpu} training.hip -lrccl -o training")
    return Job(sandbox, job.gpu, "./training processes", job.kernel)


def openmp_clang(sandbox: Sandbox, gpu: str, _quick: bool) -> Job:
    # With -g, clang 21 crashes on the reduction.
    sandbox.output(f"clang-21 -O2 -fopenmp --offload-arch={gpu} -nogpuinc heat.c -o heat")
    return Job(sandbox, gpu, "./heat", "__omp_offloading_")


def openmp_gcc(sandbox: Sandbox, gpu: str, _quick: bool) -> Job:
    offload: str = f"-foffload=amdgcn-amdhsa -foffload-options=-march={libraries.GCC_ARCHITECTURES[gpu]}"
    sandbox.output(f"gcc-16 -O2 -g -fopenmp {offload} heat.c -o heat")
    # GCC 16 leaves out wait states that CDNA 3 needs between a vector instruction's write of an SGPR and the next read.
    options: str = ":lenient" if gpu in ("gfx942", "gfx950") else ""
    return Job(sandbox, gpu + options, "./heat", "spread._omp_fn.")


def modern_names(sandbox: Sandbox, gpu: str, _quick: bool) -> Job:
    sandbox.output(f"hipcc -O1 -std=c++20 --offload-arch={gpu} modern_names.hip -o modern_names")
    return Job(sandbox, gpu, "./modern_names", "constrained")


def rocprof_basenames(job: Job) -> str:
    job.sandbox.output(f"hiptracer rocprof --virtual-gpu={job.gpu} --basenames on {job.command}")
    with open(job.sandbox.work / "results.csv") as results:
        names = {row["KernelName"] for row in csv.DictReader(results)}
    if names != {"typed", "valued", "constrained", "enabled", "apply"}:
        raise Failure(f"the names are {names}")
    return ", ".join(sorted(names))


def python_lines(job: Job) -> str:
    """Each launch must be put down to a line of the driver that launches: the line that has `lambda` or `[(`."""
    job.capture("trace --stacks", "stacks.db")
    script = next(word for word in job.command.split() if word.endswith(".py"))
    text = (DRIVERS / script).read_text().splitlines()
    shown = job.sandbox.output(f"hiptracer report stacks.db --by line --kernel {job.kernel} --json")
    names = [group["name"] for group in json.loads(shown)["groups"]]
    for name in names:
        file, _, line = name.rpartition(":")
        if not file.endswith(script) or not any(sign in text[int(line) - 1] for sign in ("lambda", "[(")):
            raise Failure(f"{job.kernel} is put down to {name}")
    return ", ".join(names)


class Application(NamedTuple):
    recipe: Recipe
    prepare: Callable[[Sandbox, str, bool], Job]
    steps: list[Step]
    # The GPU that it runs on unless another is named.
    gpu: str = "gfx942"


APPLICATIONS = {
    "openmm": Application(recipes.OPENMM, openmm, REPLAYING),
    "cupy": Application(recipes.CUPY, cupy, [*REPLAYING, python_lines, Job.check]),
    "cupy-blas": Application(recipes.CUPY_BLAS, cupy_blas, REPLAYING),
    "triton": Application(recipes.TRITON, triton, [*REPLAYING, python_lines]),
    "llama": Application(recipes.BLAS, llama, [*REPLAYING, one_token], "gfx90a"),
    "rccl": Application(recipes.RCCL, rccl, TRACING),
    "openmp-clang": Application(recipes.OPENMP_CLANG, openmp_clang, [*TRACING, Job.probe, Job.check]),
    "rccl-ranks": Application(
        recipes.RCCL,
        rccl,
        [Job.trace, ranks.collectives_of_two_gpus, ranks.collectives_of_two_processes, ranks.missing_rank],
    ),
    "openmp-gcc": Application(recipes.OPENMP_GCC, openmp_gcc, [*TRACING, Job.probe], "gfx90a"),
    "rccl-replay": Application(
        recipes.RCCL,
        rccl_training,
        [rank_replays.two_gpus_of_one_process, rank_replays.two_processes, rank_replays.graphs_without_blocking],
    ),
    "modern-names": Application(recipes.HIPCC, modern_names, [*TRACING, rocprof_basenames]),
}


def check(name: str, gpu: str, hiptracer: Path, quick: bool, scratch: Path) -> bool:
    """Takes an application through its steps, and returns whether each showed what it must."""
    recipe, prepare, steps, _ = APPLICATIONS[name]
    folder = root(recipe)
    print("  with", library(folder, "libamdhip64").name, flush=True)
    shutil.copytree(DRIVERS, scratch, dirs_exist_ok=True)
    shutil.copy(hiptracer, scratch / "hiptracer")
    try:
        job = prepare(Sandbox(folder, scratch, PATIENCE_S), gpu, quick)
        job.perform(steps if quick else [*steps, Job.fails_on_the_null_device])
    except Failure as failure:
        print(f"FAILED: {failure}", flush=True)
        return False
    return True
