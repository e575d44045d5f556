"""Earlier releases, built from the repository's history."""

import fcntl
import subprocess
from pathlib import Path

from .cluster import ROOT

COMMITS = {"0.1.0": "b34ab3e"}


def released_binary(version: str) -> Path:
    """Builds it once, below build/."""
    directory = ROOT / "build/released" / version
    directory.mkdir(parents=True, exist_ok=True)
    binary = directory / "build/berth"
    with (directory / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            source = subprocess.run(["git", "archive", COMMITS[version]], cwd=ROOT, capture_output=True, check=False)
            assert source.stdout, f"{version} is built from git history, so fetch all of that: {source.stderr.decode()}"
            subprocess.run(["tar", "-x"], input=source.stdout, cwd=directory, check=True)
            for arguments in ["-GNinja", "-Bbuild", "-DBERTH_TESTS=OFF"], ["--build", "build", "--parallel=2"]:
                subprocess.run(["cmake", *arguments], cwd=directory, stdout=subprocess.DEVNULL, check=True)
    return binary
