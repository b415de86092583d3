"""A multi-tower training loop written by hand, with only the utilities imported.

    python examples/tower_loop.py --num_gpus=2

It learns to tell three spirals apart. Stop it with Ctrl-C and run it again: it resumes.
"""

import argparse
from collections.abc import Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train import AverageSummary, Prefetcher, SessionManager, Towers, average_gradients


def spirals(batch_size: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    random = np.random.default_rng()
    while True:
        labels = random.integers(3, size=batch_size)
        radius = random.uniform(0.1, 1, batch_size)
        angle = 2 * np.pi * labels / 3 + 4 * radius + random.normal(0, 0.2, batch_size)
        points = radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1)
        yield points.astype(np.float32), labels


def dense(inputs: tf.Tensor, width: int, name: str) -> tf.Tensor:
    # The variables stay on the CPU, where every tower reads them.
    with tf.variable_scope(name), tf.device("/cpu:0"):
        weights = tf.get_variable("weights", [inputs.shape[1], width])
        biases = tf.get_variable("biases", [width], initializer=tf.zeros_initializer())
    return inputs @ weights + biases


def network(points: tf.Tensor) -> tf.Tensor:
    hidden = tf.nn.relu(dense(tf.nn.relu(dense(points, 64, "first")), 64, "second"))
    return dense(hidden, 3, "logits")


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--num_gpus", type=int, default=2)
    parser.add_argument("--batch_size", type=int, default=64, help="examples per tower")
    parser.add_argument("--max_steps", type=int, default=500)
    parser.add_argument("--logdir", default="ckpt/tower_loop")
    options = parser.parse_args(argv)

    with tf.Graph().as_default():
        towers = Towers(options.num_gpus)
        source = Prefetcher(lambda: spirals(options.batch_size * options.num_gpus), towers=towers)
        optimizer = tf.train.AdamOptimizer(0.01)
        gradients, hits = [], []
        for device, (points, labels) in zip(towers.devices, source.batches, strict=True):
            with tf.device(device), tf.variable_scope("net", reuse=tf.AUTO_REUSE):
                logits = network(points)
                loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
                gradients.append(optimizer.compute_gradients(loss))
                hits.append(tf.equal(tf.argmax(logits, 1), labels))
        global_step = tf.train.get_or_create_global_step()
        train_op = optimizer.apply_gradients(average_gradients(gradients), global_step)
        accuracy = AverageSummary(tf.concat(hits, 0), "accuracy")

        manager = SessionManager(options.logdir, towers=towers, save_steps=100)
        with manager.managed_session() as sess:
            step = sess.run(global_step)
            while not manager.should_stop() and step < options.max_steps:
                sess.run([train_op, accuracy.increment_op])
                step += 1
                if step % 50 == 0:
                    mean = accuracy.add_summary(sess, manager.summary_writer, step)
                    print(f"step {step}  accuracy {mean:.3f}")


if __name__ == "__main__":
    main()
