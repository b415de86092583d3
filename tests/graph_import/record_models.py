"""Run with TensorFlow 1.15 and Keras 2.2.4: writes models that are no classifiers.

    python tests/graph_import/record_models.py tests/golden/tf1/models

Beside each model is NAME.npz, with its inputs as `in/...` and their results there as `out/...`.
"""

import functools
import os
import sys

import h5py
import keras
import numpy as np
import tensorflow as tf

slim = tf.contrib.slim
DRAWS = np.random.RandomState(0)
IMAGES = np.float32(DRAWS.uniform(0, 1, (3, 8, 8, 3)))
WORDS = np.int32([[3, 1, 4, 1, 5], [9, 2, 6, 0, 0], [5, 0, 0, 0, 0]])


def record(name, inputs, outputs):
    arrays = {"in/" + key: value for key, value in inputs.items()}
    arrays.update({"out/" + key: value for key, value in outputs.items()})
    texts = {key: np.array(a.tolist()) for key, a in arrays.items() if a.dtype == object}
    np.savez_compressed(name + ".npz", **dict(arrays, **texts))


def started():
    """A session in which every variable, the moving statistics too, has a value of its own."""
    sess = tf.Session()
    sess.run([tf.global_variables_initializer(), tf.tables_initializer()])
    for variable in tf.global_variables():
        if variable.dtype.base_dtype.is_floating:
            variable.load(drawn(variable.name, variable.shape.as_list()), sess)
    return sess


def drawn(name, shape):
    return DRAWS.uniform(0.5, 1.5, shape) if "variance" in name else DRAWS.normal(0, 0.4, shape)


def run(sess, name, inputs, outputs, flags=None):
    feed = {key + ":0": value for key, value in dict(inputs, **(flags or {})).items()}
    record(name, inputs, sess.run({key: key + ":0" for key in outputs}, feed))


def freeze(sess, name, outputs):
    frozen = tf.graph_util.convert_variables_to_constants(sess, sess.graph_def, outputs)
    tf.io.write_graph(frozen, ".", name, as_text=name.endswith("txt"))


def segmenter():
    """Any size of picture, batch norm behind a flag, and two outputs."""
    images = tf.placeholder(tf.float32, [None, None, None, 3], "images")
    is_training = tf.placeholder(tf.bool, [], "is_training")
    net = tf.layers.conv2d(images, 4, 3, 2, "same")
    net = tf.nn.relu(tf.layers.batch_normalization(net, training=is_training))
    net = tf.layers.conv2d(net, 4, 3, padding="same", dilation_rate=2, activation=tf.nn.relu)
    net = tf.image.resize_bilinear(tf.layers.conv2d(net, 3, 1), tf.shape(images)[1:3], True)
    tf.nn.softmax(net, name="probabilities")
    tf.argmax(net, 3, name="classes")
    sess, outputs = started(), ["probabilities", "classes"]
    run(sess, "segmenter", {"images": IMAGES}, outputs, {"is_training": False})
    freeze(sess, "segmenter.pb", outputs)


def tagger():
    """An LSTM on integers, in the graph that trains it."""
    words = tf.placeholder(tf.int32, [None, None], "words")
    lengths = tf.placeholder(tf.int32, [None], "lengths")
    tags = tf.placeholder(tf.int32, [None, None], "tags")
    keep_prob = tf.placeholder(tf.float32, [], "keep_prob")
    vectors = tf.nn.embedding_lookup(tf.get_variable("embedding", [10, 4]), words)
    cell = tf.nn.rnn_cell.DropoutWrapper(tf.nn.rnn_cell.LSTMCell(5), output_keep_prob=keep_prob)
    logits = tf.layers.dense(tf.nn.dynamic_rnn(cell, vectors, lengths, dtype=tf.float32)[0], 3)
    tf.nn.softmax(logits, name="probabilities")
    loss = tf.losses.sparse_softmax_cross_entropy(tags, logits)
    right = tf.equal(tf.argmax(logits, 2, output_type=tf.int32), tags)
    tf.summary.scalar("accuracy", tf.reduce_mean(tf.cast(right, tf.float32)))
    tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    sess, inputs = started(), {"words": WORDS, "lengths": np.int32([5, 3, 1])}
    run(sess, "tagger", inputs, ["probabilities"], {"keep_prob": 1})
    tf.train.Saver(save_relative_paths=True).save(sess, "tagger/model")
    freeze(sess, "tagger.pb", ["probabilities"])


def embedder():
    """As FaceNet has it: slim, a flag for batch norm and dropout, and a SavedModel."""
    images = tf.placeholder(tf.float32, [None, 8, 8, 3], "input")
    phase = tf.placeholder(tf.bool, name="phase_train")
    with slim.arg_scope([slim.batch_norm, slim.dropout], is_training=phase):
        net = slim.conv2d(images, 4, 3, normalizer_fn=slim.batch_norm)
        net = slim.dropout(slim.flatten(slim.avg_pool2d(net, 4, 4)), 0.8)
        net = slim.fully_connected(net, 6, None, normalizer_fn=slim.batch_norm)
    embeddings = tf.nn.l2_normalize(net, 1, 1e-10, name="embeddings")
    sess = started()
    run(sess, "embedder", {"input": IMAGES}, ["embeddings"], {"phase_train": False})
    inputs = {"input": images, "phase_train": phase}
    tf.saved_model.simple_save(sess, "embedder", inputs, {"embeddings": embeddings})


def detector():
    """Decodes boxes and suppresses overlaps, in a loop with a condition and an assertion."""
    offsets = tf.placeholder(tf.float32, [None, 12, 4], "offsets")
    logits = tf.placeholder(tf.float32, [None, 12], "logits")
    threshold = tf.placeholder(tf.float32, [], "threshold")
    centres = np.float32(DRAWS.uniform(0.3, 0.7, (12, 2))) + 0.1 * offsets[..., :2]
    sizes = 0.2 * tf.exp(0.2 * offsets[..., 2:])
    corners = tf.clip_by_value(tf.concat([centres - sizes, centres + sizes], 2), 0, 1)

    def suppress(pair):
        boxes, scores = pair
        kept = tf.image.non_max_suppression(boxes, scores, 5, 0.4, threshold)
        with tf.control_dependencies([tf.Assert(tf.size(kept) <= 5, [kept])]):
            missing = 5 - tf.size(kept)
        found = tf.concat([tf.gather(boxes, kept), tf.gather(scores, kept)[:, None]], 1)
        found = tf.cond(missing > 0, lambda: tf.pad(found, [[0, missing], [0, 0]]), lambda: found)
        return tf.reshape(found, [5, 5]), tf.size(kept)

    found, count = tf.map_fn(suppress, (corners, tf.sigmoid(logits)), (tf.float32, tf.int32))
    tf.identity(found[..., :4], "boxes")
    tf.identity(found[..., 4], "scores")
    tf.identity(count, "count")
    inputs = {
        "offsets": np.float32(DRAWS.normal(size=(3, 12, 4))),
        "logits": np.float32(DRAWS.normal([[-9], [0], [3]], 1, (3, 12))),
        "threshold": np.float32(0.3),
    }
    sess, outputs = started(), ["boxes", "scores", "count"]
    run(sess, "detector", inputs, outputs)
    freeze(sess, "detector.pb", outputs)


def text():
    """Strings, a vocabulary as an asset, a table of constants, a sparse input, two signatures."""
    vocabulary = "words.txt"
    with open(vocabulary, "wb") as file:
        file.write("good\nbad\nfilm\nnaïve\n".encode("utf-8"))  # noqa: UP012
    sentences = tf.placeholder(tf.string, [None], "sentences")
    table = tf.contrib.lookup.index_table_from_file(vocabulary, num_oov_buckets=2)
    embedding = tf.get_variable("embedding", [6, 3])
    ids = table.lookup(tf.string_split(sentences))
    scores = tf.identity(tf.nn.embedding_lookup_sparse(embedding, ids, None), "scores")
    moods = tf.contrib.lookup.index_to_string_table_from_tensor(["sad", "calm", "glad"])
    mood = tf.identity(moods.lookup(tf.argmax(scores, 1)), "mood")
    counts = tf.sparse_placeholder(tf.float32, [None, 6], "counts")
    sums = tf.sparse_tensor_dense_matmul(counts, embedding)
    sess = started()
    said = np.array([s.encode() for s in ("good film", "bad", "naïve odd film")], object)
    run(sess, "text", {"sentences": said}, ["scores", "mood"])
    parts = np.int64([[0, 1], [0, 4], [1, 2]]), np.float32([2, 1, 3]), np.int64([2, 6])
    inputs = dict(zip(["counts/indices", "counts/values", "counts/dense_shape"], parts))  # noqa: B905
    record("text_sparse", inputs, {"sums": sess.run(sums, {counts: parts})})
    define = tf.saved_model.predict_signature_def
    builder = tf.saved_model.Builder("text")
    builder.add_meta_graph_and_variables(
        sess,
        ["serve"],
        {
            "serving_default": define({"sentences": sentences}, {"scores": scores, "mood": mood}),
            "bag": define({"counts": counts}, {"sums": sums}),
        },
        tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
        main_op=tf.tables_initializer(),
    )
    builder.add_meta_graph(["bags"], {"only": define({"counts": counts}, {"sums": sums})})
    builder.save()
    os.remove(vocabulary)


def draw_weights(model):
    backend = keras.backend if isinstance(model, keras.Model) else tf.keras.backend
    backend.batch_set_value([(w, drawn(w.name, w.shape.as_list())) for w in model.weights])


def save_keras(name, model, inputs):
    draw_weights(model)
    results = model.predict(inputs)
    results = results if isinstance(results, list) else [results]
    outputs = dict(zip(model.output_names, results))  # noqa: B905
    record(name, dict(zip(model.input_names, inputs)), outputs)  # noqa: B905
    model.save(name + ".h5")


def keras_segmenter():
    layers = keras.layers
    images = layers.Input((None, None, 3), name="images")
    first = layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(images))
    net = layers.SeparableConv2D(4, 3, padding="same", name="middle")(layers.MaxPool2D()(first))
    net = layers.SpatialDropout2D(0.5)(layers.LeakyReLU()(net))
    grown = [
        layers.UpSampling2D(interpolation="bilinear")(net),
        layers.Conv2DTranspose(2, 3, strides=2, padding="same")(net),
    ]
    net = layers.concatenate([first] + grown)  # noqa: RUF005
    mask = layers.Conv2D(3, 1, activation="softmax", name="mask")(net)
    edges = layers.Conv2D(1, 1, activation="hard_sigmoid", name="edges")(net)
    save_keras("keras_segmenter", keras.Model(images, [mask, edges]), [IMAGES])


def keras_lstm():
    layers = keras.layers
    model = keras.Sequential(
        [
            layers.Embedding(10, 4, mask_zero=True, name="words"),
            layers.Bidirectional(layers.GRU(3, return_sequences=True, dropout=0.3)),
            layers.LSTM(4, return_sequences=True, recurrent_dropout=0.3),
            layers.TimeDistributed(layers.Dense(3, activation="softmax"), name="tags"),
        ]
    )
    model.compile("adam", "categorical_crossentropy")
    save_keras("keras_lstm", model, [WORDS])


def tf_keras_embedder():
    """Two inputs that share a nested model, and an op as a layer."""
    layers = tf.keras.layers
    tower = tf.keras.Sequential(
        [
            layers.Conv2D(4, 3, activation="relu", input_shape=(8, 8, 3)),
            layers.BatchNormalization(),
            layers.GlobalAveragePooling2D(),
            layers.Dropout(0.5),
            layers.Dense(5),
        ],
        name="tower",
    )
    pair = [layers.Input((8, 8, 3), name=name) for name in ("left", "right")]
    left, right = map(tower, pair)
    distance = layers.Dense(2, name="distance")(tf.abs(left - right))
    cosine = layers.Dot(1, normalize=True, name="cosine")([left, right])
    save_keras(
        "tf_keras_embedder", tf.keras.Model(pair, [distance, cosine]), [IMAGES, IMAGES[::-1]]
    )


def keras_layers():
    """An output for each kind of layer whose meaning or configuration might have changed."""
    layers = keras.layers
    images, words = layers.Input((8, 8, 3), name="images"), layers.Input((5,), name="words")
    masked = layers.Embedding(10, 3, mask_zero=True)(words)
    rows = layers.Reshape((16, 12))(images)
    frozen = keras.Sequential(
        [
            layers.BatchNormalization(input_shape=(16, 12)),
            layers.Dense(12, trainable=False),
            layers.BatchNormalization(),
        ]
    )
    frozen.layers[0].trainable = False
    first = {"data_format": "channels_first"}
    turned = layers.Conv2D(2, 3, dilation_rate=1, **first)(layers.Permute((3, 1, 2))(images))
    outputs = [
        layers.Bidirectional(layers.LSTM(2, return_sequences=True), "sum")(masked),
        layers.GRU(2, reset_after=True, go_backwards=True, return_sequences=True)(masked),
        layers.RNN([layers.SimpleRNNCell(2), layers.LSTMCell(2)], unroll=True)(masked),
        layers.GlobalAveragePooling1D()(masked),
        layers.Softmax(1)(masked),
        layers.SimpleRNN(2)(layers.ReLU(0.5, 0.1)(masked)),
        layers.Conv1D(2, 3, padding="causal", dilation_rate=2, activation="selu")(rows),
        layers.LocallyConnected1D(1, 14)(layers.GaussianNoise(1)(rows)),
        layers.ConvLSTM2D(1, 2)(layers.Reshape((2, 4, 8, 3))(images)),
        layers.PReLU(shared_axes=[1, 2])(layers.DepthwiseConv2D(3, 2, depth_multiplier=2)(images)),
        layers.Flatten(**first)(layers.UpSampling2D(**first)(layers.MaxPool2D(**first)(turned))),
        layers.Dropout(0.5)(rows, training=False),
        frozen(rows),
    ]
    save_keras("keras_layers", keras.Model([images, words], outputs), [IMAGES, WORDS])


def keras_from_elsewhere():
    """As Theano, and a machine with cuDNN, would have written them."""
    layers = keras.layers

    def network(recurrent):
        first = layers.Conv1D(3, 3, input_shape=(8, 3), name="conv")
        return keras.Sequential([first, recurrent(2, name="lstm")], name="network")

    plain = network(functools.partial(layers.LSTM, recurrent_activation="sigmoid"))
    draw_weights(plain)
    plain.save("keras_elsewhere.h5")
    with tf.Graph().as_default():
        config = network(layers.CuDNNLSTM).to_json()
    with h5py.File("keras_elsewhere.h5", "r+") as file:
        file.attrs["model_config"] = config.encode()
        file.attrs["backend"] = file["model_weights"].attrs["backend"] = b"theano"
        del file["model_weights/lstm/lstm/bias:0"]
        file["model_weights/lstm/lstm/bias:0"] = np.float32(DRAWS.normal(size=16))
    plain.load_weights("keras_elsewhere.h5")
    record("keras_elsewhere", {"conv_input": IMAGES[0]}, {"lstm": plain.predict(IMAGES[0])})


def keras_with_code():
    """Files that cannot be opened without their program."""

    class Doubling(keras.layers.Layer):
        def call(self, inputs):
            return 2 * inputs

    kinds = {"lambda": keras.layers.Lambda(lambda x: 2 * x, name="twice"), "custom": Doubling()}
    for name, layer in kinds.items():
        first = keras.layers.Dense(2, input_shape=(3,), name="first")
        model = keras.Sequential([first, layer, keras.layers.Dense(1, name="last")])
        draw_weights(model)
        rows = IMAGES[0, 0]
        inner = keras.Model(model.input, first.output).predict(rows)
        outputs = {"first": inner, "last": model.predict(rows)}
        record("keras_" + name, {"first_input": rows}, outputs)
        model.save("keras_" + name + ".h5")
    model.save_weights("keras_weights.h5")


if __name__ == "__main__":
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    plain = (segmenter, tagger, embedder, detector, text)
    of_keras = (keras_segmenter, keras_lstm, tf_keras_embedder, keras_with_code, keras_layers)
    for write in (*plain, *of_keras, keras_from_elsewhere):
        keras.backend.clear_session()
        tf.keras.backend.clear_session()
        write()
