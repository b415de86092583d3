"""Trainer's reports, limits and snapshots."""

import itertools
import os
import signal
import time

import numpy as np
import pytest
import tensorflow.compat.v1 as tf
from event_files import read_events

from tf1train import Every, Hook, Prefetcher, SessionManager, Towers, Trainer
from tf1train.errors import DivergenceError


def descent(scope="w", **options):
    """A weight that is minus the number of steps taken, and is its own loss."""
    weight = tf.get_variable(scope, initializer=0.0)
    return Trainer(weight * 1, "sgd", learning_rate=1.0, **options)


def saved_steps(folder):
    return sorted(int(file.stem.rpartition("-")[2]) for file in folder.glob("*.index"))


def test_nested_tensors_are_averaged_over_each_interval_and_the_rest(graph, tmp_path, capsys):
    numbers = Prefetcher(lambda: (np.float32([i, i + 2]) for i in itertools.count())).batches[0]
    picture = tf.summary.image("picture", tf.zeros([1, 2, 2, 1]) + numbers[0], collections=[])
    shown = {"data": {"both": numbers, "odd": numbers[0] % 2 > 0}, "picture": picture}
    descent(display=shown, display_every=4, max_steps=10).train(tmp_path)
    events = read_events(tmp_path)
    assert events["loss"] == {4: -1.5, 8: -5.5, 10: -8.5}
    assert events["data/both"] == {4: 2.5, 8: 6.5, 10: 9.5}
    assert list(events["picture/image/0"]) == [4, 8]
    assert "step 8  loss -5.5  data/both 6.5  data/odd 0.5\n" in capsys.readouterr().err


def test_a_tower_function_reports_weighted_scalars_and_ends_with_its_input(graph, tmp_path):
    def tower(batch, is_training):
        loss = tf.reduce_mean(batch * tf.get_variable("w", initializer=1.0))
        return {"loss": loss, "seen": {"mean": tf.reduce_mean(batch)}, "rows": batch}

    received, tested = [], []
    trainer = Trainer(
        tower,
        inputs=Prefetcher([np.float32([1, 2, 9]), np.float32([2, 2, 2])]),
        towers=Towers(2, device="cpu"),
        extra_outputs=lambda outputs: tf.concat([each["rows"] for each in outputs], 0),
        callback=lambda state, rows: received.append((state.step, rows.tolist())),
        test_fn=lambda state: tested.append(state.step),
    )
    assert trainer.train(tmp_path) == 2
    assert received == [(1, [1, 2, 9]), (2, [2, 2, 2])]
    assert tested == [2]
    assert read_events(tmp_path)["seen/mean"] == {2: 3}


def test_tests_and_epochs_count_across_restarts(tmp_path):
    for epochs, reached in [(1.1, 11), (2, 20), (2, 20)]:
        with tf.Graph().as_default():
            trainer = descent(
                max_epochs=epochs,
                steps_per_epoch=10,
                test_every=5,
                test_fn=lambda state: {"at": {"step": state.step}},
            )
            assert trainer.train(tmp_path) == reached
    assert read_events(tmp_path)["test/at/step"] == {5: 5, 10: 10, 11: 11, 15: 15, 20: 20}


def test_snapshots_at_listed_steps_rotate_and_permanent_ones_stay(graph, tmp_path):
    descent(max_steps=9).train(tmp_path, save_at=[3, 5, 7], permanent_steps=[2], max_to_keep=3)
    assert saved_steps(tmp_path) == [2, 5, 7, 9]


def test_snapshots_by_time(graph, tmp_path):
    trainer = descent(max_steps=4, callback=lambda state, _: state.step == 2 and time.sleep(0.3))
    trainer.train(tmp_path, save_secs=0.25)
    assert {2, 4} <= set(saved_steps(tmp_path))


def test_a_signal_saves_without_a_last_test(graph, tmp_path):
    def interrupt(state, _):
        if state.step == 3:
            os.kill(os.getpid(), signal.SIGTERM)
            state.manager.coord.wait_for_stop(10)

    trainer = descent(callback=interrupt, test_fn=lambda state: pytest.fail("tested"))
    with pytest.raises(SystemExit) as stop:
        trainer.train(tmp_path)
    assert stop.value.code == 143
    assert saved_steps(tmp_path) == [3]
    assert read_events(tmp_path)["loss"] == {3: -1}


def test_two_trainers_alternate_and_share_their_snapshots(tmp_path):
    tested = []

    def alternate(rounds):
        with tf.Graph().as_default():
            critic = descent("c", name="critic", display_every=3, accumulate=3)
            artist = descent(
                "a",
                name="artist",
                max_steps=rounds,
                test_every=2,
                test_fn=lambda state: tested.append(state.step),
            )
            manager = SessionManager(tmp_path, save_steps=5)
            with manager.managed_session() as sess:
                while critic.run(sess, manager, steps=3) and artist.run(sess, manager, steps=1):
                    pass

    alternate(2)
    alternate(4)
    assert tested == [2, 4]
    assert saved_steps(tmp_path) == [5, 8, 10, 15, 16]
    reader = tf.train.load_checkpoint(str(tmp_path))
    expected = {"critic/step": 12, "artist/step": 4, "c": -4, "a": -4}
    assert {name: reader.get_tensor(name) for name in expected} == expected
    events = read_events(tmp_path)
    assert events["critic/loss"] == {3: 0, 7: -1, 11: -2, 15: -3}
    assert events["artist/loss"] == {8: -0.5, 16: -2.5}


@pytest.mark.parametrize("names", [(None, None), (None, "b"), ("a", None), ("a", "a")])
def test_trainers_in_one_graph_need_names(graph, names):
    descent("first", name=names[0])
    with pytest.raises(ValueError, match="name of their own"):
        descent("second", name=names[1])


def test_a_hook_feeds_placeholders_in_a_plain_session(graph):
    class Feed(Hook):
        def feeds(self):
            return {slope: 2.0}

    class Watch(Hook):
        def after_step(self, state, values):
            seen.append((state.step, state.sess.run(weight)))

    seen, slope, weight = [], tf.placeholder(tf.float32, []), tf.Variable(0.0)
    hooks = [Feed(), Watch(Every(steps=3, at=[1]))]
    trainer = Trainer(slope * weight, "sgd", learning_rate=1.0, hooks=hooks, max_steps=4)
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        assert trainer.run(sess, steps=2) is True
        assert trainer.run(sess) is False
    assert seen == [(1, -2), (3, -6)]


def test_a_test_function_that_runs_out_of_data_does_not_end_training_quietly(graph):
    empty = tf.data.make_one_shot_iterator(tf.data.Dataset.range(0)).get_next()
    trainer = descent(max_steps=5, test_every=2, test_fn=lambda state: state.sess.run(empty))
    with pytest.raises(RuntimeError, match="test_fn read past the end"):
        trainer.train(None)


def test_divergence_is_an_error_and_is_not_saved(graph, tmp_path):
    loss = tf.log(tf.get_variable("w", initializer=1.0))
    with pytest.raises(DivergenceError, match="step 2"):
        Trainer(loss, "sgd", learning_rate=5.0, max_steps=9).train(tmp_path)
    assert saved_steps(tmp_path) == []


def test_a_loss_tensor_must_be_a_scalar_on_one_tower(graph):
    weights = tf.Variable([1.0, 2.0])
    with pytest.raises(ValueError, match="must be a scalar"):
        Trainer(weights * 2)
    with pytest.raises(ValueError, match="pass a function"):
        Trainer(weights[0], towers=Towers(2, device="cpu"))
