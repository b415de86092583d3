"""The memory that a frozen graph of 100 MB takes to load and to run once, above a bare import.

    python benchmarks/graph_memory.py

Each figure is the peak resident size of a new process.
"""

import pathlib
import subprocess
import sys
import tempfile

# The shapes of each graph's kernels, which take 100 MB. Batch norm follows each convolution.
GRAPHS = {
    "1 matrix": [(5000, 5000)],
    "42 convolutions": [(3, 3, 256, 256)] * 42,
    "380 convolutions": [(1, 1, 256, 256)] * 380,
    "6,100 small matrices": [(64, 64)] * 6100,
}
_WRITE = """
import ast, sys, numpy as np, tensorflow.compat.v1 as tf
shapes = ast.literal_eval(sys.stdin.read())
with tf.Graph().as_default() as graph:
    x = tf.placeholder(tf.float32, [1, *[8] * (len(shapes[0]) - 2), shapes[0][-2]], "x")
    for shape in shapes:
        kernel = np.random.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)
        if len(shape) == 2:
            x = tf.matmul(x, kernel)
        else:
            x = tf.nn.conv2d(x, tf.identity(kernel), 1, "SAME")
            statistics = map(tf.identity, np.float32(np.random.uniform(0.5, 1, [4, shape[-1]])))
            x = tf.nn.relu(tf.nn.fused_batch_norm(x, *statistics, is_training=False)[0])
open(sys.argv[1], "wb").write(graph.as_graph_def().SerializeToString())
"""
_MEASURE = """
import resource, sys, numpy as np, tf1train.runtime
tf1train.runtime.load_tensorflow()
bare = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
model = tf1train.load_graph(sys.argv[1])
loaded = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
model(np.ones(model.inputs["x"].shape))
print(loaded - bare, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - bare)
"""


def output_of(source: str, file: pathlib.Path, stdin: str = "") -> str:
    command = [sys.executable, "-c", source, str(file)]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=True).stdout


def main() -> None:
    for name, shapes in GRAPHS.items():
        with tempfile.TemporaryDirectory() as folder:
            file = pathlib.Path(folder, "frozen.pb")
            output_of(_WRITE, file, repr(shapes))
            size = file.stat().st_size
            loaded, run = (int(kb) * 1024 / size for kb in output_of(_MEASURE, file).split())
        print(f"{name}: {size / 1e6:.0f} MB, {loaded:.2f} times that to load, {run:.2f} to run")


if __name__ == "__main__":
    main()
