"""Programs that run on `tf.contrib.layers` and on ours alike, and what can be observed of them.

To record tests/golden/contrib_layers.json, run this file with TensorFlow 1.15.5 on Python 3.7.
"""

import inspect
import json
import types

import golden
import numpy as np
import tensorflow.compat.v1 as tf

IMAGES = [2, 5, 4, 2]
ONLY_DEFAULTS = (bool, int, float, str, type(None))


def call(layer, *args, shape=IMAGES, **kwargs):
    return shape, lambda layers, x: getattr(layers, layer)(x, *args, **kwargs)


def switch(value):
    return tf.placeholder_with_default(value, [])


def scoped_network(layers, x):
    decay = layers.l2_regularizer(0.5)
    with layers.arg_scope(
        [layers.conv2d, layers.fully_connected],
        weights_regularizer=decay,
        outputs_collections="ends",
    ):
        with layers.arg_scope([layers.conv2d], normalizer_fn=layers.batch_norm) as inner:
            x = layers.conv2d(layers.conv2d(x, 3, 3), 2, 1, normalizer_fn=None)
        with tf.variable_scope("block"):
            x = layers.max_pool2d(layers.conv2d(x, 2, 1), 2, 1, outputs_collections="ends")
            x = layers.dropout(x, is_training=False, outputs_collections="ends")
    with layers.arg_scope(inner):
        x = layers.flatten(layers.conv2d(x, 2, 1), outputs_collections="ends")
        return layers.fully_connected(x, 3, biases_regularizer=decay, activation_fn=tf.tanh)


def shared_layers(layers, x):
    for reuse in (None, True):
        x = layers.conv2d(
            x,
            2,
            3,
            weights_regularizer=layers.l2_regularizer(0.1),
            variables_collections={"weights": ["kernels"]},
            reuse=reuse,
            scope="shared",
        )
        x = layers.batch_norm(
            x, is_training=False, variables_collections=["norms"], reuse=reuse, scope="norm"
        )
    return x


def regularised_norm(layers, x):
    decay = layers.l2_regularizer(0.3)
    return layers.batch_norm(x, scale=True, param_regularizers={"gamma": decay, "beta": decay})


def switched_norm(training, **kwargs):
    return IMAGES, lambda layers, x: layers.batch_norm(
        x, 0.5, is_training=switch(training), **kwargs
    )


CASES = {
    "conv": call("conv2d", 3, 3),
    "conv_even_kernel_strided": call("conv2d", 3, [2, 4], 2, activation_fn=None),
    "conv_valid": call("conv2d", 3, (3, 2), [2, 1], "valid", biases_initializer=None),
    "conv_dilated": call("conv2d", 3, 3, rate=2),
    "conv_dilated_valid": call("conv2d", 3, 2, padding="VALID", rate=[3, 2]),
    "conv_pointwise_frozen": call("conv2d", 3, 1, trainable=False),
    "conv_larger_than_map": call("conv2d", 2, 7, 2),
    "dense": call("fully_connected", 3, shape=[4, 5]),
    "dense_on_images": call("fully_connected", 3, activation_fn=None),
    "max_pool": call("max_pool2d", 2),
    "max_pool_same": call("max_pool2d", [3, 2], [2, 1], "SAME"),
    "avg_pool": call("avg_pool2d", 2),
    "avg_pool_same": call("avg_pool2d", 3, padding="SAME"),
    "flatten": call("flatten"),
    "norm": call("batch_norm"),
    "norm_scaled": call("batch_norm", 0.5, scale=True, activation_fn=tf.nn.relu),
    "norm_uncentred": call("batch_norm", 0.5, center=False, epsilon=0.1),
    "norm_inference": call("batch_norm", scale=True, is_training=False),
    "norm_in_place": call("batch_norm", 0.5, scale=True, updates_collections=None),
    "norm_own_collection": call("batch_norm", 0.5, scale=True, updates_collections=["mine"]),
    "norm_unfused": call("batch_norm", 0.5, scale=True, fused=False),
    "norm_unfused_in_place": call(
        "batch_norm", 0.5, scale=True, fused=False, updates_collections=None
    ),
    "norm_frozen": call("batch_norm", 0.5, trainable=False),
    "norm_frozen_in_place": call("batch_norm", 0.5, trainable=False, updates_collections=None),
    "norm_rank2": call("batch_norm", 0.5, scale=True, shape=[4, 3]),
    "norm_rank2_unfused": call("batch_norm", 0.5, scale=True, fused=False, shape=[4, 3]),
    "norm_rank3": call("batch_norm", 0.5, scale=True, shape=[2, 4, 3]),
    "norm_rank3_channels_first": call("batch_norm", 0.5, data_format="NCHW", shape=[2, 4, 3]),
    "norm_regularised": (IMAGES, regularised_norm),
    "norm_switched_on": switched_norm(True),
    "norm_switched_off": switched_norm(False),
    "norm_switched_on_in_place": switched_norm(True, updates_collections=None),
    "norm_switched_off_in_place": switched_norm(False, updates_collections=None),
    "norm_switched_on_unfused": switched_norm(True, fused=False),
    "norm_switched_off_unfused": switched_norm(False, fused=False),
    "scoped_network": (IMAGES, scoped_network),
    "shared_layers": (IMAGES, shared_layers),
}


def observe(layers, case):
    """Names, which must be equal, and numbers, which must be close."""
    shape, program = CASES[case]
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = tf.constant(golden.weight("inputs", shape) * 10)
        outputs = program(layers, inputs)
        upstream = golden.weight("upstream", outputs.shape.as_list())
        variables, losses = tf.global_variables(), tf.losses.get_regularization_losses()
        updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS), tf.get_collection("mine")
        names = {
            key: [v.op.name for v in tf.get_collection(key)]
            for key in ("variables", "trainable_variables", "model_variables", "kernels", "norms")
        }
        names["norms"].sort()
        names["shapes"] = [v.shape.as_list() for v in variables]
        names["losses"] = [loss.op.name.split("/")[:-3] for loss in losses]
        names["ends"] = [end.aliases for end in tf.get_collection("ends")]
        names["updates"] = [len(ops) for ops in updates]
        golden.assign(session, variables)
        fetches = {"outputs": outputs, "gradient": tf.gradients(outputs, inputs, upstream)[0]}
        numbers, _ = session.run([{**fetches, "losses": losses}, updates])
        numbers.update(session.run({v.op.name: v for v in variables if "moving" in v.op.name}))
    return {
        "names": {key: value for key, value in names.items() if value},
        "numbers": {
            key: [float(f"{x:.6g}") for x in np.ravel(value)]
            for key, value in numbers.items()
            if np.size(value)
        },
    }


def initial_spread(layers):
    """The deviation and the largest value that each initializer draws."""
    scaling = layers.variance_scaling_initializer
    initializers = [
        layers.xavier_initializer(seed=1),
        layers.xavier_initializer_conv2d(uniform=False, seed=1),
        scaling(seed=1),
        scaling(3.0, "FAN_OUT", uniform=True, seed=1),
    ]
    with tf.Graph().as_default(), tf.Session() as session:
        shapes = [3, 3, 32, 128], [400, 100], [40000]
        drawn = session.run([draw(shape) for draw in initializers for shape in shapes])
    return [[float(values.std()), float(np.abs(values).max())] for values in drawn]


def signatures(layers):
    """The positional arguments of each function, with the defaults that JSON can hold."""
    names = "conv2d batch_norm fully_connected max_pool2d avg_pool2d dropout flatten l2_regularizer"
    names += " variance_scaling_initializer xavier_initializer xavier_initializer_conv2d"
    return {
        name: [
            [p.name, p.default if isinstance(p.default, ONLY_DEFAULTS) else "..."]
            for p in inspect.signature(getattr(layers, name)).parameters.values()
            if p.kind is p.POSITIONAL_OR_KEYWORD
        ]
        for name in names.split()
    }


if __name__ == "__main__":
    from tensorflow import contrib

    original = types.SimpleNamespace(arg_scope=contrib.framework.arg_scope, **vars(contrib.layers))
    record = {
        "tensorflow": tf.__version__,
        "signatures": signatures(original),
        "initial_spread": initial_spread(original),
        **{case: observe(original, case) for case in CASES},
    }
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in record.items()]
    (golden.FOLDER / "contrib_layers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
