"""A settled plan as a `Trainer`: its input, its schedule and its hooks."""

import contextlib
import functools
import logging
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train import data
from tf1train.checkpoints.loading import assign, in_any, match, warm_start_below
from tf1train.data.pipeline import mixed, training_indices
from tf1train.errors import CheckpointError, OptionError
from tf1train.graph.bookkeeping import OPTIONAL_VARIABLES
from tf1train.recipe.classifier import Classifier, own_model
from tf1train.recipe.evaluate import Evaluator
from tf1train.recipe.settings import Compression, Optimizer
from tf1train.recipe.train.feature_source import advice_on_features
from tf1train.recipe.train.feature_table import FeatureTable, Filling, fits_in_memory
from tf1train.recipe.train.monitors import Patience, Progress, SampleInputs, Validation
from tf1train.recipe.train.plan import Plan
from tf1train.recipe.train.resolve import has_fixed_features
from tf1train.session.manager import SessionManager
from tf1train.towers.devices import session_config
from tf1train.towers.prefetcher import Prefetcher
from tf1train.towers.towers import Towers
from tf1train.training.counters import Course
from tf1train.training.diagnostics import Histograms, Profile
from tf1train.training.loop import Hook
from tf1train.training.objective import TowerBatches
from tf1train.training.selection import SelectionError
from tf1train.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Assembly:
    """Builds itself in the default graph."""

    def __init__(self, plan: Plan, towers: Towers) -> None:
        self._plan, self._towers = plan, towers
        settings, schedule = plan.settings, plan.settings.schedule
        self._host_batch = schedule.batch_size * len(towers.devices)
        step_size = self._host_batch * towers.cluster.size
        self.course = Course(plan.epoch_size, step_size, schedule.max_steps, schedule.max_epochs)
        self.classifier = self._classifier()

        tf.set_random_seed(schedule.seed)
        with tf.device("/cpu:0"):
            self._position = _data_position(step_size)
            position = tf.identity(self._position)
            rate = self.course.learning_rate(
                tf.identity(tf.train.get_global_step()),
                position,
                peak=settings.optimizer.learning_rate,
                schedule=schedule.lr_schedule,
                warmup_steps=schedule.warmup_steps,
                boundaries=schedule.lr_boundaries,
            )
        is_fixed = has_fixed_features(settings, settings.augmentation)
        self._table = (
            self._table_of(plan.dataset.split("train")) if plan.dataset and is_fixed else None
        )
        batches, first_position = self._input(position)
        self.trainer = trainer = self._trainer(batches, rate)
        with tf.control_dependencies([trainer.train_op]), tf.device("/cpu:0"):
            advance = tf.group(tf.assign(self._position, first_position + step_size))
        log_steps = settings.saving.log_steps
        self.progress = Progress(self.course, trainer.outputs, rate, towers.cluster, log_steps)
        self.patience = Patience(schedule.patience, self._end_here)
        self.validation = self._validation()
        trainer.extend(advance, self._hooks())

    def session_manager(self) -> SessionManager:
        saving, weights = self._plan.settings.saving, self._plan.settings.weights
        return SessionManager(
            self._plan.folder,
            towers=self._towers,
            init_fn=self._warm_start,
            save_secs=saving.save_secs,
            save_steps=saving.save_steps,
            summary_secs=30,
            max_to_keep=saving.max_to_keep,
            permanent_steps=saving.permanent_steps,
            scope_map=weights.renames,
            exclude_scopes=weights.exclude_scopes,
        )

    def locate(self, sess: tf.Session) -> None:
        """Sets the course to where the restored variables stand."""
        self.course.step, self.course.position = map(
            int, sess.run([self.trainer.step, self._position])
        )
        self.trainer.max_steps = self.course.step + self.course.steps_left

    def _classifier(self) -> Classifier:
        plan, settings = self._plan, self._plan.settings
        # The process's first session sizes a pool of threads for all later ones.
        config = session_config(self._towers.devices, None, stock_kernels=True)
        batch_size, weights = settings.schedule.batch_size, settings.weights
        own = own_model(
            settings.model, settings.preprocessing, batch_size, plan.function_seed, config
        )
        if own:
            own.check_training(weights.freeze_scopes, is_warm=bool(weights.pretrained_ckpt_path))
        labels = plan.dataset.split("train").labels if plan.dataset else None
        return Classifier.for_training(settings, labels, own, plan.backbone)

    def _warm_start(self, sess: tf.Session) -> None:
        plan, head, weights = self._plan, self.classifier.head, self._plan.settings.weights
        if plan.source is None:
            return
        values = plan.source.values
        if plan.backbone:
            new = tf.trainable_variables()
            found = match([] if weights.exclude_scopes else new, values)
            kept = {*plan.backbone.variables, *found.loaded}
            assign(sess, [v for v in tf.global_variables() if v.op.name in kept], values)
        else:
            try:
                found = warm_start_below(
                    head, sess, values, weights.renames, weights.exclude_scopes
                )
            except CheckpointError as error:
                raise CheckpointError(f"{error}{advice_on_features(plan.asked)}") from None
        if any(in_any(name, head) for name in found.other_shape):
            logger.info("Replaced the head with a new one for %d classes.", len(plan.class_names))

    def _table_of(self, split: data.Split) -> FeatureTable | None:
        backbone = self._plan.backbone
        if backbone and fits_in_memory(split, backbone):
            return FeatureTable(self._towers, backbone, split, self._plan.settings)
        return None

    def _tower(self, batch: Mapping[str, tf.Tensor], is_training: bool) -> dict[str, tf.Tensor]:
        return self.classifier(self._table.looked_up(batch) if self._table else batch, is_training)

    def _end_here(self) -> None:
        self.trainer.max_steps = self.course.max_steps = self.course.step

    def _trainer(self, batches: TowerBatches, rate: tf.Tensor) -> Trainer:
        settings = self._plan.settings
        head, factor = self.classifier.head, settings.weights.head_lr_multiplier
        try:
            return Trainer(
                self._tower,
                settings.optimizer.optimizer,
                learning_rate=rate,
                optimizer_args=_optimizer_arguments(settings.optimizer, settings.compression),
                inputs=batches,
                towers=self._towers,
                frozen=settings.weights.freeze_scopes,
                lr_multipliers={} if factor == 1 else dict.fromkeys(head, factor),
                clip_norm=settings.optimizer.clip_norm or None,
                accumulate=settings.optimizer.accumulate,
                average_decay=settings.optimizer.average_decay or None,
                loss_scaling=settings.model.precision == "float16",
                sync_batch_norm=settings.model.sync_batch_norm,
                display_every=None,
            )
        except SelectionError as error:
            raise OptionError(f"--freeze_scopes: {error}") from None

    def _input(self, position: tf.Tensor) -> tuple[TowerBatches, tf.Tensor]:
        """The towers' batches, and the position of the step's first example on any host."""
        if self._plan.dataset is None:
            return TowerBatches(map(self._synthetic_batch, self._towers.devices)), position
        cluster = self._towers.cluster
        make = self._stream
        if self._table:
            split, seed = self._plan.dataset.split("train"), self._plan.settings.schedule.seed
            make = functools.partial(training_indices, split, seed=seed)
        stream = make(
            batch_size=self._host_batch,
            start=position,
            host_index=cluster.index,
            num_hosts=cluster.size,
        )
        if alpha := self._plan.settings.loss.mixup_alpha:
            stream = mixed(stream, alpha, seed=self._plan.settings.schedule.seed)
        capacity = self._plan.settings.data.input_queue_memory_factor
        batches = TowerBatches(Prefetcher(stream, towers=self._towers, capacity=capacity).batches)
        return batches, batches[0]["positions"][0] - cluster.index * self._host_batch

    @property
    def _stream(self) -> Callable[..., tf.data.Dataset]:
        dataset, settings = self._plan.dataset, self._plan.settings
        assert dataset is not None
        return functools.partial(
            data.training_batches,
            dataset.split("train"),
            settings.preprocessing,
            settings.augmentation,
            seed=settings.schedule.seed,
            **settings.data.reading,
        )

    def _synthetic_batch(self, device: str) -> dict[str, tf.Tensor]:
        settings = self._plan.settings
        size, classes = settings.schedule.batch_size, settings.model.num_classes
        index = self._towers.devices.index(device)
        with tf.device(device):
            values = {
                # With seeds of their own, the towers' number has no say in the first weights.
                "images": tf.random.normal([size, *settings.preprocessing.shape], seed=index),
                "labels": tf.random.uniform([size], 0, classes, tf.int32, seed=index),
                "weights": tf.ones([size]),
            }
            # A GPU cannot hold a variable of int32.
            values["labels"] = tf.cast(values["labels"], tf.int64)
            # Variables, so that nothing is drawn again or folded into a constant.
            local = {"trainable": False, "collections": [tf.GraphKeys.LOCAL_VARIABLES]}
            batch = {
                k: tf.Variable(v, name=f"synthetic_{k}", **local).read_value()
                for k, v in values.items()
            }
            return {**batch, "labels": tf.cast(batch["labels"], tf.int32)}

    def _validation(self) -> Validation | None:
        split, settings = self._plan.validation, self._plan.settings
        if settings.schedule.patience and (split is None or settings.saving.eval_steps == 0):
            logger.warning("--patience has no effect without validations.")
        if split is None:
            return None
        table, averaged = self._table_of(split), settings.optimizer.average_decay
        with self.trainer.averaged_weights() if averaged else contextlib.nullcontext():
            evaluator = Evaluator(
                self._towers,
                self.classifier.logits,
                split,
                settings.preprocessing,
                batch_size=settings.schedule.batch_size,
                data=settings.data,
                table=table,
            )
        return Validation(
            evaluator, self.course, self.progress, settings.saving.eval_steps, self.patience
        )

    def _hooks(self) -> list[Hook]:
        settings, saving = self._plan.settings, self._plan.settings.saving
        hooks: list[Hook] = [Filling(self._table, self.course)] if self._table else []
        hooks.append(self.progress)
        if self._plan.dataset is not None:
            sample = self._stream(batch_size=SampleInputs.COUNT)
            hooks.append(SampleInputs(sample, settings.preprocessing))
        if saving.histogram_steps:
            hooks.append(Histograms(self.trainer.grads_and_vars, saving.histogram_steps))
        if saving.profile_steps:
            hooks.append(Profile(saving.profile_steps))
        return [*hooks, self.validation] if self.validation else hooks


def _data_position(step_size: int) -> tf.Variable:
    step = tf.train.get_or_create_global_step()
    # A checkpoint from another program has no position, so its step stands in.
    from_step = tf.cond(
        tf.is_variable_initialized(step), lambda: step * step_size, lambda: tf.constant(0, tf.int64)
    )
    position = tf.Variable(from_step, trainable=False, name="data_position")
    tf.add_to_collection(OPTIONAL_VARIABLES, position)
    return position


def _optimizer_arguments(optimizer: Optimizer, compression: Compression) -> dict[str, Any]:
    if optimizer.optimizer == "dgc_momentum":
        return {
            "rampup_begin_step": compression.rampup_begin_step,
            "rampup_steps": compression.rampup_steps,
            "sparsity": compression.dgc_sparsity,
            "clip_norm": compression.dgc_clip_norm or None,
        }
    return {"weight_decay": optimizer.weight_decay} if optimizer.optimizer == "adamw" else {}
