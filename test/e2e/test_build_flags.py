"""What the compiler's flags enforce: a fortified release build, and the rule between the folders."""

import json
import shlex
import subprocess

import pytest

from harness import ROOT

PROJECT = f"""
cmake_minimum_required(VERSION 3.25)
project(level LANGUAGES C)
include("{ROOT}/cmake/Compiler.cmake")
add_executable(level level.c)
berth_compile_strictly(level)
"""


@pytest.mark.parametrize(
    ("own_flag", "level"), [("", 2), ("-D_FORTIFY_SOURCE=1", 2), ("-D_FORTIFY_SOURCE=3", 3)], ids=["none", "1", "3"]
)
def test_a_compilers_own_level_is_raised_to_two_and_never_lowered(tmp_path, own_flag, level):
    compiler = tmp_path / "wrapped-cc"
    compiler.write_text(f'#!/bin/sh\nexec cc -U_FORTIFY_SOURCE {own_flag} "$@"\n')
    compiler.chmod(0o755)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    (tmp_path / "level.c").write_text("int main(void) { return _FORTIFY_SOURCE; }\n")
    options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", f"-DCMAKE_C_COMPILER={compiler}", "-DCMAKE_C_FLAGS="]
    subprocess.run(["cmake", "-S", tmp_path, "-B", tmp_path / "build", *options], check=True)
    subprocess.run(["cmake", "--build", tmp_path / "build"], check=True)
    assert subprocess.run([tmp_path / "build/level"], check=False).returncode == level


@pytest.mark.parametrize(
    ("folder", "header", "allowed"),
    [
        ("informer", "kube/client.h", True),
        ("informer", "api/pool.h", False),
        ("base", "kube/client.h", False),
        ("api", "kube/client.h", False),
        ("gateway", "controller/term.h", False),
        ("controller", "gateway/gateway.h", False),
    ],
)
def test_a_folder_compiles_only_with_the_folders_that_it_may_use(folder, header, allowed):
    entries = json.loads((ROOT / "build/sanitize/compile_commands.json").read_text())
    entry = next(entry for entry in entries if f"berth_{folder}.dir" in entry["command"])
    compiler = shlex.split(entry["command"].partition(" -o ")[0])
    source = f'#include "{header}"\n'
    done = subprocess.run(
        [*compiler, "-fsyntax-only", "-xc", "-"], input=source, text=True, cwd=entry["directory"], capture_output=True
    )
    assert (done.returncode == 0) == allowed, done.stderr
