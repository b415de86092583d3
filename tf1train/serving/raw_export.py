"""Exports any function as it is, beside a file that lists its inputs and outputs."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tensorflow.compat.v1 as tf

from tf1train.errors import UserError
from tf1train.io.outputs import Replacement
from tf1train.io.text import some_of
from tf1train.serving.comparison import Probe
from tf1train.serving.converters import MODEL_FILES
from tf1train.serving.converting import converted
from tf1train.serving.export_files import SIGNATURE_FILE, write_described
from tf1train.serving.function import Arrays, Function
from tf1train.serving.probes import made_up_inputs, telling_outputs

logger = logging.getLogger(__name__)


def write_function(
    output: Replacement,
    function: Function,
    *,
    format: str,
    source: Callable[[Arrays], Arrays],
    results: Mapping[str, tf.TensorSpec],
    sample: Arrays | None,
) -> dict[str, Any]:
    """Returns what `signature.json` says. `sample` takes the place of made-up inputs."""
    samples = made_up_inputs(function) if sample is None else [sample]
    with _in_full_precision():
        probes = [Probe(given, source(given)) for given in samples]
    telling = telling_outputs(probes)
    if not telling:
        raise UserError("The outputs for --probe are empty or not finite, so they check nothing.")
    blank = [
        name
        for name in function.outputs.keys() - telling
        if not any(probe.expected[name].astype(bool).any() for probe in probes)
    ]
    if blank:
        logger.warning(
            "The test inputs left %s empty or zero. To check those too, give others with --probe.",
            some_of(sorted(blank)),
        )
    if format != "saved_model":
        function = _with_ranks(function, probes[0].given)
    model = converted(function, format, probes)
    description = {"inputs": _described(function.specs), "outputs": _described(results)}
    write_described(output, {MODEL_FILES[format]: model}, SIGNATURE_FILE, description)
    return description


@contextlib.contextmanager
def _in_full_precision() -> Iterator[None]:
    """The source may run on a GPU, whose TF32 would pass for a fault of the export."""
    settings = tf.config.experimental
    was_on = settings.tensor_float_32_execution_enabled()
    settings.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        settings.enable_tensor_float_32_execution(was_on)


def _with_ranks(function: Function, given: Arrays) -> Function:
    """The other formats leave only sizes open."""
    specs = {
        name: tf.TensorSpec(spec.shape.with_rank(given[name].ndim), spec.dtype)
        for name, spec in function.specs.items()
    }
    return dataclasses.replace(function, specs=specs)


def _described(specs: Mapping[str, tf.TensorSpec]) -> dict[str, dict[str, object]]:
    return {
        name: {
            "dtype": spec.dtype.name,
            "shape": None if spec.shape.rank is None else spec.shape.as_list(),
        }
        for name, spec in specs.items()
    }
