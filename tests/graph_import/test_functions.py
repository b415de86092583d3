"""`load_graph`: any function of a stored graph."""

import shutil

import numpy as np
import pytest
import scipy.sparse
import tensorflow.compat.v1 as tf
import tensorflow.compat.v2 as tf2
from stored_models import MODELS, assert_same, recorded, written

import tf1train
from tf1train.errors import UserError

ROWS = np.float32([[1, -2, 3], [4, 5, -6]])


def rows(name="x"):
    return tf.placeholder(tf.float32, [None, 3], name)


@pytest.mark.optimised
@pytest.mark.parametrize(
    "path", ["segmenter.pb", "tagger", "tagger.pb", "embedder", "detector.pb", "text"]
)
def test_it_finds_the_ends_and_computes_what_tensorflow_1_did(path):
    inputs, outputs = recorded(path.removesuffix(".pb"))
    model = tf1train.load_graph(MODELS / path)
    assert model.inputs.keys() == inputs.keys()
    assert_same(model(inputs), outputs)


def test_a_signature_and_tags_can_be_chosen_and_take_sparse_inputs():
    inputs, outputs = recorded("text_sparse")
    indices, values, shape = inputs.values()
    model = tf1train.load_graph(MODELS / "text", signature="bag")
    assert_same(model(inputs), outputs)
    assert_same(model({"counts": tf.SparseTensorValue(indices, values, shape)}), outputs)
    matrix = scipy.sparse.csc_matrix((values, indices.T), shape)
    assert_same(tf1train.load_graph(MODELS / "text", tags="bags")(matrix), outputs)
    with pytest.raises(UserError, match=r"no signature 'x'. It has bag, serving_default"):
        tf1train.load_graph(MODELS / "text", signature="x")
    with pytest.raises(UserError, match="Its graphs have: serve; bags"):
        tf1train.load_graph(MODELS / "text", tags=["gpu"])


def test_any_tensors_can_be_its_ends():
    inputs, outputs = recorded("segmenter")
    file = MODELS / "segmenter.pb"
    inner = tf1train.load_graph(file, outputs=["Relu:0"])(inputs["images"])
    rest = tf1train.load_graph(file, ["images", "Relu"])
    assert rest.inputs["Relu"] == tf.TensorSpec([None, None, None, 4])
    assert_same(rest(inputs | inner), outputs)
    for ends, message in [
        ({"inputs": ["Relu"]}, "needs more than Relu for probabilities, classes.*\n  images:0"),
        ({"inputs": ["images", "classes"], "outputs": "Relu"}, "not compute Relu from classes"),
        ({"outputs": ["clases"]}, "The nearest names are classes"),
        ({"outputs": ["classes:1"]}, "its op has 1 outputs"),
    ]:
        with pytest.raises(UserError, match=message):
            tf1train.load_graph(file, **ends)


def test_a_flag_is_set_for_inference_unless_it_is_named_as_an_input():
    inputs, outputs = recorded("segmenter")
    model = tf1train.load_graph(MODELS / "segmenter.pb")
    assert_same(model({**inputs, "is_training": False}), outputs)
    with pytest.raises(UserError, match="is_training is set to False"):
        model({**inputs, "is_training": True})
    model = tf1train.load_graph(MODELS / "segmenter.pb", ["images", "is_training"])
    assert_same(model({**inputs, "is_training": False}), outputs)
    training = model({**inputs, "is_training": True})["probabilities"]
    assert np.abs(training - outputs["probabilities"]).max() > 0.01

    inputs, outputs = recorded("tagger")
    model = tf1train.load_graph(MODELS / "tagger.pb", [*inputs, "keep_prob"])
    assert_same(model({**inputs, "keep_prob": 1}), outputs)
    dropped = model({**inputs, "keep_prob": 0.01})["probabilities"]
    assert np.abs(dropped - outputs["probabilities"]).max() > 1e-3


def test_other_values_that_conditions_read_stay_inputs(tmp_path):
    def build():
        x, flip = rows(), tf.placeholder(tf.bool, [], "flip")
        times, phase = (
            tf.placeholder(tf.int32, [], "times"),
            tf.placeholder(tf.float32, [], "phase"),
        )
        x = tf.cond(flip, lambda: -x, lambda: x + phase)
        x = tf.cond(times > 2, lambda: x * 10, lambda: x)
        tf.identity(
            tf.while_loop(lambda n, _: n < times, lambda n, y: (n + 1, y * 2), (0, x))[1], "y"
        )

    model = tf1train.load_graph(written(tmp_path, build, "graph.pbtxt"))
    assert list(model.inputs) == ["x", "flip", "times", "phase"] and list(model.outputs) == ["y"]
    assert np.array_equal(model({"x": ROWS, "flip": True, "times": 3, "phase": 1})["y"], -80 * ROWS)
    with pytest.raises(UserError, match="while/mul inside a loop"):
        tf1train.load_graph(model.path, outputs="while/mul")
    model = tf1train.load_graph(model.path, feed={"flip": False, "times": 1, "phase": 0.5})
    assert np.array_equal(model(ROWS)["y"], 2 * ROWS + 1)


def test_a_training_flag_inside_a_loop_is_set(tmp_path):
    def build():
        x, flag = rows(), tf.placeholder(tf.bool, [], "Placeholder")

        def step(row):
            return tf.cond(flag, lambda: tf.nn.dropout(row, rate=0.5), lambda: row + tf.ones([3]))

        tf.identity(tf.map_fn(step, x), "y")

    assert np.array_equal(tf1train.load_graph(written(tmp_path, build))(ROWS)["y"], ROWS + 1)


def test_noise_is_refused_until_it_is_an_input(tmp_path):
    file = written(tmp_path, lambda: tf.add(rows(), tf.random_normal([2, 3], name="noise"), "z"))
    with pytest.raises(UserError, match=r"draws random numbers.*named as an input"):
        tf1train.load_graph(file)
    model = tf1train.load_graph(file, ["x", "noise"])
    assert np.array_equal(model({"x": ROWS, "noise": ROWS})["z"], 2 * ROWS)


def test_batch_statistics_are_refused_unless_they_are_one_examples(tmp_path):
    def build():
        for name, batch in (("one", rows()[None, None]), ("many", rows("y")[:, None, None])):
            tf.identity(tf.nn.fused_batch_norm(batch, [1.0] * 3, [0.0] * 3)[0], name)

    file = written(tmp_path, build)
    with pytest.raises(UserError, match="statistics of the batch"):
        tf1train.load_graph(file, outputs="many")
    found = tf1train.load_graph(file, outputs="one")(ROWS)["one"][0, 0]
    np.testing.assert_allclose(found, (ROWS - ROWS.mean(0)) / ROWS.std(0), atol=1e-3)


@pytest.mark.parametrize("use_resource", [False, True])
def test_an_output_that_reads_its_own_update_is_refused(use_resource, tmp_path):
    with tf.Graph().as_default(), tf.Session() as sess:
        x, total = rows(), tf.Variable(ROWS, name="total", use_resource=use_resource)
        with tf.control_dependencies([tf.group(total.assign_add(x))]):
            tf.identity(total.read_value() * 2, "after")
            tf.identity(x * 2, "beside")
        sess.run(total.initializer)
        tf.train.Saver().save(sess, f"{tmp_path}/model")
    with pytest.raises(UserError, match="changes the variable total"):
        tf1train.load_graph(tmp_path, outputs="after")
    found = tf1train.load_graph(tmp_path, outputs=["beside", "x"])(ROWS)
    assert_same(found, {"beside": 2 * ROWS, "x": ROWS})


def test_binary_data_keeps_its_last_zeros(tmp_path):
    file = written(
        tmp_path, lambda: tf.io.decode_raw(tf.placeholder(tf.string), tf.uint8, name="y")
    )
    assert tf1train.load_graph(file)(np.array(np.void(b"\1\0")))["y"].tolist() == [1, 0]


def test_values_of_any_type_and_rank_pass_untouched(tmp_path):
    given = {
        "text": np.array([[b"a\0", b"\xff"]], object),
        "large": np.array(2**62 + 1),
        "complex": np.complex64([1j]),
        "half": np.float16(np.ones([1] * 6)),
        "none": np.zeros([0, 2], bool),
    }

    def build():
        for name, array in given.items():
            tf.identity(tf.placeholder(array.dtype, None, name), f"{name}_out")
        tf.nn.top_k(rows(), 2, name="top")

    results = tf1train.load_graph(written(tmp_path, build))({**given, "x:0": ROWS})
    for name, array in given.items():
        result = results[f"{name}_out"]
        assert result.dtype == array.dtype and np.array_equal(result, array)
        assert not np.shares_memory(result, array)
    assert results["top:1"].tolist() == [[2, 0], [1, 0]]


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    def build():
        tf.matmul(rows(), tf.placeholder(tf.float32, None, "matrix"), name="product")
        for name in ("uint8", "string"):
            tf.identity(tf.placeholder(name, [None], name), f"{name}_out")

    return tf1train.load_graph(written(tmp_path_factory.mktemp("typed"), build))


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"x": None}, r"x has no array. The inputs are:\n  x: float32 \[\?, 3\]"),
        ({"matrx": 1}, "no input 'matrx'. Did you mean matrix"),
        ({"x:0": ROWS}, "given twice"),
        ({"x": ROWS[0]}, r"has the shape \[3\]. For one example, add an axis"),
        ({"x": [[1, 2, 3], [1]]}, "rows differ in length"),
        ({"x": [[1e300, 0, 0]]}, "cannot hold the 1e.300"),
        ({"x": [[2**24 + 1, 0, 0]]}, "cannot hold the 16777217"),
        ({"x": ROWS * 1j}, "is complex"),
        ({"x": [["1", "2", "3"]]}, "holds no numbers"),
        ({"uint8": [0.5]}, "cannot hold the 0.5"),
        ({"uint8": [-1]}, "cannot hold the -1"),
        ({"uint8": [np.nan]}, "cannot hold the nan"),
        ({"string": [1]}, "more than text and bytes"),
        ({"matrix": ROWS}, "fails on these inputs at product"),
    ],
)
def test_wrong_arrays_are_refused(typed, wrong, message):
    right = {
        "x": np.float64(ROWS) / 3,
        "matrix": np.eye(3, dtype=int),
        "uint8": [255.0],
        "string": ["é"],
    }
    assert typed(right)["string_out"].tolist() == ["é".encode()]
    with pytest.raises(UserError, match=message):
        typed({name: value for name, value in (right | wrong).items() if value is not None})


@pytest.mark.parametrize(
    "touch",
    [
        lambda path: tf.io.read_file(path),
        lambda path: tf.io.matching_files(path),
        lambda path: tf.tuple([path], control_inputs=[tf.io.write_file(path, "x")])[0],
        lambda path: tf.map_fn(tf.io.read_file, path[None]),
        lambda path: tf.function(lambda p: tf.io.read_file(p), autograph=False)(path),
        lambda path: tf.py_func(bytes.upper, [path], tf.string),
        lambda path: tf.io.decode_proto(path, "M", ["f"], [tf.int32], "descriptors")[0],
    ],
)
def test_ops_that_reach_outside_are_refused(touch, tmp_path):
    file = written(tmp_path, lambda: tf.identity(touch(tf.placeholder(tf.string, [], "path")), "y"))
    with pytest.raises(UserError, match=r"is refused: .*(files|Python)"):
        tf1train.load_graph(file, outputs="y")


def test_a_vocabulary_is_read_only_from_the_models_folder(tmp_path):
    elsewhere = tmp_path / "words.txt"
    elsewhere.write_text("one\ntwo\n")

    def build():
        reading = tf.lookup.TextFileInitializer(str(elsewhere), tf.string, -2, tf.int64, -1)
        table = tf.lookup.StaticHashTable(reading, -1)
        tf.identity(table.lookup(tf.placeholder(tf.string, [None], "words")), "ids")

    file = written(tmp_path / "model", build)
    beside = file.with_name("words.txt")
    with pytest.raises(UserError, match="Only the model's own folder is read"):
        tf1train.load_graph(file)
    beside.symlink_to(elsewhere)
    with pytest.raises(UserError, match="Only the model's own folder is read"):
        tf1train.load_graph(file)
    beside.unlink()
    shutil.copy(elsewhere, beside)
    model = tf1train.load_graph(file)
    beside.unlink()
    assert model(["two", "three", "one"])["ids"].tolist() == [1, -1, 0]


def test_a_table_is_restored_from_its_checkpoint(tmp_path):
    with tf.Graph().as_default(), tf.Session() as sess:
        table = tf2.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1, name="table")
        tf.identity(table.lookup(tf.placeholder(tf.string, [None], "words")), "ids")
        sess.run(table.insert(["one"], tf.constant([7], tf.int64)))
        tf.train.Saver().save(sess, f"{tmp_path}/model")
    assert tf1train.load_graph(tmp_path)(["one", "two"])["ids"].tolist() == [7, -1]


def test_a_saved_model_of_tensorflow_2_opens_as_a_graph(tmp_path):
    (tmp_path / "words.txt").write_text("one\ntwo\n")
    module = tf2.Module()
    reading = tf2.lookup.TextFileInitializer(
        str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1
    )
    module.table = tf2.lookup.StaticHashTable(reading, 0)
    module.vectors, module.factor = tf2.Variable(ROWS), tf2.Variable(2.0)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")], autograph=False)
    def embed(words):
        vectors = tf.gather(module.vectors, module.table.lookup(words))
        return {"vectors": tf.map_fn(lambda row: row * module.factor, vectors)}

    tf2.saved_model.save(module, tmp_path / "model", {"first": embed, "second": embed})
    (tmp_path / "words.txt").unlink()
    with pytest.raises(UserError, match="Choose one with --signature: first, second"):
        tf1train.load_graph(tmp_path / "model")
    model = tf1train.load_graph(tmp_path / "model", signature="second")
    assert np.array_equal(model(["two", "one"])["vectors"], 2 * ROWS[::-1])


@pytest.mark.parametrize("kind", [tf.float32, tf.float16, tf.int32, tf.uint8, tf.bool, tf.quint8])
def test_large_constants_keep_their_values(kind, tmp_path):
    values = np.random.RandomState(0).randint(0, 2, [2**14, 2])

    def build():
        table = tf.constant(values.astype(kind.as_numpy_dtype), kind)
        table = tf.dequantize(table, 0.0, 255.0) if kind.is_quantized else table
        tf.gather(table, tf.placeholder(tf.int32, [None], "ids"), name="rows")

    model = tf1train.load_graph(written(tmp_path, build))
    assert np.array_equal(model(np.arange(9000, 9100))["rows"], values[9000:9100])


def test_files_past_the_limits_are_refused_unread(tmp_path):
    with (tmp_path / "large.pb").open("wb") as file:
        file.truncate(2**31)
    with pytest.raises(UserError, match="over the limit of 2,147,483,647"):
        tf1train.load_graph(tmp_path / "large.pb")
    file = written(tmp_path, lambda: rows() + tf.constant(1.0, shape=[10**6, 10**6, 3]))
    with pytest.raises(UserError, match="constants that unpack to 12,000,000,000,000 bytes"):
        tf1train.load_graph(file)


@pytest.mark.parametrize(
    "error",
    [
        lambda x, result: tf.square(result - x),
        lambda x, result: tf.reduce_sum(tf.abs(x / 255 - result), 1),
        lambda x, result: tf.squared_difference(result, x),
        lambda x, result: x * tf.log(result + 1e-10) + (1 - x) * tf.log(1e-10 + 1 - result),
    ],
)
def test_an_autoencoder_gives_its_result_and_not_its_error(error, tmp_path):
    with tf.Graph().as_default(), tf.Session() as sess:
        x, kernel = rows(), tf.Variable(np.eye(3, dtype=np.float32))
        result = tf.sigmoid(tf.matmul(x, kernel), "result")
        tf.train.GradientDescentOptimizer(1).minimize(tf.reduce_mean(error(x, result)))
        sess.run(kernel.initializer)
        tf.train.Saver().save(sess, str(tmp_path / "model"))
    assert_same(tf1train.load_graph(tmp_path)(ROWS), {"result": 1 / (1 + np.exp(-ROWS))})


@pytest.mark.parametrize("inputs", [None, ["input"]])
def test_a_queues_batch_has_the_name_that_its_program_gave_it(inputs, tmp_path):
    def build():
        queue = tf.FIFOQueue(8, [tf.float32, tf.int32], [[3], []])
        batch, labels = queue.dequeue_up_to(tf.placeholder(tf.int32, name="batch_size"))
        tf.identity(labels, "label_batch")
        tf.negative(tf.identity(tf.identity(batch, "image_batch"), "input"), "embeddings")

    model = tf1train.load_graph(written(tmp_path, build), inputs=inputs)
    assert model.inputs == {"input": tf.TensorSpec([None, 3])}
    assert_same(model(ROWS), {"embeddings": -ROWS})


@pytest.mark.parametrize("value", [256, -1, 10**30])
def test_a_fed_integer_must_fit_its_type(value, tmp_path):
    file = written(tmp_path, lambda: tf.square(tf.placeholder(tf.uint8, [], "level")))
    with pytest.raises(UserError, match="takes uint8 at level"):
        tf1train.load_graph(file, feed={"level": value})
