"""Gives the user's function what a built-in model has: a head, towers, and a graph to store."""

import dataclasses
import logging
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

import tf1train
from tf1train.checkpoints.stored_graphs import IMAGES, LOGITS
from tf1train.errors import UserError
from tf1train.graph import bookkeeping, dataflow, tower_context
from tf1train.graph_import import modes
from tf1train.graph_import.ends import WEIGHTED
from tf1train.graph_import.extraction import pass_between
from tf1train.graph_import.files import read_graph
from tf1train.graph_import.wiring import GraphError, Wiring
from tf1train.ops.sampler import stock_ops_only
from tf1train.recipe.model import user_checks
from tf1train.recipe.model.user_checks import Behaviour, Pass, probe
from tf1train.recipe.model.user_function import OwnFunction
from tf1train.towers.variables import pin_regularizers

logger = logging.getLogger(__name__)

_Keys = tf.GraphKeys
_OF_THE_STEP = (_Keys.LOSSES, _Keys.REGULARIZATION_LOSSES, _Keys.UPDATE_OPS)


@dataclasses.dataclass(frozen=True)
class _Trial:
    """The calls that a run makes: for two towers, and for its validation."""

    images: tf.Tensor
    first: Pass
    second: Pass
    evaluation: Pass


class OwnModel:
    """Making one tries the function in a graph of its own, in a session with `config`."""

    def __init__(
        self,
        name: str,
        num_classes: int,
        shape: tuple[int, ...],
        batch_size: int,
        seed: int,
        config: tf.ConfigProto | None = None,
    ) -> None:
        self._function, self._num_classes = OwnFunction(name, seed), num_classes
        # The variables that the forward pass itself updates, as `updates_collections=None` does.
        self._updated_in_place: set[str] = set()
        self._behaviour = Behaviour()
        try:
            self._trial = self._try([None, *shape])
        except UserError:
            # Much old code reads the batch's size from the static shape.
            self._trial = self._try([batch_size, *shape])
        with self._trial.images.graph.as_default():
            self._examine(config or tf.ConfigProto())
        with tf.Graph().as_default() as graph, stock_ops_only():
            images = tf.placeholder(tf.float32, self._trial.images.shape, IMAGES)
            with tf.name_scope("model"):
                logits = self.call(images).logits
            self.head = _head(tf.identity(logits, LOGITS))
            self.stored = _with_saver(graph)

    def call(
        self, images: tf.Tensor, is_training: bool = False, weight_decay: float | None = None
    ) -> Pass:
        """`weight_decay` is added to the function's own regularisers."""
        scope, graph = tf.get_variable_scope(), tf.get_default_graph()
        outer = scope.custom_getter or (lambda getter, *args, **kwargs: getter(*args, **kwargs))
        tower = tower_context.current_tower()
        is_first = tower is None or tower.is_first_on_its_host

        def get(getter: Callable[..., Any], name: str, **options: Any) -> Any:
            dtype, trainable = options["dtype"], options.get("trainable") is not False
            is_half = trainable and dtype in (tf.float16, tf.bfloat16)
            if weight_decay and trainable and len(options.get("shape") or ()) > 1:
                options["regularizer"] = _with_l2(options.get("regularizer"), weight_decay)
            options["dtype"] = tf.float32 if is_half else dtype
            if isinstance(first := options.get("initializer"), np.ndarray | tf.Tensor):
                # A first value's type wins at the first call, and must not clash at the next.
                options["dtype"] = tf.as_dtype(first.dtype)
            variable = outer(getter, name, **options)
            self._function.draws.pass_variable(name)
            if name in self._updated_in_place and not is_first:
                return _scratch_copy(variable)
            return tf.cast(variable, dtype) if is_half else variable

        known = {key: len(graph.get_collection(key)) for key in graph.get_all_collection_keys()}
        with tf.variable_scope(
            scope, reuse=tf.AUTO_REUSE, use_resource=True, auxiliary_name_scope=False
        ) as inner:
            inner.set_custom_getter(get)
            logits, rest = self._function.call(images, self._num_classes, is_training)
        if is_training in self._behaviour.gives_probabilities:
            logits = tf.log(tf.maximum(logits, np.finfo(np.float32).tiny))
        others = [(value, "returns") for value in rest]
        for key in set(graph.get_all_collection_keys()).difference(_OF_THE_STEP):
            added = graph.get_collection(key)[known.get(key, 0) :]
            others += [(value, f"adds to the collection {key!r}") for value in added]
        losses = graph.get_collection(_Keys.LOSSES)[known.get(_Keys.LOSSES, 0) :]
        return Pass(logits, list(map(self._as_a_loss, losses)) if is_training else [], others)

    def check_training(self, frozen: Collection[str], *, is_warm: bool) -> None:
        """`frozen` are scopes, and `is_warm` says whether the run starts from stored weights."""
        trial = self._trial
        with trial.images.graph.as_default():
            passes = trial.first, trial.second, trial.evaluation
            for fault in user_checks.faults_in_training(*passes, trial.images, frozen):
                raise self._function.fault(fault)
            if not is_warm and (names := user_checks.unchanging_statistics(trial.first)):
                logger.warning(
                    "Batch norm is never in training mode, so it only scales and shifts: %s. "
                    "To normalise, pass is_training on to it.",
                    names,
                )

    def is_stored_in(self, file: Path) -> bool:
        """Whether that graph has the nodes of its inference pass."""
        return user_checks.have_the_same_nodes(self.stored.graph_def, read_graph(file).graph_def)

    def warn_of_its_graph(self) -> None:
        try:
            pass_between(Wiring(self.stored.graph_def), f"{IMAGES}:0", f"{LOGITS}:0")
        except GraphError as error:
            logger.warning(
                "`test`, `predict` and `export` will need --model again. The run's graph %s", error
            )

    def _as_a_loss(self, term: Any) -> tf.Tensor:
        term = tf.convert_to_tensor(term)
        if term.shape.rank is not None and term.shape.num_elements() != 1:
            raise self._function.fault(
                f"adds a loss of the shape {term.shape}, {term.op.name}. Add its mean or its sum."
            )
        return tf.reshape(tf.cast(term, tf.float32), [])

    def _try(self, shape: list[int | None]) -> _Trial:
        with tf.Graph().as_default(), stock_ops_only():
            tf.set_random_seed(0)
            images = tf.placeholder(tf.float32, shape, IMAGES)
            first = self._try_a_tower(images)
            if not tf.trainable_variables():
                raise self._function.fault("has no variables to train.")
            with self._function.making_no_variables():
                second = self._try_a_tower(images)
            return _Trial(images, first, second, self.call(images))

    def _try_a_tower(self, images: tf.Tensor) -> Pass:
        """In a tower, tf1train's own layers leave their updates to the step."""
        context = tower_context.TowerContext(0, tf.constant(0, tf.int64), 0)
        with tower_context.building(context):
            call = self.call(images, is_training=True)
        pin_regularizers()
        _, regularizers, updates = map(tf.get_collection, _OF_THE_STEP)
        for key in _OF_THE_STEP:
            tf.get_default_graph().clear_collection(key)
        statistics = [statistic.variable for statistic in context.statistics]
        return dataclasses.replace(
            call, regularizers=regularizers, updates=updates, statistics=statistics
        )

    def _examine(self, config: tf.ConfigProto) -> None:
        """Refuses a function that would not give a picture one score everywhere."""
        images, first, second, evaluation = vars(self._trial).values()
        if user_checks.has_changing_constants(first, second, evaluation):
            raise self._function.fault(
                "has other constants on each call, so its towers and its validation would be "
                "different networks. Make them once, outside it, or keep them in "
                "tf.get_variable(..., trainable=False)."
            )
        first_values = [variable.initializer for variable in tf.global_variables()]
        graph = user_checks.checksum([*first.step, evaluation.logits, *first_values])
        # Only the checksums of one size and one release can be compared.
        self.checksum = f"{tf1train.__version__} {tf.__version__} {images.shape}: {graph}"
        wiring = Wiring(images.graph.as_graph_def())
        suspects = list(modes.training_ops(wiring, wiring.upstream([evaluation.logits.name])))
        config.device_count["GPU"], config.allow_soft_placement = 0, True
        try:
            behaviour = probe(
                images, first.logits, evaluation.logits, config, may_be_random=bool(suspects)
            )
        except tf.errors.OpError:
            # It may run on a GPU only, or on real pictures only.
            behaviour = Behaviour(fault="stays in training mode" if suspects else None)
        if behaviour.fault:
            cause = "".join(f": {node.name} {deed}" for node, deed in suspects[:1])
            raise self._function.fault(
                f"{behaviour.fault} even with is_training=False{cause}. Pass is_training on to "
                "every layer, and keep what is drawn once in a variable."
            )
        self._behaviour = behaviour
        running = bookkeeping.ancestors([first.logits])
        self._updated_in_place = {
            variable.op.name
            for variable in tf.global_variables()
            if not variable.trainable and dataflow.writers([variable]) & running
        }


def _with_saver(graph: tf.Graph) -> tf.MetaGraphDef:
    """Only the saver knows which variables are parts of one."""
    saver = tf.train.Saver().as_saver_def()
    needed = [LOGITS, IMAGES, saver.restore_op_name]
    part = Wiring(graph.as_graph_def()).part(needed)
    return tf.MetaGraphDef(graph_def=part, saver_def={"restore_op_name": saver.restore_op_name})


def _head(logits: tf.Tensor) -> list[str]:
    """The variables of the last layer."""
    after = dataflow.sources([logits.op], stop_at=lambda op: bool(WEIGHTED.fullmatch(op.type)))
    last = {t.op for op in (logits.op, *after) for t in op.inputs} - after
    ops = after | bookkeeping.ancestors(t for op in last for t in op.inputs[1:2])
    return [variable.op.name for variable in tf.trainable_variables() if variable.op in ops]


def _with_l2(own: Callable[[Any], Any] | None, factor: float) -> Callable[[Any], tf.Tensor]:
    def regularize(weights: tf.Tensor) -> tf.Tensor:
        term, l2 = own(weights) if own else None, factor * tf.nn.l2_loss(weights)
        return l2 if term is None else term + l2

    return regularize


def _scratch_copy(variable: tf.Variable) -> tf.Variable:
    """Towers that all updated one variable would race, and no resume could repeat the outcome."""
    with tf.init_scope():
        return tf.Variable(
            variable.read_value(),
            trainable=False,
            collections=[tf.GraphKeys.LOCAL_VARIABLES],
            name="scratch",
            use_resource=True,
        )
