"""`tf1train export`: a SavedModel that needs only stock TensorFlow."""

import functools
import os
from pathlib import Path

from tf1train.cli import trained_model
from tf1train.cli.flags import FlagError, Flags, Options
from tf1train.errors import UserError

_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets", ".DS_Store"}


def define_flags(flags: Flags) -> None:
    flags.arguments("[RUN [EXPORT_DIR]]")
    flags.group("Output")
    flags.string("export_dir", None, "A new or an empty folder for the SavedModel.")
    flags.boolean("overwrite", False, "Replace a SavedModel that is in that folder.")
    trained_model.define_checkpoint_flags(flags)


def run(options: Options) -> None:
    arguments = list(options.arguments)
    if arguments and not options.ckpt_path:
        options.ckpt_path = arguments.pop(0)
    target = options.export_dir or (arguments.pop(0) if arguments else None)
    if arguments or not target:
        raise FlagError("Give a run and a folder: --ckpt_path=RUN --export_dir=FOLDER.")
    folder = Path(target).expanduser().resolve()
    _check_free(folder, overwrite=options.overwrite)
    # The layout that every processor runs.
    options.data_format = "NHWC"
    model = trained_model.open_trained_model(options)
    from tf1train.serving.saved_model import write_saved_model

    write_saved_model(
        folder,
        logits=functools.partial(model.classifier.logits, impl="reference"),
        restore=model.restore,
        preprocessing=model.preprocessing,
        class_names=model.class_names,
    )
    print(f"Exported {model.checkpoint.prefix} to {target}")
    print("  serving_default(images): image files' bytes, string [N]")
    print("  pixels(pixels): uint8 [N, height, width, 1, 3 or 4], of any size")
    print("  Both give probabilities, class_index, class_name and class_names.")


def _check_free(folder: Path, *, overwrite: bool) -> None:
    if not folder.exists():
        return
    if not folder.is_dir() or not _SAVED_MODEL_FILES.issuperset(names := os.listdir(folder)):
        raise UserError(f"{folder} is in use. --export_dir must be a new or an empty folder.")
    if {*names} - {".DS_Store"} and not overwrite:
        raise UserError(f"{folder} already holds a SavedModel. --overwrite replaces it.")
