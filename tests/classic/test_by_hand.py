"""The runners and summaries in a program's own session."""

import functools
import itertools
import subprocess
import sys
import threading

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from event_files import read_events

from tf1train.classic import GeneratorRunner, average_summary, queueSelection


def counting(start, stop, thread_idx, n_threads):
    buffer = np.empty(2, np.int64)
    for first in range(start + 2 * thread_idx, stop, 2 * n_threads):
        buffer[:] = first, first + 1
        yield [buffer, buffer[:, None] * 0.5]


def test_batches_cut_across_chunks_and_the_end_does_not_hang(graph):
    runner = GeneratorRunner(functools.partial(counting, 0, 8), 4)
    numbers, halves = runner.get_batched_inputs(3)
    assert (numbers.shape, halves.shape) == ([3], [3, 1])
    with tf.Session() as sess:
        runner.start_threads(sess)
        assert [sess.run(numbers).tolist() for _ in range(2)] == [[0, 1, 2], [3, 4, 5]]
        with pytest.raises(tf.errors.OutOfRangeError):
            sess.run(numbers)


def test_threads_share_the_work_and_a_runner_serves_one_session_after_another(graph):
    runner = GeneratorRunner(functools.partial(counting, 0, 40), 6)
    numbers, _ = runner.queue.dequeue_many(40)
    for _ in range(2):
        with tf.Session() as sess:
            runner.start_threads(sess, 3)
            assert sorted(sess.run(numbers)) == list(range(40))


@pytest.mark.parametrize("close", ["runner", "session"])
def test_threads_end_quietly(graph, close, caplog):
    runner = GeneratorRunner(functools.partial(counting, 0, 10**9), 2)
    batch = runner.get_batched_inputs(2)
    with tf.Session() as sess:
        threads = runner.start_threads(sess, n_threads=2)
        sess.run(batch)
        runner.stop_runner(sess) if close == "runner" else sess.close()
        for thread in threads:
            thread.join(10)
            assert not thread.is_alive()
    assert "failed" not in caplog.text


def test_variables_select_the_queue_and_the_batch_size(graph):
    runners = [GeneratorRunner(functools.partial(counting, n, 10**9), 10) for n in (0, 100)]
    training, size = tf.Variable(True), tf.Variable(3)
    numbers, _ = queueSelection(runners, tf.cast(training, tf.int32), size)
    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        for runner in runners:
            runner.start_threads(sess)
        assert sess.run(numbers).tolist() == [100, 101, 102]
        sess.run([training.assign(False), size.assign(2)])
        assert sess.run(numbers).tolist() == [0, 1]


@pytest.mark.parametrize("selected", [False, True])
@pytest.mark.parametrize("error", [RuntimeError("lost disk"), KeyError("lost disk")])
def test_a_generators_error_reaches_a_waiting_run_and_every_later_one(graph, selected, error):
    release = threading.Event()

    def failing(thread_idx, n_threads):
        yield [np.zeros(2), np.zeros(2)]
        release.wait(10)
        raise error

    runner = GeneratorRunner(failing, 10)
    batch = queueSelection([runner], 0, 2) if selected else runner.get_batched_inputs(2)
    with tf.Session() as sess:
        runner.start_threads(sess)
        sess.run(batch)
        threading.Timer(0.05, release.set).start()
        for _ in range(2):
            with pytest.raises(tf.errors.InvalidArgumentError, match="lost disk"):
                sess.run(batch)


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        (lambda *_: [np.zeros((2, 2))], "list of arrays"),
        (lambda *_: [[np.zeros(2), np.zeros(3)]], "equal first dimensions"),
        (lambda *_: [], "yields nothing"),
        (itertools.count(), "uncalled"),
    ],
)
def test_a_wrong_generator_is_explained(graph, generator, message):
    with pytest.raises((ValueError, TypeError), match=message):
        GeneratorRunner(generator, 4)


def test_average_summary_divides_by_what_was_counted(graph, tmp_path):
    value = tf.placeholder(tf.float32, [])
    mean = average_summary(value, "accuracy", 50 / 32)
    with tf.Session() as sess, tf.summary.FileWriter(str(tmp_path)) as writer:
        sess.run(tf.local_variables_initializer())
        for _ in range(2):
            sess.run(mean.increment_op, {value: 1})
        assert sess.run([mean.mean_variable, mean.sum_variable]) == [1, 2]
        mean.add_summary(sess, writer, 1)
        sess.run(mean.increment_op, {value: 0.5})
        writer.add_summary(sess.run([mean.summary, mean.reset_variable_op])[0], 2)
        assert sess.run(mean.sum_variable) == 0
    assert read_events(tmp_path)["accuracy"] == {1: 1, 2: 0.5}


PROGRAM = """
import sys
from functools import partial
import numpy as np
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
from tf1train import layers
from tf1train.classic import *

class Net(Model):
    def _build_model(self, inputs):
        x = tf.cast(tf.transpose(inputs, [0, 3, 1, 2]), tf.float32)
        with layers.arg_scope([layers.conv2d, layers.batch_norm], data_format=self.data_format):
            x = layers.batch_norm(layers.conv2d(x, 4, 3), decay=0.5, updates_collections=None,
                                  is_training=self.is_training)
        self.outputs = layers.fully_connected(layers.flatten(x), 2, activation_fn=None)

def pairs(level, thread_idx, n_threads):
    while True:
        yield [np.uint8([0, level]).repeat(16).reshape(2, 4, 4, 1), np.uint8([0, 1])]

gen, folder = partial(pairs, 9), sys.argv[1]
train(Net, gen, gen, 4, 4, 6, AdamaxOptimizer, [5], [0.1, 0.01], 5, 5, 10, 5, folder)
test_dataset(Net, gen, 4, 6, folder + "/Model_10.ckpt")

class Plain(Model):
    def _build_model(self, inputs):
        x = tf.cast(tf.transpose(inputs, [0, 3, 1, 2]), tf.float32)
        x = tf.nn.conv2d(x, tf.Variable(tf.ones([3, 3, 1, 2])), 1, "SAME", data_format="NCHW")
        x = tf.nn.bias_add(x, tf.Variable([1.0, 0.0]), "NCHW")
        self.outputs = tf.reduce_mean(tf.nn.avg_pool(x, 2, 2, "VALID", "NCHW"), [2, 3])

train(Plain, gen, gen, 4, 4, 6, AdamaxOptimizer, [], [0.1], 5, 5, 5, 5, folder + "/plain")
print("plain", test_dataset(Plain, gen, 4, 6, folder + "/plain")["accuracy"])

runner = GeneratorRunner(gen, 20)
images, labels = queueSelection([runner], 0, 4)
model = Net()
model._build_model(images)
loss, accuracy = model._build_losses(labels)
mean = average_summary(accuracy, "accuracy", 1)
step = tf.get_variable("global_step", [], tf.int32, trainable=False)
train_op = AdamaxOptimizer(0.01).minimize(loss, step)
with tf.Session() as sess:
    sess.run(tf.local_variables_initializer())
    tf.train.Saver().restore(sess, folder + "/Model_10.ckpt")
    runner.start_threads(sess, 2)
    sess.run([train_op, mean.increment_op])
    print("by hand", *sess.run([step, mean.mean_variable]))
"""


def test_a_whole_nchw_program_with_tf1_behaviour_and_without_onednn(tmp_path, monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    command = [sys.executable, "-c", PROGRAM, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stderr
    assert "Accuracy: 1 " in done.stdout
    assert "plain 1.0" in done.stdout
    assert "by hand 11 1.0" in done.stdout
