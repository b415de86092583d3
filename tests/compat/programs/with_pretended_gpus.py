"""Checks for a machine with GPUs, as far as TensorFlow's bookkeeping can tell. All run on the CPU.

The eager context starts only once, so each check has a process of its own, forked from this one.
"""

import contextlib
import io
import json
import os
import sys
import traceback
from unittest import mock

import numpy as np
import tensorflow as tf
from tensorflow.core.framework.device_attributes_pb2 import DeviceAttributes
from tensorflow.python.client import device_lib
from tensorflow.python.eager import context
from tensorflow.python.framework import function

from tf1train.compat.repairs import device_lists


class Machine:
    """Records what reaches TensorFlow's C++, where the GPUs would be opened."""

    def __init__(self, gpus):
        self.contexts, self.listings = [], 0
        self._names = [b"/physical_device:CPU:0"]
        self._names += [b"/physical_device:GPU:%d" % number for number in range(gpus)]
        self._configure = context.pywrap_tfe.TFE_ContextOptionsSetConfig
        context.pywrap_tfe.TFE_ContextOptionsSetConfig = self._start_context
        context.pywrap_tfe.TF_ListPhysicalDevices = self._list

    def _list(self):
        self.listings += 1
        return self._names

    def _start_context(self, options, serialized):
        self.contexts.append(tf.ConfigProto.FromString(serialized))
        self._configure(options, serialized)


def mapped_numbers():
    return tf.data.Dataset.range(4).map(lambda v: v + 1).make_one_shot_iterator().get_next()


def build_all_kinds():
    x = tf.placeholder_with_default(np.ones((2, 3), np.float32), [2, 3])
    table = tf.contrib.lookup.index_table_from_tensor(["a", "b"])
    tf.summary.scalar("sum", tf.reduce_sum(x))
    assert tf.get_static_value(tf.shape(x)[0] * 2) in (4, None)
    built = [
        mapped_numbers(),
        tf.function(lambda v: v * 2)(x),
        function.Defun(tf.float32, func_name="twice")(lambda v: v * 2)(x),
        tf.py_func(np.sum, [x], tf.float32),
        tf.py_function(tf.reduce_sum, [x], tf.float32),
        table.lookup(tf.constant("b")),
        tf.contrib.slim.fully_connected(x, 2),
        tf.keras.layers.Dense(2)(x),
    ]
    tf.train.Saver()
    tf.train.Checkpoint(weights=tf.trainable_variables())
    saved = tf.train.export_meta_graph()
    with tf.Graph().as_default():
        tf.train.import_meta_graph(saved)
    return built


def check_building_leaves_the_gpus_to_the_session():
    machine = Machine(gpus=2)
    with mock.patch("tf1train.compat.repairs.devices.builds_for_cpu", lambda: False):
        built = build_all_kinds()
    assert machine.listings == 0, "CUDA has started"
    assert built[4].device == "/device:CPU:0"
    options = tf.GPUOptions(per_process_gpu_memory_fraction=0.3, visible_device_list="1")
    with tf.Session(config=tf.ConfigProto(gpu_options=options)) as sess:
        sess.run([tf.global_variables_initializer(), tf.tables_initializer()])
        assert [np.sum(value) for value in sess.run(built[:6])] == [1, 12, 12, 6, 6, 1]
    assert sess._config.gpu_options == options
    assert "TF_FORCE_GPU_ALLOW_GROWTH" not in os.environ
    [started] = machine.contexts
    assert (started.device_count["GPU"], started.device_filters) == (0, ["/device:CPU:*"])


def check_the_session_also_decides_on_threads():
    mapped_numbers()
    tf.config.threading.set_intra_op_parallelism_threads(13)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    before = len(os.listdir("/proc/self/task"))
    with tf.Session():
        assert 13 <= len(os.listdir("/proc/self/task")) - before < 26


def check_hidden_gpus_stay_closed():
    Machine(gpus=2)
    tf.config.experimental.set_visible_devices([], "GPU")
    assert tf.Session(config=tf.ConfigProto())._config.device_count.get("GPU") == 0


def check_gpus_can_still_be_counted_and_chosen():
    machine = Machine(gpus=2)
    mapped_numbers()
    assert context.num_gpus() == 2
    assert tf.contrib.eager.list_devices()[-1].endswith("/task:0/device:GPU:1")
    assert tf.distribute.MirroredStrategy().num_replicas_in_sync == 2
    second = tf.config.experimental.list_physical_devices("GPU")[1]
    tf.config.experimental.set_visible_devices(second, "GPU")
    tf.config.experimental.set_memory_growth(second, True)
    assert len(tf.config.experimental.list_logical_devices("GPU")) == 1
    options = tf.Session()._config.gpu_options
    assert (options.visible_device_list, options.allow_growth) == ("1", True)
    assert [each.device_count["GPU"] for each in machine.contexts] == [0]


def check_asking_for_a_gpu_opens_none():
    Machine(gpus=1)
    gpu = DeviceAttributes(name="/device:GPU:0", device_type="GPU", memory_limit=7)
    # The other process finds that GPU, and is spared TensorFlow's import.
    device_lists._LISTING = f"""
from unittest import mock
device_lib, gpu = mock.Mock(), mock.Mock(SerializeToString=lambda: {gpu.SerializeToString()})
device_lib.list_local_devices.return_value = [gpu]
{device_lists._LISTING.splitlines()[1]}"""
    with mock.patch.object(device_lib, "_pywrap_device_lib") as here:
        assert tf.test.is_gpu_available() and tf.test.gpu_device_name() == "/device:GPU:0"
        assert device_lib.list_local_devices() == [gpu]
    assert not here.mock_calls


def check_a_list_that_lacks_this_process_s_gpus_is_not_believed():
    Machine(gpus=1)
    device_lists._LISTING = "print('\\n=0a0178')"
    assert device_lib.list_local_devices()[0].name == "/device:CPU:0"


def check_an_eager_program_gets_its_gpus():
    machine = Machine(gpus=2)
    options = tf.GPUOptions(per_process_gpu_memory_fraction=0.3, visible_device_list="1")
    assert not tf.executing_eagerly() and context.context()
    tf.enable_eager_execution(tf.ConfigProto(gpu_options=options))
    assert tf.add(1, 2).numpy() == 3
    [started] = machine.contexts
    assert started.device_count["GPU"] == 1 and not started.device_filters
    assert started.gpu_options.visible_device_list == "1"
    assert started.gpu_options.per_process_gpu_memory_fraction == 0.3


def check_so_does_one_that_built_a_graph_first():
    machine = Machine(gpus=2)
    with tf.Graph().as_default() as graph:
        number = mapped_numbers()
    for gpu in tf.config.experimental.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    tf.enable_eager_execution()
    assert [int(v) for v in tf.data.Dataset.range(2).map(lambda v: v * 5)] == [0, 5]
    assert tf.Session(graph=graph).run(number) == 1
    assert [each.device_count["GPU"] for each in machine.contexts] == [0, 2]
    assert machine.contexts[1].gpu_options.allow_growth


def check_eager_execution_is_refused_too_late_as_before():
    number = mapped_numbers()
    with np.testing.assert_raises_regex(ValueError, "startup"):
        tf.enable_eager_execution()
    assert tf.Session().run([number, mapped_numbers()]) == [1, 1]


def four_towers():
    towers = []
    for number in range(4):
        with tf.device(f"/gpu:{number}"):
            weight = tf.Variable(number + 1.0)
        with tf.colocate_with(weight):
            towers.append(weight * 2)
    return towers


def places_of(tensors, **settings):
    """As the session took them, and what it said."""
    with contextlib.redirect_stderr(io.StringIO()) as said:
        with tf.Session(config=tf.ConfigProto(**settings)) as sess:
            sess.run(tf.global_variables_initializer())
            assert sess.run(tensors) == [2, 4, 6, 8]
    return " ".join(each.op.node_def.device[-5:] for each in tensors), said.getvalue()


def check_four_towers_share_the_sessions_gpus():
    Machine(gpus=4)
    towers = four_towers()
    assert places_of(towers) == ("GPU:0 GPU:1 GPU:2 GPU:3", "")
    places, said = places_of(towers, gpu_options={"visible_device_list": "3, 1"})
    assert places == "GPU:0 GPU:1 GPU:0 GPU:1"
    assert said.count("\n") == 1 and "/gpu:3 on /gpu:1" in said
    places, said = places_of(towers, device_count={"GPU": 1})
    assert places == "GPU:0 GPU:0 GPU:0 GPU:0" and "only 1 GPU" in said
    assert places_of(towers, device_count={"GPU": 0})[0] == "CPU:0 CPU:1 CPU:2 CPU:3"
    assert towers[3].device == "/device:GPU:3"
    stored = {node.name: node.device for node in tf.get_default_graph().as_graph_def().node}
    assert stored[towers[3].op.name] == "/device:GPU:3"
    assert places_of(towers) == ("GPU:0 GPU:1 GPU:2 GPU:3", "")


def check_a_stored_graph_and_its_list_of_gpus_fit_a_smaller_machine():
    Machine(gpus=2)
    with tf.Graph().as_default():
        tf.get_collection_ref("towers").extend(four_towers())
        saved = tf.train.export_meta_graph()
    tf.train.import_meta_graph(saved)
    listed = {"visible_device_list": "0,1,2,3"}
    places, said = places_of(tf.get_collection("towers"), gpu_options=listed)
    assert places == "GPU:0 GPU:1 GPU:0 GPU:1" and "it is now 0,1." in said
    fourth = tf.ConfigProto(gpu_options={"visible_device_list": "3"})
    assert tf.Session(config=fourth)._config.gpu_options.visible_device_list == "1"


def check_nccl_gives_way_where_its_members_share_a_gpu():
    Machine(gpus=2)
    towers, nccl = four_towers(), tf.contrib.nccl
    reduced = [each(towers) for each in (nccl.all_sum, nccl.all_prod, nccl.all_min, nccl.all_max)]
    with tf.device("/gpu:2"):
        total = nccl.broadcast(nccl.reduce_sum(towers))
    squares = []
    for part in reduced[0]:
        with tf.device(part.device):
            squares.append(part * part)
    slopes = tf.gradients(squares, towers, colocate_gradients_with_ops=True)
    for open_session in (tf.Session, tf.InteractiveSession):
        sess = open_session()
        sess.run(tf.global_variables_initializer())
        assert sess.run(reduced) == [[20] * 4, [384] * 4, [2] * 4, [8] * 4]
        assert sess.run([total, slopes]) == [20, [160] * 4]
    saved = tf.get_default_graph().as_graph_def()
    assert "NcclAllReduce" in str(saved) and "tf1train" not in str(saved)


def check_a_strategy_for_more_gpus_sums_plainly():
    Machine(gpus=2)
    for count, kind in ((2, "CollectiveAllReduce"), (4, "ReductionToOneDevice")):
        strategy = tf.distribute.MirroredStrategy([f"/gpu:{n}" for n in range(count)])
        assert type(strategy.extended._collective_ops).__name__ == kind


def check_a_strategy_for_four_gpus_trains_on_one():
    Machine(gpus=1)
    strategy = tf.contrib.distribute.MirroredStrategy(num_gpus=4)
    with strategy.scope():
        weight = tf.get_variable("weight", initializer=1.0)
        batches = strategy.make_dataset_iterator(tf.data.Dataset.from_tensors(2.0).repeat())
        optimizer = tf.train.GradientDescentOptimizer(0.5)
        step = strategy.experimental_run(lambda x: optimizer.minimize(weight * x), batches)
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), batches.initializer])
        sess.run(strategy.experimental_local_results(step))
        assert sess.run(list(weight.values)) == [-3] * 4


def check_a_keras_model_for_four_gpus_runs_on_two():
    Machine(gpus=2)
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(3,))])
    rows = np.arange(27.0).reshape(9, 3)
    with contextlib.redirect_stderr(io.StringIO()) as said:
        found = tf.keras.utils.multi_gpu_model(model, gpus=4).predict(rows)
    np.testing.assert_allclose(found, model.predict(rows), atol=1e-5)
    assert "/gpu:3 on /gpu:1" in said.getvalue()


def check_float32_stays_float32():
    assert not tf.config.experimental.tensor_float_32_execution_enabled()
    assert os.environ["NVIDIA_TF32_OVERRIDE"] == "0"


def failure_of(check):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            check()
        except BaseException:
            os.write(writer, traceback.format_exc()[-4000:].encode())
        os._exit(0)
    os.close(writer)
    with open(reader) as failure:
        return failure.read() or os.waitpid(child, 0)[1] or None


if __name__ == "__main__":
    print(json.dumps({name: failure_of(globals()[name]) for name in sys.argv[1:]}))
