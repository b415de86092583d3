"""A checkpoint with what it takes to use it: from its run's config, or else from flags."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tf1train.checkpoints.files import Checkpoint
from tf1train.checkpoints.finding import candidates, read_checkpoint
from tf1train.checkpoints.run_config import RunConfig
from tf1train.cli import data_flags, model_flags, runtime
from tf1train.cli.flags import FlagError, Flags, Options, names_defined_by
from tf1train.data import Dataset, Preprocessing
from tf1train.models import catalog

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

    from tf1train.training.classifier import Classifier

_DEFAULT_RUNS = Path("ckpt")


def define_checkpoint_flags(flags: Flags) -> None:
    flags.group("Checkpoint")
    flags.string(
        "ckpt_path",
        None,
        "A run folder, a prefix, or any file of a checkpoint. By default, the only run in ckpt/.",
    )
    flags.choice("checkpoint", "latest", ["latest", "best"], "Which of a run's checkpoints.")
    model_flags.define_scope_flags(flags)
    model_flags.define_model_flags(flags)
    data_flags.define_preprocessing_flags(flags)


@dataclasses.dataclass(frozen=True)
class TrainedModel:
    checkpoint: Checkpoint
    classifier: "Classifier"
    preprocessing: Preprocessing
    class_names: tuple[str, ...]
    values: Mapping[str, np.ndarray]

    def restore(self, sess: "tf.Session") -> None:
        from tf1train.checkpoints.loading import restore

        variables = [
            variable
            for variable in sess.graph.get_collection("variables")
            if variable.op.name != "global_step"
        ]
        restore(sess, variables, self.values, self.checkpoint.prefix)


def stored_run(options: Options) -> RunConfig | None:
    """Finds the checkpoint's run without loading TensorFlow, so that a wrong path fails at once."""
    options.ckpt_path = options.ckpt_path or str(_only_run())
    return RunConfig.read(candidates(options.ckpt_path, options.checkpoint)[0].prefix.parent)


def open_trained_model(options: Options) -> TrainedModel:
    run = stored_run(options)
    runtime.load_tensorflow()
    from tf1train.checkpoints.loading import rename
    from tf1train.training.classifier import Classifier

    checkpoint, values = read_checkpoint(options.ckpt_path, options.checkpoint)
    values = rename(values, model_flags.scope_map(options))
    if run:
        _adopt(options, run)
    else:
        options.model = options.model or model_flags.model_of(values) or model_flags.DEFAULT_MODEL
        options.num_classes = options.num_classes or _head_size(options.model, values)
    model_flags.check_model(options)
    classifier = Classifier(
        options.model,
        options.num_classes,
        stem=options.stem,
        data_format=options.data_format,
        stride_on_1x1=options.stride_on_1x1,
    )
    class_names = run.class_names if run else map(str, range(options.num_classes))
    preprocessing = preprocessing_for(options, run, None)
    return TrainedModel(checkpoint, classifier, preprocessing, tuple(class_names), values)


def preprocessing_for(
    options: Options, run: RunConfig | None, dataset: Dataset | None
) -> Preprocessing:
    """The run's, with the changes that flags ask for. Without a run, flags and data decide."""
    changed = options.given.intersection(names_defined_by(data_flags.define_preprocessing_flags))
    if run is None:
        return data_flags.preprocessing_from(
            options, dataset, model=options.model, pretrained=False
        )
    stored = Preprocessing.from_json(run.preprocessing)
    if not changed:
        return stored
    size = options.image_size or min(stored.shape[:2])
    # A new size keeps the run's share of the picture.
    short_side = stored.short_side and round(stored.short_side * size / min(stored.shape[:2]))
    settings = {
        "image_size": size,
        "val_image_size": short_side,
        "channels": stored.shape[2],
        "normalization": run.flags["normalization"],
        "resize_method": stored.resize,
    } | {name: getattr(options, name) for name in changed}
    return data_flags.preprocessing_from(
        Options(**settings), None, model=options.model, pretrained=False
    )


def _adopt(options: Options, run: RunConfig) -> None:
    for name in model_flags.ARCHITECTURE:
        stored, value = run.flags[name], getattr(options, name)
        if name in options.given and value not in (stored, "auto"):
            raise FlagError(f"This run has --{name}={stored}, not {value}. Leave the flag out.")
        setattr(options, name, stored)


def _head_size(model: str, values: Mapping[str, np.ndarray]) -> int:
    """The number of classes. Without a head any number does: the restore then names the misfit."""
    head = catalog.MODELS[model].head_scope + "/"
    kernels = [
        v for name, v in values.items() if name.startswith(head) and name.endswith("/weights")
    ]
    return int(kernels[0].shape[-1]) if kernels else 1000


def _only_run() -> Path:
    runs = sorted(path.parent for path in _DEFAULT_RUNS.glob("*/config.json"))
    if len(runs) != 1:
        there = f" There are {', '.join(map(str, runs))}." if runs else ""
        raise FlagError(f"Name the run or the checkpoint with --ckpt_path.{there}")
    return runs[0]
