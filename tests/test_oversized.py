"""Input past a limit is refused on one line, and within 1.5 GB."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import itertools, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1500 * 10**6,) * 2)
from pba_asktell import Search

def load(start, repeated):
    with open(sys.argv[1], "wb") as file:
        file.write(start + repeated * (120 * 10**6 // len(repeated)))
    Search.load(sys.argv[1])

for call in (
    lambda: load(b"volts,tripped\\n", b"1,0\\n"),
    lambda: load(b"[", b"{},"),
    lambda: Search.over(itertools.count()),
    lambda: Search.over(range(10**30)),
    lambda: Search(0, 1e8, levels=(n for n in range(10_000_001)), journal=sys.argv[1] + "2"),
    lambda: Search(0, 1).ask_many(1, pending=itertools.repeat(0.5)),
):
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_oversized_input(path):
    command = sys.executable, "-c", PROGRAM, path
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    path.unlink()
    expected = ["line 1: not the header"] * 2 + ["at most 10,000,000 entries"] * 4
    assert not done.stderr
    for words, line in zip(expected, done.stdout.splitlines(), strict=True):
        assert words in line
    assert not list(path.parent.iterdir())
