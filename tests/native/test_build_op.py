"""`tf1train build-op`, with real compilers, on an op in TensorFlow 1's style."""

import json
import pathlib
import shutil
import subprocess
import sys

import pytest
import unmodified
from processes import run_python
from unmodified import write

from tf1train.native import toolchain

OLD_OP = pathlib.Path(__file__).with_name("old_op")
HEADERS = pathlib.Path(toolchain.__file__).parents[1] / "native/include"
CXX = toolchain.compiler()
pytestmark = pytest.mark.skipif(not shutil.which(CXX[0]), reason="needs a C++ compiler")
needs_nvcc = pytest.mark.skipif(not toolchain.find_nvcc(), reason="needs nvcc")
USE = """
import json, sys, tensorflow as tf
from tensorflow.python.framework import kernels
op = tf.load_op_library(sys.argv[1]).old_scale

def outcome(length):
    try:
        with tf.device(sys.argv[2]):
            return (op(tf.range(float(length)) + 1) - 1).numpy().tolist()
    except tf.errors.OpError as error:
        return [type(error).__name__, error.message.split("x: ")[1].split(" [")[0]]

devices = sorted(k.device_type for k in kernels.get_registered_kernels_for_op("OldScale").kernel)
print(json.dumps([devices, *map(outcome, [3, 0, 100])]))
"""
OUTCOMES = [
    [9, 12, 15],
    ["InvalidArgumentError", "the length is 0"],
    ["OutOfRangeError", "too long"],
]


def build_old_op(folder, *sources, **settings):
    write(folder, {"my lib/offset.h": "float offset();", "o.cc": "float offset() { return 7; }"})
    subprocess.run(
        [*CXX, "-shared", "-fPIC", "o.cc", "-o", "my lib/liboffset.so"], cwd=folder, check=True
    )
    flags = ["-I", "my lib", "-DFACTOR=3", "-Lmy lib", "-l", "offset", "--output=out/scale.so"]
    # As in an old Makefile.
    flags += ["-D_GLIBCXX_USE_CXX11_ABI=0", "-lcudart", "-ltensorflow_framework"]
    launcher = [unmodified.RUN[0], "build-op"]
    result = unmodified.run(*sources, *flags, launcher=launcher, cwd=folder, **settings)
    assert result.returncode == 0, result.stderr
    assert result.stdout == "Wrote out/scale.so. Its ops: OldScale.\n"
    return folder / "out/scale.so"


def use(library):
    result = run_python([sys.executable, "-c", USE, library, "/cpu:0"])
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def for_the_cpu(tmp_path_factory):
    return build_old_op(tmp_path_factory.mktemp("cpu"), OLD_OP / "scale.cc", CUDA_HOME="/absent")


@pytest.fixture
def quick_tools(monkeypatch, forked_python):
    """For sources that use nothing of TensorFlow, whose symbols take the linker seconds to read."""
    monkeypatch.setattr(toolchain, "op_libraries", lambda *_: [])


def test_an_old_op_runs_in_stock_tensorflow(for_the_cpu):
    assert use(for_the_cpu) == [["CPU"], *OUTCOMES]


@pytest.mark.slow
@needs_nvcc
def test_cuda_sources_add_a_gpu_kernel(tmp_path):
    sources = [*OLD_OP.glob("*.cc"), *OLD_OP.glob("*.cu.cc")]
    library = build_old_op(tmp_path, *sources, TF1TRAIN_CUDA_ARCHS="80")
    assert use(library) == [["CPU", "GPU"], *OUTCOMES]
    symbols = subprocess.check_output(["nm", "--demangle", library], text=True)
    assert "tf1train::Ordered<OldScale<Eigen::GpuDevice, float> >::Compute" in symbols
    # TensorFlow's stubs of the runtime know nothing of this library's kernels.
    assert " U cuda" not in symbols


@needs_nvcc
def test_on_a_gpu(on_gpus, tmp_path):
    result = on_gpus("-c", USE, build_old_op(tmp_path, *OLD_OP.glob("*.cc")), "/gpu:0")
    assert json.loads(result.stdout)[1:] == OUTCOMES, result.stderr


def test_the_default_stream_runs_between_the_past_and_future_of_tensorflows(tmp_path):
    """On a model of CUDA's runtime, where a stream is the set of the work that it must follow."""
    runtime = """
        #include <set>
        using Work = std::set<char>;
        using cudaStream_t = Work*;
        using cudaEvent_t = Work*;
        enum cudaError_t { cudaSuccess };
        inline Work* const cudaStreamLegacy = new Work;
        inline int cudaEventDisableTiming, events;
        inline auto cudaEventCreateWithFlags(Work** e, int) {
          return *e = new Work, ++events, cudaSuccess;
        }
        inline auto cudaEventRecord(Work* e, Work* s) { *e = *s; return cudaSuccess; }
        inline auto cudaStreamWaitEvent(Work* s, Work* e, int) { s->merge(*e); return cudaSuccess; }
        inline void cudaEventDestroy(Work* e) { delete e, --events; }
    """
    program = """
        #include <cuda_runtime.h>
        #include "tf1train_op/stream_order.h"
        int main() {
          Work stream{'a'}, before_op;
          tf1train::in_order_with(&stream, [&] {
            before_op = *cudaStreamLegacy, cudaStreamLegacy->insert('b');
          });
          return (before_op != Work{'a'}) + 2 * (stream != Work{'a', 'b'}) + 4 * events;
        }
    """
    write(tmp_path, {"cuda_runtime.h": runtime, "main.cc": program})
    subprocess.run([*CXX, "-std=c++17", "-I.", f"-I{HEADERS}", "main.cc"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "a.out"]).returncode == 0


@pytest.mark.parametrize(
    ("words", "settings", "message"),
    [
        ("fine.cc", {"CXX": "absent++"}, "There is no C++ compiler (tried 'absent++')"),
        ("fine.cc kernel.cu", {"CUDA_HOME": "/absent"}, "kernel.cu needs nvcc"),
        ("fine.cc wrong.cc", {}, "wrong.cc does not compile:\nwrong.cc:1:"),
        ("fine.cc -labsent", {}, "cannot find -labsent"),
        ("partial.cc", {}, "does not load: nothing defines launcher(int). Is a source file"),
        ("fine.cc absent.cc", {}, "absent.cc is missing"),
        ("fine.cc kernel.o", {}, "kernel.o is not a source file"),
        ("fine.cc --output=wrong.cc", {}, "ends in .so"),
        ("fine.cc -I", {}, "-I needs a value"),
        ("", {}, "Name the sources"),
    ],
)
def test_a_failure_is_explained_and_harms_nothing(
    cli, tmp_path, monkeypatch, quick_tools, words, settings, message
):
    files = {
        "fine.cc": "int fine;",
        "wrong.cc": "".join(f"int wrong{i} = unknown{i};\n" for i in range(50)),
        "partial.cc": "void launcher(int); void compute() { launcher(1); }",
        "kernel.cu": "",
        "kernel.o": "",
        "op.so": "an earlier output",
    }
    write(tmp_path, files)
    monkeypatch.chdir(tmp_path)
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    result = cli("build-op", "--output=op.so", *words.split())
    assert result.status != 0 and message in result.err
    assert len(result.err.splitlines()) <= 10
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files


def test_a_missing_return_is_pointed_out(cli, tmp_path, quick_tools):
    (tmp_path / "a.cc").write_text("bool launch() {}")
    result = cli("build-op", tmp_path / "a.cc", f"--output={tmp_path}/a.so")
    assert result.status == 0 and "a.cc:1:" in result.err and "Its ops: none" in result.out


def test_run_names_the_command_for_another_tensorflows_library(for_the_cpu, tmp_path):
    version = toolchain.find_tensorflow().version
    stamped = for_the_cpu.read_bytes().replace(
        f'"{version}"'.encode(), f'"9{version[1:]}"'.encode()
    )
    (tmp_path / "stamped.so").write_bytes(stamped)
    program = """
        import sys, tensorflow as tf
        for path in ["./old.so", "./stamped.so", "./absent.so"]:
            try:
                tf.load_op_library(path)
            except tf.errors.NotFoundError as error:
                print(error.message.replace("\\n", " "))
        print(tf.Session().run(tf.load_op_library(sys.argv[1]).old_scale([1.0])))
    """
    old = "namespace tensorflow { extern int gone; } int* use = &tensorflow::gone;"
    write(tmp_path, {"old.cc": old, "program.py": program})
    subprocess.run([*CXX, "-shared", "-fPIC", "old.cc", "-o", "old.so"], cwd=tmp_path, check=True)
    result = unmodified.run("program.py", for_the_cpu, cwd=tmp_path)
    *messages, output = result.stdout.splitlines()
    causes = {"old": "undefined symbol", "stamped": "for TensorFlow 9.", "absent": "No such file"}
    for message, (name, cause) in zip(messages, causes.items(), strict=True):
        assert cause in message and f"`tf1train build-op FILE... --output=./{name}.so`" in message
    assert output == "[10.]"
