"""Old ops that their own scripts compile, and the cudaDeviceProp that every old op sees."""

import pathlib
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
import unmodified
from unmodified import write

from tf1train.native import old_commands, old_headers, toolchain

HERE = pathlib.Path(__file__).parent
TENSORFLOW = toolchain.find_tensorflow()
ITS_CUDA = TENSORFLOW.folder / "include/third_party/gpus/cuda/include"
CUDA = toolchain.Cuda("nvcc", "13.0", ["90"], pathlib.Path("/cuda/lib/libcudart_static.a"), HERE)
pytestmark = pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
needs_nvcc = pytest.mark.skipif(
    not (toolchain.find_nvcc() and ITS_CUDA.is_dir()), reason="needs nvcc and TensorFlow's CUDA"
)
SAME = """
    #include "tensorflow/core/framework/op_kernel.h"
    #include "tensorflow/core/framework/shape_inference.h"
    using namespace tensorflow;
    struct Same : OpKernel {
      using OpKernel::OpKernel;
      void Compute(OpKernelContext* c) override { c->set_output(0, c->input(0)); }
    };
    REGISTER_OP("Same").Input("x: float").Output("y: float")
        .SetShapeFn([](shape_inference::InferenceContext*) { return Status::OK(); });
    REGISTER_KERNEL_BUILDER(Name("Same").Device(DEVICE_CPU), Same);
"""


@pytest.fixture
def a100(tmp_path):
    """The bytes of the properties that TensorFlow would hand to an op."""
    command = ["g++", f"-I{ITS_CUDA}", HERE / "launching/a100.cc", "-o", tmp_path / "a100"]
    subprocess.run(command, check=True)
    return subprocess.check_output([tmp_path / "a100"])


@needs_nvcc
def test_an_op_reads_the_properties_of_either_cuda(a100, tmp_path):
    cuda = toolchain.describe_cuda(toolchain.find_nvcc())
    flags = [f"-I{old_headers.cached(TENSORFLOW, cuda)}/include", f"-I{cuda.headers}"]
    command = ["g++", "-std=c++17", *flags, HERE / "launching/properties.cc", "-o", tmp_path / "op"]
    subprocess.run(command, check=True)
    printed = subprocess.check_output([tmp_path / "op"], input=a100).decode()
    assert printed == "1 108 2048 1410000\nH 132 65535 1980000\n"


@pytest.mark.slow
@needs_nvcc
def test_an_old_op_launches_on_the_whole_gpu(a100, cli, monkeypatch, tmp_path):
    monkeypatch.setenv("TF1TRAIN_CUDA_ARCHS", "80")
    library = tmp_path / "launch.so"
    result = cli("build-op", HERE / "launching/launch_shape.cu.cc", f"--output={library}")
    assert result.status == 0, result.err
    with tf.Graph().as_default(), tf.Session() as sess:
        shape = tf.load_op_library(str(library)).launch_shape(np.frombuffer(a100, np.uint8))
        assert sess.run(shape).tolist() == [108, 1024]


def mended(line, by_nvcc=False):
    """Without the flags that every command gets."""
    folder = pathlib.Path("/old")
    words = old_commands.mended(line.split(), folder, CUDA, by_nvcc=by_nvcc)
    common = old_headers.compile_flags(folder, CUDA)
    assert words[: len(common)] == common
    return " ".join(words[len(common) :])


LINKED = "-ltensorflow_framework -L/cuda/lib -Xlinker -rpath=/cuda/lib"
FOR_90 = "-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_90,code=compute_90"


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        (
            "-std=c++11 -c a.cc -D_GLIBCXX_USE_CXX11_ABI=0",
            "-std=c++17 -c a.cc -D_GLIBCXX_USE_CXX11_ABI=1",
        ),
        ("--std=gnu++0x -c a.cc -I c++11/x", "--std=gnu++17 -c a.cc -I c++11/x"),
        ("-std=c++20 -c a.cc -I lib/c++11", "-std=c++20 -c a.cc -I lib/c++11"),
        (
            f"-c a.cc -I {TENSORFLOW.folder}/include -Imine",
            f"-std=c++17 -c a.cc -isystem {TENSORFLOW.folder}/include -Imine",
        ),
        (
            "-shared a.o -l:libtensorflow_framework.so.1 -l cudart -lcublas -o cudart.so",
            f"-std=c++17 -L/old -shared a.o -lcublas -o cudart.so {LINKED}",
        ),
        ("-shared a.o /gone/libtensorflow_framework.so", f"-std=c++17 -L/old -shared a.o {LINKED}"),
    ],
)
def test_a_host_command_is_mended(line, wanted):
    assert mended(line) == wanted


def test_nvcc_compiles_for_todays_gpus():
    line = "-std c++11 -c a.cu -arch sm_35 -gencode=arch=compute_52,code=sm_52"
    line += " -Xcompiler -std=c++11,-g"
    rest = "-std c++17 -c a.cu -Xcompiler -std=c++17,-g"
    assert mended(line, by_nvcc=True) == f"--expt-relaxed-constexpr {FOR_90} {rest}"
    assert mended("-M a.cu -arch=sm_35", by_nvcc=True).endswith("constexpr -M a.cu")


def test_only_the_commands_of_ops_are_touched(tmp_path, monkeypatch):
    write(tmp_path, {"op.cc": SAME, "op.o": "_ZN10tensorflow8OpKernel", "nms.cu": "int nms;"})
    write(tmp_path, {"lite.cc": '#include "tensorflow/lite/model.h"'})
    monkeypatch.chdir(tmp_path)
    ops = ["-c op.cc", "-shared op.o", "-c nms.cu -D GOOGLE_CUDA=1", "a.o -ltensorflow_framework"]
    others = ["--version", "-c nms.cu -arch=sm_35", "-c nms.cu -o op.o", "-c absent.cc"]
    ops += ["-c nms.cu -I /usr/local/lib/python2.7/dist-packages/tensorflow/include"]
    others += ["-c lite.cc", "-c mask.c -I/conda/envs/tensorflow/include/python3.11"]
    assert [line for line in ops + others if old_commands.is_for_an_op(line.split())] == ops


def test_a_script_finds_the_compilers_and_the_toolkit_that_the_machine_has(tmp_path):
    script = """
        home=$(dirname "$(dirname "$(type -P nvcc)")")
        cat "$home/include/version"
        /usr/local/cuda-8.0/bin/nvcc -arch=sm_35 'a b.cu'
        echo 'int main() { return __cplusplus == 201103 ? 11 : 0; }' | g++ -std=c++11 -xc++ -
        ./a.out
    """
    files = {"cuda/bin/nvcc": '#!/bin/sh\nprintf "%s;" "$@"', "cuda/include/version": "12\n"}
    write(tmp_path, files | {"make.sh": script})
    (tmp_path / "cuda/bin/nvcc").chmod(0o755)
    result = unmodified.run("make.sh", cwd=tmp_path, CUDA_HOME=str(tmp_path / "cuda"))
    assert (result.returncode, result.stdout) == (11, "12\n-arch=sm_35;a b.cu;"), result.stderr
    result = unmodified.run("sh", "-c", 'ls "$TF1TRAIN_COMPILERS"', CUDA_HOME="/absent")
    assert "g++" in result.stdout and "nvcc" not in result.stdout


def test_other_commands_reach_the_compiler_that_the_script_chose(tmp_path):
    script = """
        PATH=$PWD/own:$PATH
        nvcc -c nms.cu
        /usr/bin/g++ -dumpmachine
        python -c 'import os; os.system("g++ -c nms.cc")'
    """
    for name in ("own/nvcc", "own/g++", "cuda/bin/nvcc"):
        write(tmp_path, {name: f'#!/bin/sh\necho {name} "$@"'})
        (tmp_path / name).chmod(0o755)
    write(tmp_path, {"make.sh": script})
    result = unmodified.run("make.sh", cwd=tmp_path, CUDA_HOME=str(tmp_path / "cuda"))
    first, second, third = result.stdout.splitlines()
    assert (first, third) == ("own/nvcc -c nms.cu", "own/g++ -c nms.cc") and "linux" in second


def test_the_nvcc_of_tensorflow_1_stops_only_what_needs_it(tmp_path):
    write(tmp_path, {"nvcc": "#!/bin/sh\necho Unknown option; exit 1"})
    (tmp_path / "nvcc").chmod(0o755)
    assert toolchain.usable_cuda(str(tmp_path / "nvcc")) is None
    with pytest.raises(toolchain.ToolchainError, match=r"too old.*Unknown option\nSet CUDA_HOME"):
        toolchain.describe_cuda(str(tmp_path / "nvcc"))


@pytest.mark.slow
def test_a_program_compiles_its_own_op(tmp_path):
    """With the compiler's full path, so that `tf.sysconfig`'s flags have to do it alone."""
    program = """
        import subprocess, sys, tensorflow as tf
        flags = tf.sysconfig.get_compile_flags() + tf.sysconfig.get_link_flags()
        start = [sys.argv[1], "-std=c++11", "-shared", "-fPIC", "same.cc", "-o", "same.so"]
        subprocess.check_call(start + flags + ["-D_GLIBCXX_USE_CXX11_ABI=0"])
        print(tf.Session().run(tf.load_op_library("./same.so").same(7.0)))
    """
    write(tmp_path, {"same.cc": SAME, "program.py": program})
    result = unmodified.run("program.py", shutil.which("g++"), cwd=tmp_path)
    assert result.stdout == "7.0\n", result.stderr[-3000:]


@pytest.mark.slow
@needs_nvcc
@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_an_old_makefile_builds_a_cuda_op(tmp_path):
    makefile = """
        TF = $(shell python -c 'import tensorflow as tf; print(tf.sysconfig.get_lib())')
        FLAGS := -std=c++11 -I $(TF)/include -I. -DFACTOR=3
        FLAGS += -DGOOGLE_CUDA=1 -D_GLIBCXX_USE_CXX11_ABI=0
        scale.so: scale.cu.o
        \tg++ $(FLAGS) -shared -fPIC $(OP)/scale.cc $< -o $@ -L/usr/local/cuda-8.0/lib64 -lcudart
        scale.cu.o:
        \tnvcc $(FLAGS) -c $(OP)/scale.cu.cc -o $@ -x cu -Xcompiler -fPIC -arch=sm_35
    """
    program = """
        import tensorflow as tf
        print(tf.Session().run(tf.load_op_library("./scale.so").old_scale([1.0])))
    """
    offset = "inline float offset() { return 7; }"
    write(tmp_path, {"Makefile": makefile, "offset.h": offset, "program.py": program})
    result = unmodified.run("make", f"OP={HERE}/old_op", cwd=tmp_path, TF1TRAIN_CUDA_ARCHS="80")
    assert result.returncode == 0, result.stderr[-3000:]
    assert unmodified.run("program.py", cwd=tmp_path).stdout == "[10.]\n"
    symbols = subprocess.check_output(["nm", "--demangle", tmp_path / "scale.so"], text=True)
    assert "tf1train::Ordered<OldScale<Eigen::GpuDevice, float> >::Compute" in symbols
    assert " U cuda" not in symbols
