"""Written for TensorFlow 1.15, and started by the GPU check with `tf1train run`.

usage: program.py PART (gpu | cpu | reference) RESULTS.npz
"""

import sys
from typing import Any

import numpy as np
import tensorflow as tf

Results = dict[str, Any]
TOWERS, STEPS = 4, 3
random = np.random.RandomState(0)


def noise(*shape: int) -> np.ndarray:
    return random.randn(*shape).astype(np.float32)


def session(role: str) -> tf.Session:
    """With weights from NumPy, since each kind of device has a random generator of its own."""
    config = tf.ConfigProto(allow_soft_placement=True)
    config.gpu_options.allow_growth = True
    sess = tf.Session(config=config)
    if role == "gpu" and not any(device.device_type == "GPU" for device in sess.list_devices()):
        sys.exit("The program's session has no GPU.")
    sess.run(tf.global_variables_initializer())
    for variable in tf.trainable_variables():
        variable.load(noise(*sess.run(variable).shape) * 0.1, sess)
    return sess


def towers(role: str) -> Results:
    """Four towers, however many GPUs there are. No kink lets rounding send devices two ways."""
    slim = tf.contrib.slim
    examples = noise(STEPS * TOWERS * 8, 16, 16, 3), random.randint(0, 10, STEPS * TOWERS * 8)
    data = tf.data.Dataset.from_tensor_slices(examples).map(lambda x, y: (x * 2, y))
    batch = data.batch(TOWERS * 8).make_one_shot_iterator().get_next()
    optimizer, losses, gradients = tf.train.MomentumOptimizer(0.1, 0.9), [], []
    for number, (images, labels) in enumerate(
        zip(*(tf.split(t, TOWERS) for t in batch), strict=True)
    ):
        with (
            tf.device(f"/gpu:{number}"),
            tf.variable_scope("net", reuse=number > 0),
            slim.arg_scope([slim.model_variable], device="/cpu:0"),
            slim.arg_scope([slim.conv2d], activation_fn=tf.tanh, normalizer_fn=slim.batch_norm),
        ):
            features = slim.conv2d(slim.conv2d(images, 16, 3, scope="a"), 16, 3, 2, scope="b")
            logits = slim.fully_connected(slim.flatten(features), 10, None, scope="logits")
            losses.append(tf.losses.sparse_softmax_cross_entropy(labels, logits))
            gradients.append(tf.gradients(losses[-1], tf.trainable_variables()))
    variables = tf.trainable_variables()
    means = [tf.add_n(list(parts)) / TOWERS for parts in zip(*gradients, strict=True)]
    # Otherwise a reference variable may change while an earlier layer's gradient still reads it.
    train = optimizer.apply_gradients(zip(tf.tuple(means), variables, strict=True))
    with tf.device("/gpu:0"):
        # TF32 has 10 bits of mantissa, and would lose the small part.
        almost_ones = tf.placeholder(tf.float32, [256, 256])
        small_part = tf.matmul(almost_ones, tf.eye(256)) - 1
    with session(role) as sess:
        before = sess.run(variables)
        results = {"the losses": [sess.run([losses, train])[0] for _ in range(STEPS)]}
        for variable, start in zip(variables, before, strict=True):
            results[f"the change of {variable.op.name}"] = sess.run(variable) - start
        feeds = {almost_ones: np.full([256, 256], 1 + 2**-14)}
        return results | {"a product that TF32 would round": sess.run(small_part, feeds)}


def contrib_rnn(role: str) -> Results:
    """tf1train computes these layers with ordinary ops on every device, so cuDNN has no part."""
    rnn = tf.contrib.cudnn_rnn
    fetches: Results = {}
    with tf.device("/gpu:0"):
        inputs = tf.placeholder(tf.float32, [6, 4, 8])
        for layer in (rnn.CudnnLSTM(1, 16, direction="bidirectional"), rnn.CudnnGRU(2, 16)):
            outputs, _ = layer(inputs, sequence_lengths=tf.constant([6, 2, 5, 3]))
            fetches |= with_gradient(type(layer).__name__, outputs, inputs)
    with session(role) as sess:
        return sess.run(fetches, {inputs: noise(6, 4, 8)})


def keras_rnn(role: str) -> Results:
    """These layers call cuDNN. They load the weights of plain ones, which Keras converts."""
    keras = tf.keras
    options = {"units": 16, "return_sequences": True, "name": "rnn"}
    plain = {"recurrent_activation": "sigmoid", **options}
    twins = {
        "CuDNNLSTM": keras.layers.LSTM(**plain),
        "CuDNNGRU": keras.layers.GRU(reset_after=True, **plain),
    }
    results: Results = {}
    for name, twin in twins.items():
        model = keras.Sequential([keras.layers.InputLayer((6, 8)), twin])
        model.set_weights([noise(*weight.shape) * 0.3 for weight in model.get_weights()])
        if role != "reference":
            model.save_weights(f"{name}.h5")
            layer = getattr(keras.layers, name)(**options)
            model = keras.Sequential([keras.layers.InputLayer((6, 8)), layer])
            model.load_weights(f"{name}.h5")
        fetches = with_gradient(name, model.output, model.input)
        results |= keras.backend.get_session().run(fetches, {model.input: noise(4, 6, 8)})
    return results


def old_op(role: str) -> Results:
    """Between two long products, which it would overtake if the streams were not in order."""
    with tf.device("/gpu:0"):
        matrix = tf.placeholder(tf.float32, [1024, 1024])
        product = tf.matmul(matrix, matrix)
        if role == "reference":
            squares, on_gpu = tf.square(product), tf.constant(False)
        else:
            squares, on_gpu = tf.load_op_library("./square.so").old_square(product)
        fetches = {"the op's result": tf.matmul(squares, matrix)}
    with session(role) as sess:
        results, ran_on_gpu = sess.run([fetches, on_gpu], {matrix: noise(1024, 1024)})
    if role == "gpu" and not ran_on_gpu:
        sys.exit("The op ran on the CPU.")
    return results


def with_gradient(name: str, outputs: tf.Tensor, inputs: tf.Tensor) -> Results:
    [gradient] = tf.gradients(tf.square(outputs), inputs)
    return {f"{name}'s outputs": outputs, f"{name}'s gradient": gradient}


if __name__ == "__main__":
    part, role, target = sys.argv[1:]
    parts = {function.__name__: function for function in (towers, contrib_rnn, keras_rnn, old_op)}
    np.savez(target, **parts[part](role))
