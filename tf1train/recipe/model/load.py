"""A checkpoint with what it takes to use it: from its run's config, or else from options."""

import dataclasses
import functools
import itertools
import json
import logging
import os
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf1train import runtime
from tf1train.checkpoints.averages import averaged_weights, has_learned, is_first_variance
from tf1train.checkpoints.files import STATE_FILE, Checkpoint, list_checkpoints
from tf1train.checkpoints.finding import folder_of, read_checkpoint
from tf1train.checkpoints.retention import RETENTION_FILE
from tf1train.checkpoints.run_config import CONFIG_FILE, METRICS_FILE, SPLIT_FILE, RunConfig
from tf1train.checkpoints.stored_graphs import graph_files, graph_for
from tf1train.data.formats.class_files import read_model_labels
from tf1train.data.preprocessing import Preprocessing
from tf1train.data.split import Survey
from tf1train.errors import CheckpointError, OptionError, UserError
from tf1train.graph_import import places
from tf1train.io.text import printable
from tf1train.models.catalog import model_spec, model_with
from tf1train.models.own import is_own, source_file
from tf1train.models.spec import Metric
from tf1train.recipe.command_options import Averages, Choice, CommandOptions, Ends, Labels
from tf1train.recipe.datasets import preprocessing_from
from tf1train.recipe.pixel_scale import input_of_features, rescaled_as, scaled_like
from tf1train.recipe.settings import ARCHITECTURE, Input, Model, Schedule
from tf1train.recipe.stored_run import DEFAULT_RUNS, backbone_of_run, read_config, recognised_model

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

    from tf1train.graph_import.network import Network
    from tf1train.graph_import.stored import Stored
    from tf1train.recipe.model.from_graph import OldGraph

logger = logging.getLogger(__name__)

Arrays = Mapping[str, np.ndarray]
_AVERAGE = "/ExponentialMovingAverage"
# Without a head any number does: the restore then names the misfit.
_ANY_CLASS_COUNT = 1000


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    prefix: Path
    logits: Callable[["tf.Tensor"], "tf.Tensor"]
    preprocessing: Preprocessing
    class_names: tuple[str, ...]
    values: Arrays
    metrics: tuple[Metric, ...] = ()
    # For a graph whose batch size is built in.
    largest_batch: int | None = None
    # False where the classes only have numbers.
    has_names: bool = True
    # Whether each class has its own sigmoid, and not a share of one softmax.
    independent: bool = False
    # Whether the weights come with nothing that says which model they are for.
    is_assumed: bool = False
    # Why it must not score yet. That is raised once the weights are known to fit.
    doubts: tuple[str, ...] = ()

    def probabilities(self, images: "tf.Tensor") -> "tf.Tensor":
        import tensorflow.compat.v1 as tf

        logits = tf.cast(self.logits(images), tf.float32)
        return tf.sigmoid(logits) if self.independent else tf.nn.softmax(logits)

    def batch_size(self, wanted: Schedule) -> int:
        return min(wanted.batch_size, self.largest_batch or wanted.batch_size)

    def restore(self, sess: "tf.Session") -> None:
        from tf1train.checkpoints.loading import in_scope, left_over, restore

        variables = [
            v for v in sess.graph.get_collection("variables") if v.op.name != "global_step"
        ]
        restore(sess, variables, self.values, self.prefix)
        # A partition's name is its whole variable's, and then its number.
        names = {re.sub(r"/part_\d+$", "", variable.op.name) for variable in variables}
        if self.is_assumed and (unused := left_over(names, self.values)):
            scopes = itertools.accumulate(unused[0].split("/"), "{}/{}".format)
            scope = next((s for s in scopes if not any(in_scope(n, s) for n in names)), unused[0])
            raise CheckpointError(
                printable(
                    f"The model does not use the stored {unused[0]}. Check --model. If only "
                    f"training needed it, set it aside with --scope_map={scope}=unused/{scope}."
                )
            )
        if self.doubts:
            raise UserError("\n".join(self.doubts))


class Trained:
    """A wrong path fails at once. TensorFlow loads when the weights are first needed.

    `protected` are further files that no output may replace.
    """

    def __init__(self, choice: Choice, protected: Sequence[str] = ()) -> None:
        self._path, self._which = choice.ckpt_path or _only_run(), choice.checkpoint
        self._protected = protected
        # A frozen graph, or a SavedModel's file.
        self._whole = places.whole_model_at(self._path)
        self.folder = self._whole.parent if self._whole else folder_of(self._path)
        is_foreign = self._whole or _has_foreign_config(self.folder)
        self.config = None if is_foreign else read_config(self.folder)
        self._old_graphs: dict[object, OldGraph] = {}
        self._stored: dict[object, Stored] = {}
        self._networks: dict[object, Network] = {}
        self._said: set[str] = set()

    @functools.cached_property
    def _weights(self) -> tuple[Checkpoint | None, dict[str, np.ndarray]]:
        runtime.load_tensorflow()
        if not self._whole:
            return read_checkpoint(self._path, self._which)
        prefix = places.checkpoint_of(self._whole)
        return read_checkpoint(prefix) if prefix else (None, {})

    @property
    def prefix(self) -> Path:
        checkpoint = self._weights[0]
        return checkpoint.prefix if checkpoint and not self._whole else self._whole or self.folder

    @property
    def step(self) -> int | None:
        checkpoint, values = self._weights
        if "global_step" in values:
            return int(values["global_step"].item())
        return checkpoint.step if checkpoint else None

    def model(self, options: CommandOptions, survey: Survey | None = None) -> TrainedModel:
        """`survey` gives the input's size where the checkpoint has no config."""
        values = self._values(options)
        if run := self.config and self.config.at(self.step):
            if old := options.given & {*Ends.options(), *Averages.options(), *Labels.options()}:
                raise OptionError(
                    f"--{min(old)} is for old files. This run has its own config.json."
                )
            model = _model_of_run(options, run)
            preprocessing = _changed_preprocessing(run, options.input, model)
            return self._built(model, options, values, preprocessing, run.class_names)
        if graph := self.old_graph(options):
            trained = self._of_old_graph(graph, options)
        else:
            trained = self._of_weights_alone(options, values, survey)
        path = options.labels.labels_file
        if path is None:
            return trained
        names = read_model_labels(os.path.expanduser(path), len(trained.class_names))
        return dataclasses.replace(trained, class_names=names, has_names=True)

    def old_graph(self, options: CommandOptions) -> "OldGraph | None":
        """None where a config, `--model` or the variables' names say how to build the model."""
        values, ends, wanted = self._values(options), options.ends, options.input
        file = self._whole or places.graph_beside(self.prefix)
        if options.model.model and (self._whole or ends.are_given):
            raise OptionError("A graph's file is its own model. Leave --model out.")
        if ends.are_given and not file:
            raise OptionError(f"{self.prefix} has no .meta file whose tensors could be named.")
        if self.config or not file or options.model.model:
            return None
        if not self._whole and not ends.are_given and _is_of_a_known_program(values):
            return None
        from tf1train.recipe.model.from_graph import OldGraph

        # Only at a tensor that the user names does --normalization change how it is opened.
        sizes = (wanted.image_size, wanted.channels, ends.input_tensor and wanted.says_the_scale)
        key = (ends, sizes, options.weights.scope_map, options.averages.moving_averages)
        if key not in self._old_graphs:
            self._old_graphs[key] = graph = OldGraph.open(self.stored(options), ends, wanted)
            logger.info("Graph: %s, from %s.", printable(file.name), graph.summary())
        return self._old_graphs[key]

    def stored(self, options: CommandOptions) -> "Stored":
        """The graph with its values, from a file of any kind."""
        if not (file := self._whole or places.graph_beside(self.prefix)):
            advice = (
                "Export it, and name the export." if self.config else "Its program must write one."
            )
            raise CheckpointError(
                f"{self.prefix} has no graph: no .meta file is beside it. {advice}"
            )
        values, tags = self._values(options), options.served.tags
        key = (tags, options.weights.scope_map, options.averages.moving_averages)
        if key not in self._stored:
            self._stored[key] = _read(file, values, tags)
        return self._stored[key]

    def inputs(self, options: CommandOptions) -> Iterator[str | Path]:
        for folder in (self.folder, places.variables_beside(self.prefix).parent):
            for checkpoint in list_checkpoints(folder):
                yield from checkpoint.files
        for name in (CONFIG_FILE, METRICS_FILE, RETENTION_FILE, SPLIT_FILE, STATE_FILE):
            yield self.folder / name
        yield from graph_files(self.folder).values()
        if graph := self._whole or places.graph_beside(self.prefix):
            yield graph
        if options.labels.labels_file:
            yield os.path.expanduser(options.labels.labels_file)
        if is_own(options.model.model or "") and (source := source_file(options.model.model)):
            yield source
        yield from self._protected

    def _values(self, options: CommandOptions) -> dict[str, np.ndarray]:
        values = self._weights[1]
        from tf1train.checkpoints.loading import rename

        averages = _averages(values)
        if options.averages.moving_averages and not self.config:
            averages = {name: values[kept] for name, kept in averaged_weights(values).items()}
            if not averages:
                raise OptionError("These weights have no moving averages, for --moving_averages.")
        return rename(values | averages, options.weights.renames)

    def _of_weights_alone(
        self, options: CommandOptions, values: Arrays, survey: Survey | None
    ) -> TrainedModel:
        model = _model_of_values(options.model, values)
        spec = model_spec(model.model)
        preprocessing = preprocessing_from(options.input, spec.inputs, survey)
        variances = (name for name in values if name.endswith("/moving_variance"))
        stale = next((name for name in variances if is_first_variance(values[name])), None)
        # tf1train's own training updates them, unless it was told to keep them.
        is_trained = stale and "data_position" not in values and has_learned(values.values())
        # A model that another program's scopes give away has that program's scale.
        doubts = doubts_of(options, bool(spec.telltale_scope), stale if is_trained else None)
        self.mention_averages(options.averages, self._weights[1])
        trained = self._built(model, options, values, preprocessing, None)
        return dataclasses.replace(trained, is_assumed=True, doubts=doubts)

    def mention_averages(self, wanted: Averages, used: Collection[str]) -> None:
        stored = self._weights[1]
        unused = [name for name in averaged_weights(stored) if name in used and stored[name].ndim]
        if unused and not _averages(stored) and not wanted.moving_averages:
            self._say(
                logging.WARNING,
                f"The checkpoint also holds moving averages of {len(unused)} weights. If its "
                "program evaluated with those, give --moving_averages.",
            )

    def _say(self, level: int, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            logger.log(level, "%s", text)

    def _built(
        self,
        model: Model,
        options: CommandOptions,
        values: Arrays,
        preprocessing: Preprocessing,
        names: Sequence[str] | None,
    ) -> TrainedModel:
        from tf1train.recipe.classifier import Classifier, own_model

        model.check()
        if preprocessing.resize == "none" and options.input.val_image_size:
            logger.warning("--val_image_size has no effect: these images are never resized.")
        classes = tuple(names or map(str, range(model.num_classes)))
        if is_own(model.model) and not options.model.model:
            network = self._stored_network(values, preprocessing.shape)
            return self._of_network(network, preprocessing, classes)
        seed = self.config.seed_of_constants if self.config else 0
        own = own_model(model, preprocessing, options.schedule.batch_size, seed)
        backbone = backbone_of_run(self.folder) if model.is_on_features else None
        logits = Classifier(model, own=own, backbone=backbone).logits
        metrics = model_spec(model.model).metrics
        return TrainedModel(
            self.prefix, logits, preprocessing, classes, values, metrics, has_names=bool(names)
        )

    def _stored_network(self, values: Arrays, shape: tuple[int, int, int]) -> "Network":
        from tf1train.recipe.model.from_graph import stored_network

        if not (file := graph_for(self.folder, self.step or 0)):
            raise CheckpointError(f"{self.folder} has lost its graph-*.meta. Give --model again.")
        key = (shape, *values)
        if key not in self._networks:
            self._networks[key] = stored_network(file, values, shape)
        return self._networks[key]

    def _of_network(
        self, network: "Network", preprocessing: Preprocessing, names: tuple[str, ...]
    ) -> TrainedModel:
        logits, values, largest = network.logits, network.values, network.largest_batch
        return TrainedModel(
            self.prefix, logits, preprocessing, names, values, largest_batch=largest
        )

    def _of_old_graph(self, graph: "OldGraph", options: CommandOptions) -> TrainedModel:
        network, names = graph.network, graph.description.get("class_names")
        if options.model.num_classes not in (None, network.num_classes):
            raise OptionError(f"This graph has {network.num_classes} classes, not --num_classes.")
        wanted = options.input
        preprocessing = graph.preprocessing(wanted)
        is_scaled = wanted.says_the_scale or graph.knows_its_scale
        if is_scaled:
            self._say(logging.INFO, f"Preprocessing: {preprocessing}.")
        if graph.scaling and wanted.normalization:
            self._say(logging.INFO, "--normalization is not needed: the graph shows its scale.")
        self.mention_averages(options.averages, graph.variables)
        classes = tuple(names or map(str, range(network.num_classes)))
        return dataclasses.replace(
            self._of_network(network, preprocessing, classes),
            has_names=bool(names),
            independent=network.independent,
            doubts=doubts_of(options, is_scaled, graph.stale_variance, graph.found.input),
        )


def _read(file: Path, values: Arrays, tags: Sequence[str]) -> "Stored":
    from tf1train.graph_import.stored import Stored

    if not places.is_keras_file(file):
        return Stored.read(file, values, tags)
    from tf1train.compat.keras_files import reading

    return reading.read(file)


def doubts_of(
    options: CommandOptions,
    is_scaled: bool,
    stale_variance: str | None,
    input: str = "the model's input",
) -> tuple[str, ...]:
    doubts = []
    if stale_variance and not options.averages.initial_statistics:
        doubts.append(
            f"The statistics of batch norm were never updated: {printable(stale_variance)} has its "
            "first value, as when a job leaves out UPDATE_OPS. Only if the job trained with these "
            "very values, and not with each batch's, give --initial_statistics."
        )
    if not is_scaled and not options.input.says_the_scale:
        doubts.append(
            f"These files do not show how pictures were scaled at {printable(input)}. Give "
            "--normalization as their program had it there: unit (0 to 1), symmetric (-1 to 1), "
            "raw (0 to 255) or imagenet. For any other scale, give --mean and --std."
        )
    return tuple(doubts)


def _averages(values: Arrays) -> dict[str, np.ndarray]:
    """By their variables' names. Whether another program used its own is for the user to say."""
    ours = [name for name in values if name.endswith(_AVERAGE) and "data_position" in values]
    return {name.removesuffix(_AVERAGE): values[name] for name in ours}


def _has_foreign_config(folder: Path) -> bool:
    """Many old jobs left a sound `config.json` of their own, which says nothing to tf1train."""
    try:
        content = json.loads((folder / CONFIG_FILE).read_bytes())
    except (OSError, ValueError):
        return False
    is_ours = isinstance(content, dict) and content.keys() & {"format_version", "data_fingerprint"}
    return not is_ours and not (folder / RETENTION_FILE).exists()


def _only_run() -> Path:
    runs = sorted(path.parent for path in DEFAULT_RUNS.glob(f"*/{CONFIG_FILE}"))
    if len(runs) != 1:
        there = f" There are {', '.join(map(str, runs))}." if runs else ""
        raise OptionError(f"Name the run or the checkpoint with --ckpt_path.{there}")
    return runs[0]


def _model_of_run(options: CommandOptions, run: RunConfig) -> Model:
    stored = {name: run.flags[name] for name in ARCHITECTURE}
    if is_own(stored["model"]) and is_own(options.model.model or ""):
        stored["model"] = options.model.model
    for name, value in stored.items():
        if name in options.given and (asked := options[name]) not in (value, "auto"):
            raise OptionError(f"This run has --{name}={value}, not {asked}. Leave the flag out.")
    return options.replace(**stored).model


def _model_of_values(wanted: Model, values: Arrays) -> Model:
    name = wanted.model or recognised_model(values)
    if is_own(name) and not wanted.num_classes:
        raise OptionError(
            "This checkpoint does not say how many classes it has. Give --num_classes."
        )
    count = wanted.num_classes or model_spec(name).classes_in(values) or _ANY_CLASS_COUNT
    return dataclasses.replace(wanted, model=name, num_classes=count)


def _is_of_a_known_program(values: Arrays) -> bool:
    """Whether they are exactly those of a built-in model that has that program's input."""
    import tensorflow.compat.v1 as tf

    from tf1train import models
    from tf1train.checkpoints.loading import left_over

    name = model_with(values)
    if not name or not model_spec(name).classes_in(values):
        return False
    with tf.Graph().as_default():
        images = tf.placeholder(tf.float32, [1, 32, 32, model_spec(name).inputs.channels or 3])
        models.build(name, images, num_classes=1, is_training=False)
        names = {variable.op.name for variable in tf.global_variables()}
    return names <= values.keys() and not left_over(names, values)


def _changed_preprocessing(run: RunConfig, wanted: Input, model: Model) -> Preprocessing:
    """The run's, with the changes that options ask for."""
    if model.is_on_features:
        return input_of_features(wanted, run)
    stored = Preprocessing.from_json(run.preprocessing)
    sizes = (wanted.image_size, wanted.val_image_size, wanted.channels, wanted.resize_method)
    if not any(sizes):
        return rescaled_as(wanted, stored)
    side = min(stored.shape[:2])
    size = wanted.image_size or side
    # A new size keeps the run's share of the picture.
    short_side = stored.short_side and round(stored.short_side * size / side)
    channels, resize = wanted.channels or stored.shape[2], wanted.resize_method or stored.resize
    whole = dataclasses.replace(
        wanted,
        image_size=size,
        val_image_size=wanted.val_image_size or short_side,
        channels=channels,
        resize_method=resize,
    )
    changed = preprocessing_from(whole, model_spec(model.model).inputs, None)
    return rescaled_as(wanted, scaled_like(stored, changed))
