import collections
import itertools
import tracemalloc

import numpy as np
import pytest
import tensorflow.compat.v1 as tf

from tf1train import Prefetcher, SessionManager, run_epoch

DATA = np.arange(30, dtype=np.float32).reshape(10, 3)
Pair = collections.namedtuple("Pair", "rows names")


@pytest.fixture
def sess(graph):
    with tf.Session() as session:
        yield session


def batches(*, endless=False, **options):
    dataset = tf.data.Dataset.from_tensor_slices(DATA).repeat(None if endless else 1)
    return Prefetcher(dataset, batch_size=4, **options).batches[0]


def returning(items):
    remaining = iter(items)
    return lambda sess: next(remaining)


def test_each_call_is_exactly_one_pass_over_nested_outputs(sess):
    rows = batches()
    outputs = {"z": Pair(rows, tf.as_string(rows[:, 0], 0)), "a": [tf.shape(rows)[0], tf.no_op()]}
    for _ in range(2):
        result = run_epoch(sess, outputs)
        np.testing.assert_array_equal(result["z"].rows, DATA)
        assert result["z"].names.tolist() == [b"%d" % n for n in range(0, 30, 3)]
        assert result["a"][0].tolist() == [4, 4, 2]
        assert result["a"][1] is None


@pytest.mark.parametrize("count", [1, 4, 13])
def test_num_samples_trims_along_each_batch_axis(sess, count):
    rows = batches(endless=True)
    expected = np.tile(DATA, (2, 1))[:count]
    result = run_epoch(sess, [rows, tf.transpose(rows)], num_samples=count, batch_axis=[0, -1])
    np.testing.assert_equal(result, [expected, expected.T])


def test_too_few_samples_are_returned_with_a_warning(sess, caplog):
    assert len(run_epoch(sess, batches(), num_samples=11)) == 10
    assert "10 of 11" in caplog.text


def test_a_function_of_the_session_restarts_the_inputs_that_are_named(sess):
    iterator = tf.data.make_initializable_iterator(tf.data.Dataset.range(5).batch(2))
    numbers = iterator.get_next()
    for _ in range(2):
        result = run_epoch(sess, lambda s: {"twice": 2 * s.run(numbers)}, inputs=iterator)
        assert result["twice"].tolist() == [0, 2, 4, 6, 8]
    with pytest.raises(ValueError, match="name its Prefetcher or iterator"):
        run_epoch(sess, numbers)


def test_a_function_may_reuse_its_buffer(sess):
    buffer = np.zeros(2)
    filled = (np.add(buffer, 1, out=buffer) for _ in range(2))
    assert run_epoch(sess, returning(filled)).tolist() == [1, 1, 2, 2]


def test_a_running_input_is_read_from_where_it_is_and_left_running(graph):
    rows = batches(endless=True)
    with SessionManager(None).managed_session() as sess:
        firsts = [sess.run(rows)[0, 0], run_epoch(sess, rows, num_samples=4)[0, 0]]
        firsts.append(sess.run(rows)[0, 0])
    assert firsts == [0, 12, 24]


def test_files_hold_the_outputs(sess, tmp_path):
    rows = batches()
    outputs = {"a": {"b": tf.transpose(rows)}, "names": tf.as_string(rows[:, 0], 0)}
    axes = {"a": {"b": 1}, "names": 0}
    result = run_epoch(sess, outputs, batch_axis=axes, num_samples=9, output_dir=tmp_path / "new")
    np.testing.assert_array_equal(result["a"]["b"], DATA[:9].T)
    assert sorted(file.name for file in (tmp_path / "new").iterdir()) == ["a.b.npy", "names.npy"]
    np.testing.assert_array_equal(np.load(tmp_path / "new/a.b.npy"), DATA[:9])
    assert np.load(tmp_path / "new/names.npy")[-1] == b"24"


@pytest.mark.parametrize("named", [True, False])
def test_large_outputs_never_stay_in_memory(sess, tmp_path, named):
    megabytes = (np.full((4, 2**18), index, np.uint8) for index in itertools.count())
    options = {"output_dir": tmp_path} if named else {"memory_limit": 2**21}
    tracemalloc.start()
    result = run_epoch(sess, returning(megabytes), num_samples=160, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 2**20 < result.nbytes / 3
    np.testing.assert_array_equal(result[:, -1], np.arange(160) // 4)


def test_a_failed_pass_raises_its_error_and_leaves_earlier_files_alone(sess, tmp_path):
    def source():
        yield DATA
        raise KeyError("lost")

    run_epoch(sess, returning([DATA[:2]]), output_dir=tmp_path)
    with pytest.raises(KeyError, match="lost"):
        run_epoch(sess, Prefetcher(source).batches[0], output_dir=tmp_path)
    assert [file.name for file in tmp_path.iterdir()] == ["output.npy"]
    np.testing.assert_array_equal(np.load(tmp_path / "output.npy"), DATA[:2])


@pytest.mark.parametrize(
    ("items", "options", "message"),
    [
        ([DATA, DATA[:, :2]], {}, "changed shape"),
        ([DATA, DATA.astype(int)], {}, "changed type"),
        ([DATA], {"batch_axis": 2}, "has no axis 2"),
        ([(DATA, DATA.T)], {"num_samples": 2}, "agree on the number"),
        ([1.0], {"num_samples": 2}, "only scalars"),
        ([DATA], {"num_samples": 0}, "at least 1"),
    ],
)
def test_misuse_is_named(sess, items, options, message):
    with pytest.raises(ValueError, match=message):
        run_epoch(sess, returning(items), **options)
