"""Indices out of range, in ops that were put on a GPU and run on the CPU. NumPy is the oracle."""

import functools
import itertools

import numpy as np
import tensorflow as tf
from observing import noise

equal = np.testing.assert_array_equal
IDS = np.array([[2, 4], [-1, 0], [3, 1 << 20]])
GOOD = (IDS >= 0) & (IDS < 4)
POINTS = np.array([[3, 2], [3, 3], [-1, 0], [0, 1]])
TABLE = noise("table", 4, 3)
COMBINE = {"update": lambda old, new: new, "add": np.add, "sub": np.subtract, "mul": np.multiply}
COMBINE |= {"div": np.divide, "min": np.minimum, "max": np.maximum}


def unknown(value):
    return tf.placeholder_with_default(value, np.shape(value))


def computed(fetches, open_session=tf.Session):
    sess = open_session()
    sess.run(tf.global_variables_initializer())
    try:
        return sess.run(fetches)
    finally:
        sess.close()


def assert_all(pairs, **options):
    tensors, expected = zip(*pairs, strict=True)
    for tensor, value, wanted in zip(tensors, computed(tensors, **options), expected, strict=True):
        np.testing.assert_allclose(value, wanted, 1e-6, 1e-6, err_msg=tensor.name, strict=False)
        assert value.shape == np.shape(wanted), tensor.name


def taken(values, indices, axis=0):
    """From `values` with one more slice, of zeros."""
    size = values.shape[axis]
    padded = np.insert(values, size, 0, axis)
    return np.take(padded, np.where((indices >= 0) & (indices < size), indices, size), axis)


def check_gathers_give_zeros():
    cube, pairs = noise("cube", 3, 2, 4, 2), []
    with tf.device("/gpu:1"):
        for kind, axis in itertools.product((np.int32, np.int64), (0, 2, -1)):
            pairs += [
                (tf.gather(cube, unknown(IDS.astype(kind)), axis=axis), taken(cube, IDS, axis))
            ]
        for kind in (bool, np.float16, np.int32, np.complex128):
            values = (TABLE * 9).astype(kind)
            pairs += [(tf.gather(values, IDS), taken(values, IDS))]
        each_batch = [taken(part, row, 1) for part, row in zip(cube, IDS, strict=True)]
        pairs += [(tf.gather(cube, unknown(IDS), axis=2, batch_dims=1), each_batch)]
        pairs += [(tf.gather(TABLE, unknown(7)), np.zeros(3))]
        pairs += [(tf.gather(unknown(TABLE[:0]), IDS), np.zeros((3, 2, 3)))]
        pairs += [(tf.raw_ops.Gather(params=TABLE, indices=IDS), taken(TABLE, IDS))]
        for source in (TABLE, tf.Variable(TABLE), tf.Variable(TABLE, use_resource=True)):
            pairs += [(tf.nn.embedding_lookup(source, unknown(IDS)), taken(TABLE, IDS))]
            pairs += [(tf.gather_nd(source, unknown(POINTS)), [TABLE[3, 2], 0, 0, TABLE[0, 1]])]
            pairs += [(tf.gather_nd(source, unknown(IDS[..., None])), taken(TABLE, IDS))]
            pairs += [(tf.gather_nd(source, unknown(POINTS[1])), 0)]
    assert_all(pairs)
    assert_all(pairs[:1], open_session=tf.InteractiveSession)
    assert "tf1train" not in str(tf.train.export_meta_graph())


def check_scatters_skip_the_index():
    rows, items, pairs = noise("rows", 3, 2, 3), noise("items", 4), []
    with tf.device("/gpu:0"):
        for (name, combine), is_resource in itertools.product(COMBINE.items(), (False, True)):
            variable = functools.partial(tf.Variable, TABLE, use_resource=is_resource)
            for given, used in ((rows, rows[GOOD]), (np.float32(2), 2)):
                wanted = TABLE.copy()
                wanted[IDS[GOOD]] = combine(wanted[IDS[GOOD]], used)
                scatter = getattr(tf, f"scatter_{name}")
                pairs += [(tf.identity(scatter(variable(), unknown(IDS), given)), wanted)]
            if name in ("update", "add", "sub"):
                wanted = TABLE.copy()
                wanted[[3, 0], [2, 1]] = combine(wanted[[3, 0], [2, 1]], items[[0, 3]])
                in_place = getattr(tf, f"scatter_nd_{name}")(variable(), unknown(POINTS), items)
                copied = getattr(tf, f"tensor_scatter_nd_{name}")(TABLE, unknown(POINTS), items)
                pairs += [(tf.identity(in_place), wanted), (copied, wanted)]
        wanted = np.zeros((4, 3))
        wanted[IDS[GOOD]] = rows[GOOD]
        pairs += [(tf.scatter_nd(unknown(IDS[..., None]), rows, np.array([4, 3])), wanted)]
        pairs += [(tf.scatter_nd(unknown([[9]]), [1.0], [2]), [0, 0])]
    assert_all(pairs)


def check_segment_ops_skip_the_index():
    ids, values = unknown([0, 5, 1, 0, -1, 2]), [2.0, 3, 4, 5, 6, 7]
    results = {"sum": [7, 4], "prod": [10, 4], "min": [2, 4], "max": [5, 4], "mean": [3.5, 4]}
    with tf.device("/gpu:0"):
        ops = [getattr(tf.math, f"unsorted_segment_{name}")(values, ids, 2) for name in results]
    assert_all(zip(ops, results.values(), strict=True))


def check_a_bad_label_gives_nan_in_its_own_row():
    for kind in (np.float32, np.float16):
        logits = tf.constant(TABLE.astype(kind))
        loss_of = functools.partial(tf.nn.sparse_softmax_cross_entropy_with_logits, logits=logits)
        with tf.device("/gpu:0"):
            losses = [loss_of(labels=unknown(each)) for each in ([0, 3, 2, -1], [0, 0, 2, 0])]
        bad, good = computed([[loss, *tf.gradients(loss, logits)] for loss in losses])
        for found, wanted in zip(bad, good, strict=True):
            np.testing.assert_allclose(found[::2], wanted[::2], atol=1e-6)
            assert np.isnan(found[1::2]).all() and np.isfinite(wanted).all()


def lookups_and_their_gradients():
    table = tf.constant(TABLE)
    with tf.device("/gpu:0"):
        rows = tf.gather(table * 1, unknown(IDS))
        results = [rows, tf.gather_nd(table, unknown(POINTS)), tf.gather(table, [1, 3], axis=1)]
        results += [tf.scatter_nd([[0], [1], [9], [2]], table, [4, 3])]
        results += [tf.unsorted_segment_sum(table, [0, 9, 1, 1], 2)]
        step = lambda i, total: (i + 1, total + tf.reduce_sum(tf.gather(table * 1, [i + 3])))  # noqa: E731
        results += [tf.while_loop(lambda i, _: i < 2, step, [0, 0.0])[1]]
    return [tf.identity(tf.convert_to_tensor(tf.gradients(y, table)[0])) for y in results]


def check_gradients_follow_from_outside_the_devices_scope():
    def rows(*counts):
        return np.outer(counts, np.ones(3))

    points = np.zeros((4, 3))
    points[[3, 0], [2, 1]] = 1
    wanted = [rows(1, 0, 1, 1), points, np.tile([0, 1, 0], (4, 1)), rows(1, 1, 0, 1)]
    wanted += [rows(1, 0, 1, 1), rows(0, 0, 0, 1)]
    gradients = lookups_and_their_gradients()
    assert_all(zip(gradients, wanted, strict=True))
    saved = tf.get_default_graph().as_graph_def()
    with tf.Graph().as_default():
        imported = tf.import_graph_def(saved, return_elements=[each.name for each in gradients])
        assert_all(zip(imported, wanted, strict=True))


def check_an_embedding_trains_with_a_bad_id():
    optimizers = (tf.train.GradientDescentOptimizer, tf.train.AdamOptimizer)
    for optimizer, is_resource, home in itertools.product(
        optimizers, (False, True), ("/gpu:0", "")
    ):
        with tf.Graph().as_default():
            with tf.device(home):
                table = tf.Variable(TABLE, use_resource=is_resource)
            with tf.device("/gpu:0"):
                loss = tf.reduce_sum(tf.gather(table, unknown(IDS)))
            with tf.control_dependencies([optimizer(0.5).minimize(loss)]):
                trained = table.read_value()
            np.testing.assert_allclose(
                TABLE - computed(trained), np.outer([1, 0, 1, 1], [0.5] * 3), 1e-4
            )


def check_other_ops_still_refuse_a_bad_index():
    ids = unknown(IDS)
    with tf.device("/cpu:0"):
        table = tf.Variable(TABLE, use_resource=True)
        refusing = [tf.gather(TABLE, ids)]
    with tf.device("/gpu:0"):
        forgiving = tf.gather(TABLE, ids)
        refusing += [tf.gather(["a", "b"], ids), tf.nn.embedding_lookup(table, ids)]
        refusing += [tf.gather(table, ids), tf.scatter_add(table, ids, 1.0).op]
        unknown_shape = tf.placeholder_with_default(np.ones((2, 3), np.float32), None)
        refusing += [tf.unsorted_segment_sum(unknown_shape, ids, 4)]
    refusing += [tf.gather(TABLE, ids), tf.unsorted_segment_sum(forgiving, ids, 4)]
    with tf.Session() as sess:
        sess.run(table.initializer)
        equal(sess.run(forgiving), taken(TABLE, IDS))
        for op in refusing:
            with np.testing.assert_raises(tf.errors.InvalidArgumentError):
                sess.run(op)
