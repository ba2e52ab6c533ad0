"""The library, as a program of a user's meets it."""

import re
import subprocess

import pytest
from harness import BIN, ROOT


def test_the_manuals_example_builds_and_learns(tmp_path):
    library = BIN.parent / "lib"
    if re.search(rb"lib[at]san", (library / "libtanhd.so").read_bytes()):
        pytest.skip("a library with sanitizers needs a program with them")
    page = (ROOT / "docs" / "library.md").read_text()
    (tmp_path / "sine.c").write_text(re.search(r"```c\n(.*?)```", page, re.DOTALL)[1])
    paths = [f"-I{ROOT}/engine/include", f"-L{library}", f"-Wl,-rpath,{library}"]
    build = ["cc", "-Wall", "-Werror", "sine.c", *paths, "-ltanhd", "-lm", "-o", "sine"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "sine"], text=True) == "sin(0.5) is about 0.48\n"
