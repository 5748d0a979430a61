"""Runs commands inside a root file system, as on a machine that has only those packages."""

import os
import shlex
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from roots import LIBRARIES, SITE

# The mounts are in a namespace of their own, so nothing is left to unmount.
ENTER = """root=$1 work=$2; shift 2
for folder in dev proc sys; do mount --rbind /$folder "$root/$folder"; done
mount --bind "$work" "$root/mnt"
exec unshare --root "$root" --wd /mnt env -i "$@"
"""
VARIABLES = {
    "PATH": "/mnt:/usr/bin",
    # The applications' caches of compiled kernels last for one workload.
    "HOME": "/mnt",
    "TMPDIR": "/mnt",
    "PYTHONPATH": f"/{SITE}",
    "LD_LIBRARY_PATH": f"/mnt:/{LIBRARIES}/blas",
    "HSA_DISABLE_COREDUMP_ON_EXCEPTION": "1",
}


class Failure(Exception):
    """A workload did not do as it must."""


def run(command: list[str], patience: float) -> subprocess.CompletedProcess[str]:
    """Runs a command, and ends it and its children if it takes too long."""
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=patience)
        except BaseException as stop:
            os.killpg(process.pid, signal.SIGKILL)
            if isinstance(stop, subprocess.TimeoutExpired):
                raise Failure(f"it took over {patience:g} s:\n{''.join(process.communicate())[-3000:]}") from None
            raise
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def require(is_good: bool, what: str, ended: subprocess.CompletedProcess[str]) -> None:
    if not is_good:
        raise Failure(f"{what}; it ended with status {ended.returncode}:\n{ended.stdout[-3000:]}{ended.stderr[-3000:]}")


@dataclass
class Sandbox:
    root: Path
    # The host's folder that is the working folder inside, and is first on the PATH there.
    work: Path
    # The most seconds that a command may take.
    patience: float
    variables: dict[str, str] = field(default_factory=dict)

    def run(self, command: str) -> subprocess.CompletedProcess[str]:
        """Runs words that are quoted as for a shell. Those at the start may set variables."""
        namespaces = ["--mount"] if os.geteuid() == 0 else ["--mount", "--map-root-user"]
        enter = ["unshare", *namespaces, "sh", "-ec", ENTER, "sh", str(self.root), str(self.work)]
        settings = [f"{name}={value}" for name, value in (VARIABLES | self.variables).items()]
        return run([*enter, *settings, *shlex.split(command)], self.patience)

    def output(self, command: str) -> str:
        """Runs a command that must succeed, and gives its standard output."""
        ended = self.run(command)
        require(ended.returncode == 0, f"`{command}` failed", ended)
        return ended.stdout
