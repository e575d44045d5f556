"""The release build is fortified, whatever the compiler or the packager has set already."""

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
