"""The train command's graph and hooks, from its settled plan."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train import data
from tf1train.cli import data_flags
from tf1train.cli.flags import FlagError, numbers
from tf1train.cli.train_plan import Plan
from tf1train.graphs import OPTIONAL_VARIABLES
from tf1train.models.catalog import MODELS
from tf1train.optimizers.by_name import make_optimizer
from tf1train.optimizers.wrappers import Multiplied
from tf1train.towers.prefetcher import Prefetcher
from tf1train.towers.towers import Towers, TrainStep
from tf1train.training.classifier import Classifier
from tf1train.training.course import Course
from tf1train.training.diagnostics import Histograms, Profile, SampleInputs
from tf1train.training.evaluation import Evaluator
from tf1train.training.loop import DivergenceGuard, Hook
from tf1train.training.reporting import Progress, Validation
from tf1train.training.selection import VariableChoice


class TrainGraph:
    """Builds itself in the default graph."""

    def __init__(self, plan: Plan, towers: Towers) -> None:
        self._plan, self._towers = plan, towers
        self._options = options = plan.options
        self._host_batch = options.batch_size * options.num_gpus
        step_size = self._host_batch * towers.cluster.size
        self.course = Course(plan.epoch_size, step_size, options.max_steps, options.max_epochs)
        self._classifier = Classifier(
            options.model,
            options.num_classes,
            stem=options.stem,
            data_format=options.data_format,
            stride_on_1x1=options.stride_on_1x1,
            weight_decay=0.0 if options.optimizer == "adamw" else options.weight_decay,
            freeze_batch_norm=options.freeze_batch_norm,
            precision=options.precision,
        )
        head = {MODELS[options.model].head_scope: options.head_lr_multiplier}
        self._choice = VariableChoice(
            None, options.freeze_scopes or (), {} if options.head_lr_multiplier == 1 else head
        )
        tf.set_random_seed(options.seed)
        with tf.device("/cpu:0"):
            self._global_step = tf.train.get_or_create_global_step()
            # A checkpoint from another program has no position, so its step stands in.
            from_step = tf.cond(
                tf.is_variable_initialized(self._global_step),
                lambda: self._global_step * step_size,
                lambda: tf.constant(0, tf.int64),
            )
            self._position = tf.Variable(from_step, trainable=False, name="data_position")
            tf.add_to_collection(OPTIONAL_VARIABLES, self._position)
            position = tf.identity(self._position)
            rate = self.course.learning_rate(
                tf.identity(self._global_step),
                position,
                peak=options.learning_rate,
                schedule=options.lr_schedule,
                warmup_steps=options.warmup_steps,
                boundaries=numbers(options, "lr_boundaries", float),
            )
        batches, first_position = self._input(position)
        step = towers.minimize(
            self._classifier,
            batches,
            self._optimizer_factory(rate),
            var_list=self._variables_to_train,
            loss_scaling=options.precision == "float16",
            sync_batch_norm=options.sync_batch_norm,
        )
        with tf.control_dependencies([step.train_op]), tf.device("/cpu:0"):
            self.train_op = tf.group(tf.assign(self._position, first_position + step_size))
        self.progress = Progress(self.course, step.outputs, rate, towers.cluster, options.log_steps)
        self.validation = self._validation()
        self.hooks = self._hooks(step)

    def locate(self, sess: tf.Session) -> None:
        """Sets the course to where the restored variables stand."""
        self.course.step, self.course.position = map(
            int, sess.run([self._global_step, self._position])
        )

    def _input(self, position: tf.Tensor) -> tuple[list[Any], tf.Tensor]:
        """The towers' batches, and the position of the step's first example on any host."""
        if self._plan.dataset is None:
            return [self._synthetic_batch(device) for device in self._towers.devices], position
        cluster = self._towers.cluster
        stream = self._stream(
            batch_size=self._host_batch,
            start=position,
            host_index=cluster.index,
            num_hosts=cluster.size,
        )
        capacity = self._options.input_queue_memory_factor
        batches = Prefetcher(stream, towers=self._towers, capacity=capacity).batches
        return batches, batches[0]["positions"][0] - cluster.index * self._host_batch

    @functools.cached_property
    def _stream(self) -> "functools.partial[tf.data.Dataset]":
        plan, options = self._plan, self._options
        assert plan.dataset is not None
        pretrained = bool(options.pretrained_ckpt_path)
        return functools.partial(
            data.training_batches,
            plan.dataset.split("train"),
            plan.preprocessing,
            data_flags.augmentation_from(
                options, plan.dataset, plan.preprocessing, pretrained=pretrained
            ),
            seed=options.seed,
            **data_flags.input_options(options),
        )

    def _synthetic_batch(self, device: str) -> dict[str, tf.Tensor]:
        size = self._options.batch_size
        with tf.device(device):
            values = {
                "images": tf.random.normal([size, *self._plan.preprocessing.shape]),
                "labels": tf.random.uniform([size], 0, self._options.num_classes, tf.int32),
                "weights": tf.ones([size]),
            }
            # Variables, so that nothing is drawn again or folded into a constant.
            local = {"trainable": False, "collections": [tf.GraphKeys.LOCAL_VARIABLES]}
            return {
                k: tf.Variable(v, name=f"synthetic_{k}", **local).read_value()
                for k, v in values.items()
            }

    def _optimizer_factory(self, rate: tf.Tensor) -> Callable[[], Any]:
        options = self._options
        plain = functools.partial(
            make_optimizer, options.optimizer, rate, **self._optimizer_options()
        )
        if not self._choice.has_multipliers:
            return plain
        return lambda: Multiplied(plain(), self._choice.multipliers)

    def _optimizer_options(self) -> dict[str, Any]:
        options = self._options
        if options.optimizer == "adamw":
            return {"weight_decay": options.weight_decay}
        if options.optimizer == "dgc_momentum":
            return {
                "rampup_begin_step": options.rampup_begin_step,
                "rampup_steps": options.rampup_steps,
                "sparsity": numbers(options, "dgc_sparsity", float),
                "clip_norm": options.dgc_clip_norm or None,
                "cluster": self._towers.cluster,
            }
        return {}

    def _variables_to_train(self) -> list[tf.Variable]:
        try:
            return self._choice.variables()
        except ValueError as error:
            raise FlagError(f"--freeze_scopes: {error}") from None

    def _validation(self) -> Validation | None:
        split = self._plan.validation
        if split is None:
            return None
        evaluator = Evaluator(
            self._towers,
            self._classifier,
            split,
            self._plan.preprocessing,
            batch_size=self._options.batch_size,
            input_options=data_flags.input_options(self._options),
        )
        return Validation(evaluator, self.course, self.progress, self._options.eval_steps)

    def _hooks(self, step: TrainStep) -> list[Hook]:
        options = self._options
        hooks = [DivergenceGuard(step.diverged), self.progress]
        if self._plan.dataset is not None:
            sample = self._stream(batch_size=SampleInputs.COUNT)
            hooks.append(SampleInputs(sample, self._plan.preprocessing))
        if options.histogram_steps:
            hooks.append(Histograms(step.grads_and_vars, options.histogram_steps))
        if options.profile_steps:
            hooks.append(Profile(numbers(options, "profile_steps", int)))
        return [*hooks, self.validation] if self.validation else hooks
