"""Records what Keras 2 computes. It runs unchanged on TensorFlow 1.15, for the golden:

python3.7 standalone_keras.py ../../golden/tf1/keras2

Each run saves `model.h5` in the first folder. With a second, it also trains on from the one there.
"""

import glob
import os
import sys
import tempfile
import types
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from observing import noise, record_of

IMAGES, ROWS = noise("images", 6, 6, 6, 2), noise("rows", 7, 3)
LABELS = keras.utils.to_categorical([0, 1, 2, 1, 0, 2])
TOKENS = np.array([[1, 2, 0], [3, 0, 0], [2, 3, 1], [1, 1, 0], [3, 2, 0], [2, 0, 0]])
# On 1.15 a forked worker hangs if it drops the last reference to a session.
SESSIONS = []


def fixed(model):
    shapes = [weight.shape for weight in model.get_weights()]
    values = [0.4 * noise(str(index), *shape) for index, shape in enumerate(shapes)]
    model.set_weights([np.abs(value) if value.ndim == 1 else value for value in values])
    return model


def trained(model, x, y):
    history = model.fit(x, y, batch_size=3, epochs=2, shuffle=False, verbose=0).history
    record = {name: np.float32(values) for name, values in history.items()}
    return {**record, "outputs": model.predict(x), "weights": model.get_weights()}


def classifier():
    model = keras.models.Sequential()
    model.add(layers.Conv2D(3, 3, input_shape=(6, 6, 2), use_bias=False, kernel_regularizer="l2"))
    model.add(layers.BatchNormalization())
    model.add(layers.MaxPooling2D())
    model.add(layers.UpSampling2D())
    model.add(layers.Flatten())
    model.add(layers.Dense(3, activation="softmax"))
    # Adam is no use here: it races its own count of steps, on 1.15 too.
    fixed(model).compile("rmsprop", "categorical_crossentropy", ["accuracy"])
    return model


def convolutions():
    model = classifier()
    record = trained(model, IMAGES, LABELS)
    model.save(os.path.join(sys.argv[1], "model.h5"))
    return {**record, "names": [weight.name for weight in model.weights]}


def stored_model():
    return trained(keras.models.load_model(os.path.join(sys.argv[-1], "model.h5")), IMAGES, LABELS)


def recurrent():
    tokens = layers.Input((3,))
    embedded = layers.Embedding(4, 2, mask_zero=True)(tokens)
    both_ways = layers.Bidirectional(layers.GRU(2, return_sequences=True))(embedded)
    model = keras.models.Model(tokens, layers.LSTM(3)(both_ways))
    fixed(model).compile("adadelta", "mse")
    return trained(model, TOKENS, LABELS)


class Batches(keras.utils.Sequence):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return ROWS[3 * index : 3 * index + 3], LABELS[3 * index : 3 * index + 3]


def regression(library=keras):
    rows = library.layers.Input((3,))
    doubled = library.layers.Lambda(lambda x: 2 * x[:, ::-1])(rows)
    model = library.models.Model(rows, library.layers.Dense(3)(doubled))
    fixed(model).compile("sgd", "mse")
    return model


def workers_and_callbacks():
    model, record = regression(), {}
    options = {"epochs": 2, "workers": 2, "shuffle": False, "verbose": 0}
    with tempfile.TemporaryDirectory() as folder:
        callbacks = [
            keras.callbacks.TensorBoard(folder, histogram_freq=1),
            keras.callbacks.ModelCheckpoint(folder + "/{epoch}.h5"),
        ]
        model.fit_generator(Batches(), callbacks=callbacks, validation_data=Batches()[0], **options)
        record["threads"] = keras.models.load_model(folder + "/2.h5").predict(ROWS)
        model.fit_generator(Batches(), use_multiprocessing=True, **options)
        record["processes"] = model.predict(ROWS)
        events = tf.train.summary_iterator(*glob.glob(folder + "/events.*"))
        record["tags"] = sorted({value.tag for event in events for value in event.summary.value})
    return record


def preprocessing():
    np.random.seed(1)
    augmenter = keras.preprocessing.image.ImageDataGenerator(rotation_range=30, zoom_range=0.2)
    tokenizer = keras.preprocessing.text.Tokenizer()
    tokenizer.fit_on_texts(["b a b", "c b a"])
    tokens = tokenizer.texts_to_sequences(["a b c", "b"])
    images = next(augmenter.flow(noise("photos", 2, 4, 4, 3), batch_size=2))
    return [images, keras.preprocessing.sequence.pad_sequences(tokens)]


def application():
    model = keras.applications.VGG16(False, None, input_shape=(48, 48, 3))
    start = fixed(keras.models.Model(model.input, model.get_layer("block1_pool").output))
    photos = keras.applications.vgg16.preprocess_input(255 * np.abs(noise("photo", 1, 48, 48, 3)))
    return [model.count_params(), start.predict(photos)[0, 0, 0, :8]]


def two_gpus(library):
    """1.15 needs a session that claims to have the GPUs, and places their ops on the CPU."""
    model, session = regression(library), library.backend.get_session()
    claimed = ("CPU:0", "GPU:0", "GPU:1") if sys.version_info < (3, 8) else ("CPU:0",)
    names = ["/job:localhost/replica:0/task:0/device:" + name for name in claimed]
    devices = [types.SimpleNamespace(name=name, device_type=name[-5:-2]) for name in names]
    with mock.patch.object(type(session), "list_devices", return_value=devices):
        with mock.patch("keras.backend.tensorflow_backend._LOCAL_DEVICES", None, create=True):
            both = library.utils.multi_gpu_model(model, 2)
    both.compile("sgd", "mse")
    products = [op for op in session.graph.get_operations() if op.type == "MatMul"]
    places = {op.name.split("/")[0]: op.device for op in products if "replica" in op.name}
    losses = np.float32([both.train_on_batch(ROWS, -ROWS) for _ in range(2)])
    return [places, both.output_names, losses, both.predict(ROWS), model.predict(ROWS)]


def beside_tf_keras():
    return [regression(library).predict(ROWS) for library in (keras, tf.keras, keras)]


CASES = {
    **{case.__name__: case for case in (convolutions, stored_model, recurrent, preprocessing)},
    **{case.__name__: case for case in (workers_and_callbacks, application, beside_tf_keras)},
    "two_gpus": lambda: two_gpus(keras),
    "two_gpus_in_tf_keras": lambda: two_gpus(tf.keras),
}


def in_a_new_session(case):
    def run():
        # Keras keeps its session, and has not yet seen the graph that this case runs in.
        for library in (keras, tf.keras):
            SESSIONS.append(tf.Session(config=tf.ConfigProto(allow_soft_placement=True)))
            library.backend.set_session(SESSIONS[-1])
        return case()

    return run


if __name__ == "__main__":
    # Keras may update a weight before the gradients of earlier layers have read it, on 1.15 too.
    gradients = keras.optimizers.Optimizer.get_gradients
    keras.optimizers.Optimizer.get_gradients = lambda *args, **kw: tf.tuple(gradients(*args, **kw))
    record = record_of({name: in_a_new_session(case) for name, case in CASES.items()})
    with open(os.path.join(sys.argv[1], "expected.json"), "w") as file:
        file.write(record)
