"""Matrix products, against NumPy in float64, and what the pass has them take over."""

import itertools

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from golden import assert_close
from native_sessions import SETS, fed, needs_kernels, nodes_that_ran, noise, run, same_as_stock

pytestmark = needs_kernels
PRODUCT = "Tf1trainProduct"


@pytest.fixture(params=SETS)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("TF1TRAIN_KERNELS", request.param)


def unknown(feeds, value):
    tensor = tf.placeholder(tf.float32)
    feeds[tensor] = value
    return tensor


def random_size(rng):
    return int(rng.integers(1, rng.choice([3, 12, 40, 150, 700])))


def test_every_kind_of_shape_gives_numpys_result_on_any_number_of_threads(graph, instruction_set):
    rng = np.random.default_rng(0)
    shapes = [[random_size(rng) for _ in range(3)] for _ in range(24)]
    shapes += [(20, 2500, 20), (1, 1400, 300), (300, 1100, 3), (100, 256, 1024)]
    feeds, products, wanted = {}, [], []
    for (rows, depth, columns), turn_a, turn_b in itertools.product(shapes, *[[False, True]] * 2):
        a, b, bias = noise(rows, depth), noise(1, depth, columns)[0], noise(columns)
        sides = fed(feeds, a.T if turn_a else a), fed(feeds, b.T if turn_b else b)
        product, value = tf.matmul(*sides, turn_a, turn_b), np.float64(a) @ b
        if rng.random() < 0.5:
            product, value = tf.nn.relu(product + bias), np.maximum(value + bias, 0)
        products.append(product)
        wanted.append(value)
    found, ops = run(products, feeds)
    assert ops[PRODUCT] == len(products)
    for each, again, value in zip(found, run(products, feeds, threads=5)[0], wanted, strict=True):
        np.testing.assert_allclose(each, value, atol=5e-4)
        assert each.tobytes() == again.tobytes()


def test_batches_broadcast_and_may_be_empty(graph, instruction_set):
    pairs = [
        ((3, 2, 5, 7), (3, 2, 7, 4)),
        ((3, 1, 5, 7), (2, 7, 4)),
        ((6, 5, 7), (7, 40)),
        ((5, 7), (2, 1, 7, 1)),
        ((2, 3, 1200), (2, 1200, 3)),
        ((0, 5, 7), (1, 7, 4)),
        ((2, 0, 7), (7, 4)),
        ((2, 5, 0), (0, 4)),
    ]
    feeds = {}
    products = [tf.matmul(unknown(feeds, noise(*a)), unknown(feeds, noise(*b))) for a, b in pairs]
    found, ops = run(products, feeds)
    assert ops[PRODUCT] == len(pairs)
    for each, (a, b) in zip(found, pairs, strict=True):
        np.testing.assert_allclose(each, np.float64(noise(*a)) @ noise(*b), atol=2e-4)
        assert each.shape == (noise(*a) @ noise(*b)).shape


@pytest.mark.parametrize("shape", [(9, 21, 19), (9, 300, 3), (70, 21, 70)])
def test_nan_and_infinity_reach_only_their_own_row_and_column(graph, instruction_set, shape):
    rows, depth, columns = shape
    a, b = noise(rows, depth), noise(depth, columns)
    a[1, 0], a[4, -1], b[1, 0], b[-1, -1] = np.nan, np.inf, -np.inf, np.nan
    feeds = {}
    products = [
        tf.nn.relu(tf.matmul(fed(feeds, left), fed(feeds, right), left is not a, right is not b))
        for left, right in itertools.product([a, a.T], [b, b.T])
    ]
    with np.errstate(invalid="ignore"):
        wanted = np.maximum((np.float64(a[:, :, None]) * b).sum(1), 0)
    for each in run(products, feeds)[0]:
        np.testing.assert_allclose(each, wanted, atol=1e-4)


@pytest.mark.parametrize(
    ("op", "shapes"),
    [
        (lambda a, b: tf.raw_ops.MatMul(a=a, b=b), [(2, 3), (4, 5)]),
        (lambda a, b: tf.raw_ops.MatMul(a=a, b=b), [(1, 2, 3), (3, 5)]),
        (lambda a, b: tf.raw_ops.BatchMatMul(x=a, y=b), [(1, 2, 3), (4, 3, 5)]),
        (tf.matmul, [(2, 2, 3), (4, 3, 5)]),
        (tf.matmul, [(3,), (3, 5)]),
        (lambda a, b, c: tf.nn.bias_add(tf.matmul(a, b), c), [(2, 3), (3, 5), (1,)]),
        (lambda a, b: tf.add_n([tf.matmul(a, b), tf.matmul(b, a)]), [(1, 3), (3, 1)]),
        (lambda a, b: tf.matmul(tf.transpose(a, [1, 0, 2]), b), [(2, 3), (3, 5)]),
    ],
)
def test_shapes_that_tensorflow_refuses_are_refused(graph, op, shapes):
    feeds = {}
    result = op(*(unknown(feeds, noise(*shape)) for shape in shapes))
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(result, feeds)


@pytest.mark.parametrize("batch", [3, None])
def test_attention_needs_no_transposes(graph, batch):
    feeds = {}
    inputs = [fed(feeds, noise(3, length, 4, 8), [batch, length, 4, 8]) for length in (5, 7, 7)]
    q, k, v = (tf.transpose(each, [0, 2, 1, 3]) for each in inputs)
    mixed = tf.transpose(tf.matmul(tf.tanh(tf.matmul(q, k, transpose_b=True)), v), [0, 2, 1, 3])
    assert not [op for op in same_as_stock([mixed], feeds) if "Transpose" in op]
    same_as_stock([mixed, k, *tf.gradients(tf.sin(mixed), inputs)], feeds)


@pytest.mark.parametrize("gated", [False, True])
@pytest.mark.parametrize("unrolled", [False, True])
def test_a_recurrent_weights_gradient_is_summed_by_its_products(
    graph, control_flow_v1, unrolled, gated
):
    feeds = {}
    weights, state = tf.Variable(noise(24, 24) / 5, use_resource=False), fed(feeds, noise(6, 24))

    def step(count, state):
        return count + 1, tf.tanh(tf.matmul(state, weights))

    if unrolled:
        for _ in range(4):
            _, state = step(0, state)
    else:
        _, state = tf.while_loop(lambda count, _: count < 4, step, [0, state])
    gradients = tf.gradients(state, weights, gate_gradients=gated)
    same_as_stock(gradients, feeds)
    nodes = nodes_that_ran(gradients, feeds)
    adding = [node for node in nodes if node.op == PRODUCT and node.attr["addends"].i]
    assert len(adding) == (3 if unrolled else 1)


def test_a_loops_total_may_broadcast_the_product(graph, control_flow_v1):
    feeds = {}
    row, weights = fed(feeds, noise(1, 7)), fed(feeds, noise(7, 5))

    def step(count, total):
        return count + 1, total + tf.matmul(row * tf.cast(count, tf.float32), weights)

    _, total = tf.while_loop(lambda count, _: count < 3, step, [0, fed(feeds, noise(2, 4, 5))])
    same_as_stock([total], feeds)


def test_a_bias_is_read_after_the_assignment_that_its_sum_waits_for(graph):
    feeds = {}
    bias = tf.Variable(np.zeros(5, np.float32), use_resource=False)
    product = tf.matmul(fed(feeds, np.ones((2, 3), np.float32)), np.ones((3, 5), np.float32))
    with tf.control_dependencies([bias.assign(product[0] * 0 + 10 + tf.random_normal([5], 0, 0))]):
        after_product = tf.nn.bias_add(product, bias)
    other = tf.matmul(fed(feeds, np.ones((2, 3), np.float32)), np.ones((3, 5), np.float32))
    with tf.control_dependencies([after_product]):
        result = tf.nn.bias_add(other, bias)
    assert (run(result, feeds)[0] == 13).all()


SIZES = {"a": 3, "b": 5, "c": 18, "d": 4, "e": 7}


@pytest.mark.parametrize("known", [True, False])
def test_einsums_agree_with_numpy_and_most_are_native(graph, known):
    native = ["abc,cde->abde", "abde,cde->abc", "abde,abc->cde", "abdc,aedc->adbe", "abc,ac->ab"]
    native += ["adbe,aedc->abdc", "ca,cb->ba", "...c,cd->...d", "...bc,...dc->...bd", "c,cd->d"]
    left = ["ab,ab->a", "abc,cd->ad", "ab,cd->abcd", "dbc,cbe->de", "bac,dac->bda", "aa,ab->b"]
    feeds, results, wanted = {}, [], []
    for equation in native + left:
        sides = equation.partition("->")[0].split(",")
        shapes = [[SIZES[label] for label in side.lstrip(".")] for side in sides]
        for side, shape, leading in zip(sides, shapes, [[2, 1], [1, 3]], strict=True):
            shape[:0] = leading if "..." in side else []
        values = [noise(*shapes[0]), -noise(*shapes[1])]
        inputs = [fed(feeds, each, None if known else [None] * each.ndim) for each in values]
        results.append(tf.raw_ops.Einsum(inputs=inputs, equation=equation))
        wanted.append(np.einsum(equation, *map(np.float64, values)))
    found, ops = run(results, feeds)
    for each, value in zip(found, wanted, strict=True):
        assert_close(each, value, 1e-5)
    assert ops["Tf1trainEinsum"] == len(native)


def test_random_einsums_agree_with_numpy(graph):
    rng = np.random.default_rng(1)
    feeds, results, wanted = {}, [], []
    for _ in range(150):
        sizes = {label: int(rng.choice([0, 1, 1, 2, 3, 3, 5, 5, 17, 17])) for label in "abcd"}
        absent_from = {label: rng.integers(4) for label in sizes}
        order = rng.permutation(list(sizes))
        a, b, out = (
            "".join(label for label in order[:: rng.choice([1, -1])] if absent_from[label] != i)
            for i in range(3)
        )
        values = [rng.standard_normal([sizes[label] for label in side]) for side in (a, b)]
        inputs = [fed(feeds, np.asarray(each, np.float32)) for each in values]
        results.append(tf.raw_ops.Einsum(inputs=inputs, equation=f"{a},{b}->{out}"))
        wanted.append(np.einsum(f"{a},{b}->{out}", *values))
    found, ops = run(results, feeds)
    for each, value in zip(found, wanted, strict=True):
        np.testing.assert_allclose(each, value, atol=2e-4)
    assert ops["Tf1trainEinsum"] > 10


def lstm_inputs(feeds, steps, batch, inputs, units):
    shapes = {"x": (*steps, batch, inputs), "w": (inputs + units, 4 * units), "b": (4 * units,)}
    shapes |= dict.fromkeys(["cs_prev", "h_prev"], (batch, units))
    shapes |= dict.fromkeys(["wci", "wcf", "wco"], (units,))
    rng = np.random.default_rng(units)
    return {
        name: fed(feeds, rng.standard_normal(shape, np.float32) / (4 if name == "w" else 1))
        for name, shape in shapes.items()
    }


def test_block_lstms_and_their_gradients_agree_with_tensorflows(graph, instruction_set):
    feeds, results = {}, []
    cases = [(5, 5, 3, 7, 19), (9, 7, 100, 20, 16), (3, 1, 1, 1, 1), (3, 2, 400, 3, 5)]
    for (steps, length, *sizes), peephole in itertools.product(cases, [False, True]):
        settings = {"use_peephole": peephole, "cell_clip": 0.8 if peephole else -1}
        results += tf.raw_ops.LSTMBlockCell(**lstm_inputs(feeds, [], *sizes), **settings)
        for op in (tf.raw_ops.BlockLSTM, tf.raw_ops.BlockLSTMV2):
            inputs = lstm_inputs(feeds, [steps], *sizes)
            states = op(seq_len_max=length, **inputs, **settings)
            gradients = tf.gradients([tf.sin(states.h), tf.cos(states.cs)], list(inputs.values()))
            # TensorFlow does not write the gates after the last step.
            results += [states.h, states.cs, *(each[:length] for each in states), *gradients]
    ops = same_as_stock(results, feeds)
    assert (ops["Tf1trainLstm"], ops["Tf1trainLstmGrad"]) == (24, 16)


@pytest.mark.parametrize(("length", "wrong"), [(4, None), (-1, None), (3, "h_prev"), (3, "wcf")])
def test_a_block_lstm_refuses_what_does_not_fit(graph, length, wrong):
    feeds = {}
    inputs = lstm_inputs(feeds, [3], 2, 4, 5)
    if wrong:
        inputs[wrong] = unknown(feeds, feeds[inputs[wrong]][1:])
    states = tf.raw_ops.BlockLSTM(seq_len_max=length, **inputs, use_peephole=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"seq_len_max is|must have"):
        run(states.h, feeds)
