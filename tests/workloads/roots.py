"""Installs Debian's and PyPI's packages in root file systems of their own. The host gets nothing."""

import fcntl
import functools
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hiptracer/workloads"
LIBRARIES = "usr/lib/x86_64-linux-gnu"
# Where pip's packages go in a root.
SITE = "opt/python"
# The source packages that come from Debian's experimental suite, beside those that `scripts/stacks` takes from there.
EXPERIMENTAL = "rocblas hipblas rocsolver rocfft hipfft rocrand rocprim rocthrust hipcub rccl rocm-smi-lib rocwmma"
# Debian's development suites drop a package's file soon after they replace it.
LISTS_LIFETIME_S = 3600


@dataclass(frozen=True)
class Recipe:
    """What a root holds."""

    name: str
    # Debian's packages, which come with all that they depend on.
    packages: str
    # True for a copy of the ROCm 7.2 stack, with its compiler. Otherwise the packages bring Debian unstable's ROCm.
    on_rocm_7: bool = True
    # pip's requirements, for the root's own Python.
    wheels: str = ""
    # Large packages that others depend on, and that nothing here calls.
    unused_packages: str = ""
    # tar's patterns for large files that nothing here reads.
    unused_files: str = ""


@contextmanager
def lock(name: str) -> Iterator[None]:
    """Keeps out other processes that share the cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / f"{name}.lock", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@functools.cache
def stack(release: str) -> Path:
    """The root of a ROCm release that `scripts/stacks` installs. It holds no application."""
    said = subprocess.check_output([HERE / "../../scripts/stacks", release], text=True)
    return Path(said.strip().split(", in ", 1)[1])


def library(folder: Path, name: str) -> Path:
    """The file of a library, whose name has its version."""
    return max((folder / LIBRARIES).glob(f"{name}.so.*"), key=lambda path: len(path.name))


def loader(folder: Path) -> list[str]:
    """The words that start a program on a root's libraries."""
    libraries = folder / LIBRARIES
    return [str(libraries / "ld-linux-x86-64.so.2"), "--library-path", f"{libraries}:{libraries}/blas"]


def download(recipe: Recipe, scratch: Path) -> list[Path]:
    """Downloads a recipe's packages and those that they need, with the host's apt and the 7.2 stack's sources."""
    base = stack("7.2")
    lists = CACHE / "apt"
    pins = scratch / "pins"
    pins.mkdir()
    if recipe.on_rocm_7:
        shutil.copytree(base / "etc/apt/preferences.d", pins, dirs_exist_ok=True)
        sources = " ".join(f"src:{name}" for name in EXPERIMENTAL.split())
        (pins / "libraries.pref").write_text(f"Package: {sources}\nPin: release a=experimental\nPin-Priority: 600\n")
    settings = {
        "Dir::Etc::SourceList": base / "etc/apt/sources.list",
        "Dir::Etc::SourceParts": base / "etc/apt/sources.list.d",
        "Dir::Etc::Preferences": os.devnull,
        "Dir::Etc::PreferencesParts": pins,
        "Dir::State::Lists": lists,
        "Dir::State::Status": base / "var/lib/dpkg/status" if recipe.on_rocm_7 else os.devnull,
        "Dir::Cache": scratch,
        "Dir::Cache::pkgcache": "packages.bin",
        "APT::Install-Recommends": "false",
        "APT::Sandbox::User": "root",
        "Acquire::GzipIndexes": "false",
        # A cached copy of the archive may be older than its release files allow.
        "Acquire::Check-Valid-Until": "false",
    }
    apt = ["apt-get", "--quiet", *(f"-o{name}={value}" for name, value in settings.items())]
    with lock("apt"):
        updated = lists / "partial/updated"
        if not updated.exists() or time.time() - updated.stat().st_mtime > LISTS_LIFETIME_S:
            updated.parent.mkdir(parents=True, exist_ok=True)
            subprocess.check_output([*apt, "update", "--error-on=any"])
            updated.touch()
        plan = subprocess.check_output([*apt, "install", "--simulate", *recipe.packages.split()], text=True)
    needed = set(re.findall(r"^Inst (\S+)", plan, re.MULTILINE)) - set(recipe.unused_packages.split())
    if needed:
        subprocess.check_output([*apt, "download", *needed], cwd=scratch)
    return sorted(scratch.glob("*.deb"))


def unpack(package: Path, folder: Path, unused_files: list[str]) -> None:
    """Unpacks a package, and runs none of its scripts. tar replaces a file, so the stack's link to it is not changed."""
    with subprocess.Popen(["dpkg-deb", "--fsys-tarfile", package], stdout=subprocess.PIPE) as archive:
        options = ["--keep-directory-symlink", "--no-same-owner", *(f"--exclude={files}" for files in unused_files)]
        subprocess.run(["tar", "--extract", "--directory", folder, *options], stdin=archive.stdout, check=True)
    if archive.returncode:
        raise SystemExit(f"workloads: cannot unpack {package.name}")


def install_wheels(wheels: list[str], folder: Path) -> None:
    version = (folder / "usr/bin/python3").readlink().name.removeprefix("python")
    platforms = [f"--platform=manylinux{glibc}_x86_64" for glibc in ["2014", "_2_27", "_2_28", "_2_34"]]
    options = ["--quiet", "--no-compile", "--no-cache-dir", "--only-binary=:all:", f"--python-version={version}"]
    subprocess.run(["pip3", "install", *options, *platforms, "--target", folder / SITE, *wheels], check=True)


def install(recipe: Recipe, folder: Path) -> None:
    if recipe.on_rocm_7:
        # Links take no time or room, but cannot reach another file system.
        shares_disk = stack("7.2").stat().st_dev == CACHE.stat().st_dev
        subprocess.run(["cp", "-al" if shares_disk else "-a", stack("7.2"), folder], check=True)
    else:
        for name in ["dev", "mnt", "proc", "sys", "tmp"]:
            (folder / name).mkdir(parents=True)
        (folder / "lib").symlink_to("usr/lib")
        (folder / "lib64").symlink_to("usr/lib64")
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        for package in download(recipe, Path(scratch)):
            unpack(package, folder, recipe.unused_files.split())
    if recipe.wheels:
        install_wheels(recipe.wheels.split(), folder)


def root(recipe: Recipe) -> Path:
    """The recipe's root, which is installed unless it is there and whole."""
    folder = CACHE / recipe.name
    stamp = folder / "recipe"
    with lock(recipe.name):
        if not stamp.exists() or stamp.read_text() != repr(recipe):
            print(f"workloads: installing {recipe.packages} {recipe.wheels} in {folder}", flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            install(recipe, folder)
            stamp.write_text(repr(recipe))
    return folder
