"""Any stored model as a function of arrays, with nothing done to what goes in or comes out."""

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tf1train.errors import OptionError, UserError
from tf1train.io import console, named_arrays, outputs
from tf1train.io.text import printable, some_of
from tf1train.recipe.command_options import CommandOptions, Export
from tf1train.recipe.declaring import checked
from tf1train.recipe.model.load import Trained

if TYPE_CHECKING:
    import tensorflow.compat.v1 as tf

logger = logging.getLogger(__name__)


class GraphModel:
    """Takes an array for each of its `inputs`, and returns one for each of its `outputs`."""

    def __init__(self, trained: Trained, options: CommandOptions) -> None:
        stored, ends, served = trained.stored(options), options.ends, options.served
        from tf1train.graph_import.function import Function
        from tf1train.graph_import.request import Request

        request = Request(ends.inputs, ends.outputs, served.signature, ends.fed)
        self._function = Function(stored, request)
        self._files = [*trained.inputs(options), *self._function.vocabularies]
        self.path: Path = trained.prefix
        self.inputs: dict[str, tf.TensorSpec] = self._function.inputs
        self.outputs: dict[str, tf.TensorSpec] = self._function.outputs
        self.changes: list[str] = self._function.changes

    def __call__(self, arrays: Any) -> dict[str, np.ndarray]:
        """Takes a mapping from the inputs' names to arrays, or the only input's array."""
        return self._function(arrays)

    def export(
        self,
        folder: str | os.PathLike[str],
        format: str = "saved_model",
        *,
        overwrite: bool = False,
        probe: Any = None,
    ) -> Path:
        """Writes what `tf1train export --raw` does, and returns its folder.

        `probe` is what a call takes, or a file of it. The export is checked on that.
        """
        keywords = {"export_dir": folder, "format": format, "overwrite": overwrite}
        wanted = Export.of(checked(Export.options(), keywords))
        try:
            with console.showing_log():
                self._export(wanted, probe)
        except OSError as error:
            raise UserError(str(error), file=error.filename, cause=error.strerror) from error
        return wanted.folder

    def _export(self, wanted: Export, probe: Any) -> dict[str, Any]:
        from tf1train.serving import converting, export_files, raw_export
        from tf1train.serving.function import Function

        converting.require_converter(wanted.format)
        files = list(self._files)
        if isinstance(probe, str | os.PathLike):
            files.append(path := Path(probe).expanduser())
            probe = named_arrays.read(path)
        sample = None if probe is None else self._function.checked(probe)
        with export_files.replacing(
            wanted.folder, lambda: files, overwrite=wanted.overwrite
        ) as output:
            frozen = self._function.frozen()
            return raw_export.write_function(
                output,
                Function(**vars(frozen), specs=self.inputs),
                format=wanted.format,
                source=self._function,
                results=self.outputs,
                sample=sample,
            )

    def __repr__(self) -> str:
        return f"<GraphModel {str(self.path)!r}, {self._summary()}>"

    def _summary(self) -> str:
        given, taken = (some_of(list(ends), 6) for ends in (self.inputs, self.outputs))
        changes = map(printable, self.changes)
        return "; ".join([f"from {given or 'nothing'} to {taken}", *changes])


def export_raw(trained: Trained, options: CommandOptions) -> dict[str, Any]:
    """Returns the types and shapes of the export's `inputs` and `outputs`."""
    model = GraphModel(trained, options)
    logger.info("Graph: %s, %s.", printable(model.path.name), model._summary())
    return model._export(options.export, options.raw.probe)


def predict_raw(trained: Trained, inputs: str, options: CommandOptions) -> dict[str, Any]:
    """Runs the model on the arrays in a file. Returns the type and shape of each that it wrote."""
    source, target = Path(inputs).expanduser(), Path(options.raw.output or "").expanduser()
    if target.is_dir():
        raise OptionError(f"--output must name a file, and {target} is a folder.")
    arrays = named_arrays.read(source)
    model = GraphModel(trained, options)
    outputs.refuse_inputs([target], lambda: [source, *model._files])
    if named_arrays.is_for_one(target) and len(model.outputs) > 1:
        raise OptionError(
            f"The model has {len(model.outputs)} outputs. Give --output an .npz file."
        )
    logger.info("Graph: %s, %s.", printable(model.path.name), model._summary())
    results = model(arrays)
    named_arrays.write(target, results)
    return {
        name: {"dtype": model.outputs[name].dtype.name, "shape": list(array.shape)}
        for name, array in results.items()
    }
