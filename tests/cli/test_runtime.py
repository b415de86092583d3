import os
import pathlib
import platform
import subprocess
import sys

import pytest

import tf1train

# Prints the page faults of filling a large buffer for the second time.
PROGRAM = """
import resource
from tf1train.cli import runtime
runtime._keep_freed_memory()
b"x" * 100_000_000
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
b"x" * 100_000_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


def faults(**settings):
    environment = {"PATH": os.environ["PATH"], **settings}
    root = pathlib.Path(tf1train.__file__).parents[1]
    return int(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=root, env=environment))


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the settings are glibc's")
def test_freed_memory_is_reused_unless_the_user_tunes_malloc():
    assert faults() < 20 < faults(MALLOC_ARENA_MAX="2")
