"""The kernels' own source, without TensorFlow, under AddressSanitizer."""

import itertools
import pathlib
import shutil
import subprocess

import pytest
from compiling import COMPILER, SOURCES, compiled_once
from native_sessions import SETS, needs_kernels

COMPILE = [COMPILER, "-std=c++17", "-O1", f"-I{SOURCES}", "-fsanitize=address", "-pthread"]
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
FLAGS = {"avx2": AVX2, "avx512": [*AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"]}


def build(folder, parts=("conv", "tensors", "updates"), harness="harness.cc"):
    sources = sorted(path for part in parts for path in SOURCES.glob(f"{part}/*.cc"))
    kernels = [path for path in sources if path.name.endswith("kernels.cc")]
    for (name, flags), source in itertools.product(FLAGS.items(), kernels):
        target = f"{name}_{source.parent.name}_{source.stem}.o"
        unit = [*flags, f"-DTF1TRAIN_KERNELS={name}_kernels", "-c", source, "-o", target]
        # Marking the scope of each register's stand-in would take minutes to compile.
        subprocess.run(
            [*COMPILE, "-fno-sanitize-address-use-after-scope", *unit], cwd=folder, check=True
        )
    others = [path for path in sources if path not in kernels]
    others += [SOURCES / "common/executor.cc", pathlib.Path(__file__).with_name(harness)]
    subprocess.run([*COMPILE, *others, *folder.glob("*.o")], cwd=folder, check=True)


@needs_kernels
@pytest.mark.skipif(not shutil.which(COMPILER), reason="needs a C++ compiler")
def test_random_shapes_stay_in_bounds_and_ignore_the_number_of_threads(request):
    folder = compiled_once(request, "conv_harness", build)
    for name in SETS:
        done = subprocess.run([folder / "a.out", name, "30"], capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "30 rounds passed\n"), done.stderr


@pytest.mark.slow
@needs_kernels
@pytest.mark.skipif(not shutil.which(COMPILER), reason="needs a C++ compiler")
def test_random_formulas_stay_in_bounds_and_are_exact(request):
    folder = compiled_once(
        request, "fusion_harness", lambda folder: build(folder, ["fusion"], "fusion_harness.cc")
    )
    for name in SETS:
        done = subprocess.run([folder / "a.out", name, "500"], capture_output=True, text=True)
        assert (done.returncode, done.stdout) == (0, "500 rounds passed\n"), done.stderr
