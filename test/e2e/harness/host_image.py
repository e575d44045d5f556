"""Images made of this machine's programs, because the local cluster cannot pull any."""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Mapping

from .cluster import ROOT


def _archive(files: Mapping[str, bytes], directories: tuple[str, ...] = ()) -> bytes:
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for name in directories:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode = tarfile.DIRTYPE, 0o1777
            archive.addfile(entry)
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def host_image(
    name: str, programs: Mapping[str, str], whole_libc: bool = False, directory: str = "bin", user: str = ""
) -> str:
    """Loads an image whose `directory` has these names, each a program of this machine, and returns the image's name.

    `whole_libc` adds all libraries of the C library, for a program that loads modules.
    """
    paths = {f"{directory}/{alias}": shutil.which(program) or program for alias, program in programs.items()}
    # ldd fails for a static program.
    needs = subprocess.run(["ldd", *paths.values()], capture_output=True, text=True, check=False).stdout
    paths |= {library.lstrip("/"): library for library in re.findall(r"(/\S+) \(0x", needs)}
    if whole_libc:
        files = subprocess.check_output(["dpkg", "--listfiles", "libc6"], text=True)
        paths |= {library.lstrip("/"): library for library in re.findall(r"^\S+/lib\w+\.so\.\d+$", files, re.MULTILINE)}
    layer = _archive({inside: _read(outside) for inside, outside in paths.items()}, ("tmp",))
    digest = hashlib.sha256(layer).hexdigest()
    architecture = subprocess.run(["dpkg", "--print-architecture"], capture_output=True, text=True, check=True).stdout
    config = {
        "os": "linux",
        "architecture": architecture.strip(),
        "config": {"Env": ["PATH=/bin"], "User": user},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
    }
    image = f"docker.io/library/{name}:{digest[:16]}"
    manifest = [{"RepoTags": [image], "Config": "config.json", "Layers": ["layer.tar"]}]
    parts = {"manifest.json": json.dumps(manifest).encode(), "config.json": json.dumps(config).encode()}
    with tempfile.NamedTemporaryFile() as file:
        file.write(_archive({**parts, "layer.tar": layer}))
        file.flush()
        subprocess.run([ROOT / "hack/cluster", "load", file.name], check=True)
    return image
