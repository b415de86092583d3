"""The options of the other commands: test, predict, export, inspect and convert."""

import dataclasses
from pathlib import Path

from tf1train.errors import OptionError
from tf1train.models import catalog
from tf1train.recipe.declaring import Bundle, Group, option
from tf1train.recipe.settings import (
    FEED_RULE,
    SOURCE_OPTIONS,
    Changes,
    Data,
    Devices,
    Input,
    Model,
    Schedule,
    Weights,
)


@dataclasses.dataclass(frozen=True)
class Choice(Group):
    heading = "Checkpoint"
    ckpt_path: str | None = option(
        None,
        "A run folder, a prefix, any file of a checkpoint, a frozen .pb, a SavedModel or an .h5. "
        "By default, the only run in ckpt/.",
    )
    checkpoint: str = option("latest", "Which of a run's checkpoints.", choices=("latest", "best"))


@dataclasses.dataclass(frozen=True)
class Ends(Group):
    heading = "An old graph's ends (needed only where it leaves a doubt)"
    input_tensor: str | None = option(
        None, "The tensor that takes the images. With --raw, any tensors: A,B."
    )
    output_tensor: str | None = option(
        None, "The logits, or their softmax or sigmoid. With --raw, any tensors: C,D."
    )
    feed: tuple[str, ...] = option(
        None,
        "Values for its flags and other single inputs, as in mode=eval,temperature=1.",
        rule=FEED_RULE,
    )

    @property
    def are_given(self) -> bool:
        return bool(self.input_tensor or self.output_tensor or self.feed)

    @property
    def fed(self) -> dict[str, str]:
        return dict(pair.split("=", 1) for pair in self.feed or ())

    @property
    def inputs(self) -> list[str]:
        return _names_in(self.input_tensor)

    @property
    def outputs(self) -> list[str]:
        return _names_in(self.output_tensor)


def _names_in(text: str | None) -> list[str]:
    names = (name.strip() for name in (text or "").split(","))
    return list(filter(None, names))


@dataclasses.dataclass(frozen=True)
class Raw(Group):
    heading = "Any stored model, not only an image classifier"
    raw: bool = option(False, "Take the model as it is: arrays go in, and arrays come out.")
    output: str | None = option(None, "The .npz file for its outputs.")
    probe: str | None = option(
        None, "An .npz file of real inputs to check the export with. By default they are made up."
    )


@dataclasses.dataclass(frozen=True)
class Served(Group):
    heading = "A SavedModel that holds several functions (with --raw)"
    signature: str | None = option(None, "Which signature. By default serving_default.")
    tags: tuple[str, ...] = option(None, "Which graph, as in serve,gpu. By default serve.")


@dataclasses.dataclass(frozen=True)
class Averages(Group):
    heading = "The moving averages in another program's checkpoint"
    moving_averages: bool = option(False, "Use those of the weights in place of the weights.")
    initial_statistics: bool = option(
        False, "Accept batch norm's first statistics, because the job trained with them."
    )


@dataclasses.dataclass(frozen=True)
class Labels(Group):
    heading = "Classes"
    labels_file: str | None = option(None, "Their names, one a line, for a model that has none.")


@dataclasses.dataclass(frozen=True)
class Results(Group):
    heading = "Results"
    split: str = option("validation", "A folder without splits is taken whole, unless trained on.")
    predictions: str | None = option(None, "Write each example's result to this CSV file.")
    report_dir: str | None = option(None, "Write an HTML report and its tables to this folder.")


@dataclasses.dataclass(frozen=True)
class Prediction(Group):
    heading = "Prediction"
    top_k: int = option(3, "How many classes to give for each image.", minimum=1)


@dataclasses.dataclass(frozen=True)
class Export(Group):
    heading = "Output"
    export_dir: str | None = option(None, "A new or an empty folder for the model.")
    format: str = option(
        "saved_model", "For TensorFlow, LiteRT or ONNX.", choices=("saved_model", "tflite", "onnx")
    )
    overwrite: bool = option(False, "Replace an earlier export in that folder.")

    @property
    def folder(self) -> Path:
        if not self.export_dir:
            raise OptionError("--export_dir must name a folder.")
        return Path(self.export_dir).expanduser().resolve()


@dataclasses.dataclass(frozen=True)
class Inspection(Group):
    heading = "What to show"
    ckpt_path: str | None = option(
        None,
        "A run folder, a checkpoint's prefix or file, a frozen .pb, a SavedModel or an .h5.",
    )
    check: bool = option(False, "Decode every image, list each bad one, and fail if any is.")
    sheet: str | None = option(
        None,
        "Save augmented training samples as this .png or .jpg file.",
        rule=(
            lambda name: name.lower().endswith((".png", ".jpg", ".jpeg")) or not name,
            "a .png or .jpg file",
        ),
    )
    model: str = option(
        catalog.DEFAULT_MODEL,
        "The model whose input the sheet shows.",
        choices=tuple(catalog.MODELS),
        besides=Model.options()["model"].besides,
    )
    seed: int = option(0, "The seed of the sheet's samples.")


@dataclasses.dataclass(frozen=True)
class Conversion(Group):
    heading = "Output"
    output_dir: str | None = option(None, "A new or an empty folder for the shards.")
    num_shards: int | None = option(None, "For each split. By default 128 MB a shard.", minimum=1)
    seed: int = option(0, "Sets the order of the records.")
    overwrite: bool = option(False, "Replace an earlier conversion in that folder.")


@dataclasses.dataclass(frozen=True)
class CommandOptions(Bundle):
    """What one of these commands was asked for. The tables below say which options each takes."""

    choice: Choice
    model: Model
    weights: Weights
    input: Input
    changes: Changes
    ends: Ends
    raw: Raw
    served: Served
    averages: Averages
    labels: Labels
    data: Data
    schedule: Schedule
    devices: Devices
    results: Results
    prediction: Prediction
    export: Export
    inspection: Inspection
    conversion: Conversion


# These describe a checkpoint that has no config.json, or change what its config says of the input.
MODEL_OPTIONS = {
    **Model.options("model", "num_classes", "stem", "stride_on_1x1"),
    **Weights.options("scope_map"),
    **Input.options(),
    **Ends.options(),
    **Averages.options(),
    **Labels.options(),
}
# These choose the function of any stored model.
GRAPH_OPTIONS = {**Ends.options(), **Served.options(), **Averages.options("moving_averages")}
_RUNNING = {**Schedule.options("batch_size"), **Model.options("data_format")}
_DEVICES = Devices.options("num_gpus", "device", "gpu_memory_fraction")
EVALUATE_OPTIONS = {**Results.options(), **MODEL_OPTIONS, **SOURCE_OPTIONS, **_RUNNING, **_DEVICES}
PREDICT_OPTIONS = {
    **Prediction.options(),
    **Data.options("on_bad_example"),
    **MODEL_OPTIONS,
    **_RUNNING,
}
EXPORT_OPTIONS = {**Export.options(), **MODEL_OPTIONS}
_READING = Data.options(*SOURCE_OPTIONS, without=["num_readers"])
CONVERT_OPTIONS = {**Conversion.options(), **_READING}
INSPECT_OPTIONS = {
    **Inspection.options(),
    **Model.options("num_classes"),
    **Data.options(*_READING, without=["validation_share", "num_train", "num_validation"]),
    **Input.options(),
    **Changes.options(),
    **Ends.options(),
    **Served.options(),
    **Averages.options(),
    **Labels.options(),
}
