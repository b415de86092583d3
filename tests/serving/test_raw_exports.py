"""`export --raw`: each file is run in its own runtime, against TensorFlow 1.15 or NumPy."""

import itertools
import json
import os
import pickle
import subprocess

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from other_runtimes import run_onnx, run_raw, run_tflite
from PIL import Image
from stored_models import MODELS, assert_same, recorded, written

import tf1train
from tf1train.errors import UserError
from tf1train.graph_import.wiring import Wiring
from tf1train.serving.comparison import Probe, mismatch
from tf1train.serving.function import Function
from tf1train.serving.probes import made_up_inputs

FORMATS = ["saved_model", "tflite", "onnx"]
ODD = MODELS.parent / "odd_graphs"
ROWS = np.float32([[1, -2, 3], [4, 5, -6], [0, 0.5, 0], [-1, 1, 2]])


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def rows():
    return tf.placeholder(tf.float32, [None, 3], "x")


# `make test` takes one model for each format.
QUICK = {("embedder", "saved_model"), ("tagger", "tflite"), ("detector.pb", "onnx")}
PATHS = ["segmenter.pb", "tagger", "tagger.pb", "embedder", "detector.pb"]
PATHS += ["keras_segmenter.h5", "keras_lstm.h5", "tf_keras_embedder.h5"]
PAIRS = [
    pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.slow)
    for pair in itertools.product(PATHS, FORMATS)
]


@pytest.mark.parametrize(("path", "format"), PAIRS)
def test_it_computes_what_tensorflow_1_did(path, format, tmp_path):
    inputs, outputs = recorded(path.partition(".")[0])
    model = tf1train.load_graph(MODELS / path)
    inputs = {name: inputs[name].astype(s.dtype.as_numpy_dtype) for name, s in model.inputs.items()}
    folder = model.export(tmp_path, format)
    assert_same(run_raw(folder, format, inputs), outputs)


@pytest.mark.parametrize(("signature", "name"), [(None, "text"), ("bag", "text_sparse")])
def test_a_saved_model_has_its_tables_and_takes_sparse_inputs(signature, name, tmp_path):
    inputs, outputs = recorded(name)
    folder = tf1train.load_graph(MODELS / "text", signature=signature).export(tmp_path)
    assert_same(run_raw(folder, "saved_model", inputs), outputs)
    assert_same(tf1train.load_graph(folder)(inputs), outputs)


def loops_and_tables():
    x, flip = rows(), tf.placeholder(tf.bool, [], "in/flip")

    def step(count, values):
        inner = tf.while_loop(lambda j, _: j < count, lambda j, v: (j + 1, v / 2), [0, values])[1]
        even = lambda: tf.cond(flip, lambda: -inner, lambda: inner)  # noqa: E731
        return count + 1, tf.cond(tf.equal(count % 2, 0), even, lambda: inner + x)

    tf.identity(tf.while_loop(lambda count, _: count < 3, step, [0, x])[1], "nested")
    tf.identity(tf.scan(lambda total, row: total + row, x), "sums")
    starts = tf.TensorArray(tf.float32, 3, infer_shape=False)
    write = lambda at, array: (at + 1, array.write(at, x[:at]))  # noqa: E731
    tf.identity(tf.while_loop(lambda at, _: at < 3, write, [0, starts])[1].concat(), "starts")
    tf.where(x > 0, tf.log(x), x, "logs")
    words = tf.lookup.KeyValueTensorInitializer(["cat", "dog"], np.int64([2**40 + 1, 7]))
    names = tf.lookup.KeyValueTensorInitializer(np.int64([7, 2**40, 2**40 + 1]), ["a", "b", "c"])
    ids = tf.lookup.StaticHashTable(words, -1).lookup(tf.placeholder(tf.string, [None], "words"))
    tf.identity(tf.lookup.StaticHashTable(names, "?").lookup(ids), "names")


@pytest.mark.parametrize("format", ["onnx", *slow("saved_model", "tflite")])
def test_loops_conditions_and_tables_keep_their_meaning(format, tmp_path):
    ends = ["nested", "sums", "starts", "logs", "names"]
    model = tf1train.load_graph(written(tmp_path, loops_and_tables), outputs=ends)
    inputs = {"x": ROWS, "in/flip": np.array(True), "words": np.array([b"dog", b"eel", b"cat"])}
    expected = {
        "nested": -(-ROWS / 2 + ROWS) / 4,
        "sums": ROWS.cumsum(0),
        "starts": ROWS[[0, 0, 1]],
        "logs": np.log(ROWS, where=ROWS > 0, out=ROWS.copy()),
        "names": np.array([b"a", b"?", b"c"]),
    }
    assert_same(run_raw(model.export(tmp_path / "out", format), format, inputs), expected)


@pytest.mark.parametrize("format", ["saved_model", *slow("tflite", "onnx")])
def test_a_graph_of_2015_exports(format, tmp_path, cli):
    expected = json.loads((ODD / "expected.json").read_text())["first_batch_norm.pb"]
    flags = [f"--format={format}", "--normalization=raw"]
    assert cli("export", ODD / "first_batch_norm.pb", tmp_path, *flags).status == 0
    if format == "saved_model":
        file = np.array([(ODD / "picture.png").read_bytes()], object)
        found = run_raw(tmp_path, format, {"images": file})["probabilities"]
    else:
        pixels = np.float32(Image.open(ODD / "picture.png"))[None]
        found = {"tflite": run_tflite, "onnx": run_onnx}[format](tmp_path, pixels)
    np.testing.assert_allclose(found[0], expected, atol=1e-4)


def with_first_ops(file):
    """Rewrites its lists and its ranking as TensorFlow wrote them before 1.0."""
    graph = tf.GraphDef.FromString(file.read_bytes())
    graph.versions.producer = 6
    text, zero = tf.AttrValue(type="DT_STRING"), tf.AttrValue(tensor=tf.make_tensor_proto(0.0))
    arrays = [node.name for node in graph.node if node.op == "TensorArrayV3"]
    flows = {f"{name}:1": f"{name}/flow" for name in arrays}
    for node in graph.node:
        node.input[:] = [flows.get(tensor, tensor) for tensor in node.input]
        if node.op == "Enter" and node.input[0] in arrays:
            node.op = "RefEnter"
            node.attr["T"].CopyFrom(text)
        if node.op in ("TensorArrayScatterV3", "TensorArrayGatherV3"):
            node.op = "TensorArrayUnpack" if "Scatter" in node.op else "TensorArrayPack"
            del node.input[1]
        if node.op == "TopKV2":
            node.op, node.attr["k"].i = "TopK", 2
            del node.input[1], node.attr["Tk"], node.attr["index_type"]
        node.op = node.op.removesuffix("V3")
        node.attr.pop("identical_element_shapes", None)
    for name in arrays:
        attributes = {"value": zero, "dtype": tf.AttrValue(type="DT_FLOAT")}
        graph.node.add(name=f"{name}/flow", op="Const", attr=attributes)
    file.write_bytes(graph.SerializeToString())
    return file


@pytest.mark.parametrize("format", ["saved_model", *slow("tflite", "onnx")])
def test_the_first_lists_export(format, tmp_path):
    def build():
        tf.identity(tf.map_fn(lambda row: tf.nn.top_k(row, 2).values, rows()), "y")

    model = tf1train.load_graph(with_first_ops(written(tmp_path, build)), outputs="y")
    found = run_raw(model.export(tmp_path / "out", format), format, {"x": ROWS})
    assert_same(found, {"y": np.sort(ROWS)[:, :0:-1]})


def test_the_command_and_what_it_may_replace(tmp_path, cli):
    file, folder = written(tmp_path, lambda: tf.math.digamma(2 + tf.exp(rows()))), tmp_path / "out"
    done = cli("export", "--raw", file, folder, "--output_tensor=Exp", "--format=onnx")
    assert "x: float32 [?, 3]" in done.out
    described = json.loads((folder / "signature.json").read_text())
    assert described["outputs"] == {"Exp": {"dtype": "float32", "shape": [None, 3]}}
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "--overwrite" in cli("export", "--raw", file, folder).err
    failed = cli("export", "--raw", file, folder, "--format=tflite", "--overwrite")
    assert "lacks the op Digamma" in failed.err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before
    assert cli("export", "--raw", file, folder, "--overwrite").status == 0
    assert sorted(os.listdir(folder)) == ["saved_model.pb", "signature.json"]
    assert "inputs" in cli("export", "--raw", folder, folder, "--overwrite").err
    assert "Leave it out with --raw" in cli("export", "--raw", file, folder, "--mean=3").err
    assert "--probe needs --raw" in cli("export", file, folder, "--probe=in.npz").err


def from_records():
    form = {"x": tf.FixedLenFeature([2], tf.float32), "ids": tf.VarLenFeature(tf.int64)}
    return tf.parse_example(tf.placeholder(tf.string, [None]), form)["x"]


@pytest.mark.parametrize(
    "build",
    [
        from_records,
        lambda: tf.image.decode_jpeg(tf.placeholder(tf.string, [])),
        lambda: tf.audio.decode_wav(tf.placeholder(tf.string, [])).audio,
        lambda: tf.gather(ROWS, tf.placeholder(tf.int32, [None, None])),
        lambda: tf.raw_ops.MatMul(a=tf.placeholder(tf.float32), b=np.ones([17, 2], "f")),
    ],
)
def test_inputs_are_made_up_for_what_the_graph_reads(build):
    with tf.Graph().as_default() as graph:
        result = build()
    [fed] = [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]
    spec = tf.TensorSpec(fed.shape, fed.dtype)
    function = Function(graph.as_graph_def(), {"x": fed.name}, {"y": result.name}, {"x": spec})
    with tf.Session(graph=graph) as sess:
        one, other, *_ = (sess.run(result, {fed: given["x"]}) for given in made_up_inputs(function))
    assert one.size and not np.array_equal(one, other)


def test_a_check_that_shows_nothing_is_no_check(tmp_path):
    file = written(tmp_path, lambda: tf.nn.relu(rows() - 1000, "y"))
    with pytest.raises(UserError, match=r"always the same.*--probe"):
        tf1train.load_graph(file).export(tmp_path / "out")
    assert not (tmp_path / "out").exists()
    np.save(tmp_path / "real.npy", 1000 + ROWS)
    folder = tf1train.load_graph(file).export(tmp_path / "out", probe=tmp_path / "real.npy")
    assert_same(run_raw(folder, "saved_model", {"x": 1000 + ROWS}), {"y": ROWS.clip(0)})


@pytest.mark.parametrize("fault", ["crash", "wrong value"])
def test_the_op_behind_a_crash_or_a_wrong_value_is_found(fault, tmp_path, monkeypatch):
    """Stands in for a converter that fails on one op without naming it."""

    def spoiled(line, *, cwd, **_):
        _, function, calls = pickle.loads((cwd / "job.pickle").read_bytes())
        graph = Wiring(function.graph_def)
        is_hit = any(node.op == "Sin" for node in graph.upstream(function.outputs.values()))
        with function.session() as sess:
            results = [function.run(sess, given) for _, given in calls]
        results = [{name: v + 0.01 * is_hit for name, v in one.items()} for one in results]
        (cwd / "results.pickle").write_bytes(pickle.dumps(results))
        (cwd / "model.onnx").touch()
        return subprocess.CompletedProcess(line, -11 * (is_hit and fault == "crash"), "", "")

    file = written(tmp_path, lambda: tf.exp(tf.tanh(tf.sin(tf.abs(rows()) + 1, "wave")) * 2))
    monkeypatch.setattr(subprocess, "run", spoiled)
    problem = {"crash": "crashed with signal 11", "wrong value": "its output Exp differs"}[fault]
    with pytest.raises(UserError, match=f"{problem}.*the op Sin, which is wave"):
        tf1train.load_graph(file).export(tmp_path / "out", "onnx")
    assert not (tmp_path / "out").exists()


def test_the_comparison_follows_the_size_and_the_range_of_the_values():
    def is_taken(expected, found, with_ties=()):
        probe = Probe({}, {"y": np.asarray(expected)})
        return mismatch([probe], [{"y": np.asarray(found)}], with_ties) is None

    shares = np.float32([1, 2, 3]) / 1e4
    assert is_taken(shares, shares * 1.0001) and not is_taken(shares, shares[::-1])
    assert not is_taken(1000 + ROWS / 10, 1000 - ROWS / 10)
    assert not is_taken(ROWS, ROWS.ravel()) and not is_taken(ROWS, np.float64(ROWS))
    assert not is_taken([1.0, 2.0], [1.0, np.nan])
    classes = np.arange(200)
    assert is_taken(classes, classes | (classes == 4), ["y"])
    assert not is_taken(classes, classes | (classes == 4)) and not is_taken(
        classes, classes | 1, ["y"]
    )


def odd_ops():
    x = tf.placeholder(tf.float32, [None, None, None, 3], "x")
    whole, bicubic = tf.cast(x * 9, tf.int32), tf.image.resize_bicubic
    padded = tf.pad(x, tf.ones([4, 2], tf.int32) * [[0], [1], [1], [0]] * tf.shape(x)[0])
    boxes = [[-0.2, 0, 0.7, 1.3], [0.9, 0.8, 0.1, 0.2], [0, 0, 1, 1]]
    results = [
        *(whole // 4, whole // -4, whole % 4, whole % -4, tf.cast(whole / 4, tf.int32)),
        *(x[..., None], x[:, None, 0], x[None, 0, ..., None, 1, None], x[None, :, None, 1:, 0]),
        bicubic(x, [9, 4]),
        bicubic(x, [7, 11], align_corners=True),
        bicubic(x, [9, 4], half_pixel_centers=True),
        tf.image.resize_nearest_neighbor(whole + 2**30, [9, 4], align_corners=True),
        tf.image.crop_and_resize(x, boxes, [0, 0, 0], [3, 4], extrapolation_value=7),
        tf.image.crop_and_resize(x, boxes, tf.shape(x)[:1] - [1, 1, 1], [1, 3], "nearest"),
        *(tf.nn.softplus(-90 * x) / 90, tf.log1p(x / 1e9) * 1e9, tf.expm1(x / 99) * 99),
        *(tf.one_hot(whole, 3), tf.one_hot(whole, 3, 5, 2, axis=1), tf.saturate_cast(x, tf.uint8)),
        tf.scatter_nd(tf.reshape(whole % 4, [-1, 1]), tf.reshape(x, [-1]), [4]),
        tf.unsorted_segment_max(tf.reshape(x, [-1]), tf.reshape(whole % 4, [-1]), 5),
        tf.nn.conv2d(padded, tf.ones([3, 3, 3, 2]), 1, "VALID"),
    ]
    for number, result in enumerate(results):
        tf.identity(result, f"y{number}")


@pytest.mark.parametrize("format", slow("tflite", "onnx"))
def test_ops_that_the_converters_lack_or_spoil_give_tensorflows_values(format, tmp_path):
    model = tf1train.load_graph(written(tmp_path, odd_ops))
    inputs = {"x": np.random.RandomState(0).normal(size=[3, 5, 7, 3]).astype(np.float32)}
    folder = model.export(tmp_path / "out", format, probe=np.abs(inputs["x"][:1]))
    assert_same(run_raw(folder, format, inputs), model(inputs))


def test_the_scalars_of_a_frozen_graph_get_single_values():
    with tf.Graph().as_default() as graph:
        x, limit = rows(), tf.placeholder(tf.float32, [], "limit")
        tf.minimum(x, limit, "y")
    specs = {"x": tf.TensorSpec(x.shape), "limit": tf.TensorSpec(None)}
    frozen = tf.GraphDef(node=graph.as_graph_def().node)
    function = Function(frozen, {"x": "x:0", "limit": "limit:0"}, {"y": "y:0"}, specs)
    for given in made_up_inputs(function):
        assert given["limit"].shape == () and 0 < given["limit"] < 1


@pytest.mark.parametrize("format", slow("tflite", "onnx"))
def test_a_convolution_in_a_branch_or_a_loop_exports(format, tmp_path):
    def build():
        x = tf.placeholder(tf.float32, [None, 5, 5, 3], "x")
        kernel = tf.constant(np.linspace(-1, 1, 81, dtype=np.float32).reshape(3, 3, 3, 3))

        def layer(images):
            return tf.tanh(tf.nn.conv2d(images, kernel, 1, "SAME"))

        first = tf.cond(tf.shape(x)[0] > 1, lambda: layer(x), lambda: x)
        tf.identity(tf.map_fn(lambda image: layer(image[None])[0], first), "y")

    model = tf1train.load_graph(written(tmp_path, build), outputs="y")
    inputs = {"x": np.random.RandomState(0).normal(size=[3, 5, 5, 3]).astype(np.float32)}
    assert_same(run_raw(model.export(tmp_path / "out", format), format, inputs), model(inputs))
