"""Checks the arrays that a user gives a function, and converts them where nothing is lost."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.errors import UserError
from tf1train.graph_import.values import Given
from tf1train.io.text import described_array, printable, some_lines

Specs = Mapping[str, tf.TensorSpec]


def checked(given: Any, specs: Specs, fixed: Given) -> dict[str, np.ndarray]:
    """`given` has values by name, or is the only input's. `fixed` ones may be repeated in it."""
    if not isinstance(given, Mapping):
        names = {name.rpartition("/")[0] if _is_sparse(given) else name for name in specs}
        if len(names) != 1:
            raise UserError(f"Give each array under its input's name. {_listed(specs)}")
        given = {names.pop(): given}
    named: dict[str, Any] = {}
    for key, value in given.items():
        name = str(key).removesuffix(":0")
        parts = _sparse_parts(name, value, specs) if _is_sparse(value) else {name: value}
        if twice := parts.keys() & named.keys():
            raise UserError(f"The input {printable(min(twice))} is given twice.")
        named |= parts
    for name in [name for name in named if name not in specs]:
        _refuse_unless_fixed(name, named.pop(name), specs, fixed)
    if missing := [name for name in specs if name not in named]:
        raise UserError(f"The input {printable(missing[0])} has no array. {_listed(specs)}")
    return {name: _converted(name, named[name], spec) for name, spec in specs.items()}


def described(spec: tf.TensorSpec) -> str:
    return described_array(
        spec.dtype.name, None if spec.shape.rank is None else spec.shape.as_list()
    )


def _listed(specs: Specs) -> str:
    if not specs:
        return "The model has no inputs."
    lines = [f"{name}: {described(spec)}" for name, spec in specs.items()]
    return f"The inputs are:{some_lines(lines, 20)}"


def _refuse_unless_fixed(name: str, value: Any, specs: Specs, fixed: Given) -> None:
    if name not in fixed:
        near = difflib.get_close_matches(name, specs, n=1)
        hint = f" Did you mean {printable(near[0])}?" if near else ""
        raise UserError(f"The model has no input {name!r}.{hint} {_listed(specs)}")
    meant = fixed[name].decode() if isinstance(fixed[name], bytes) else fixed[name]
    if not (np.array_equal(value, fixed[name]) or np.array_equal(value, meant)):
        raise UserError(
            printable(f"{name} is set to {meant}. To feed it, name it among the model's inputs.")
        )


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "dense_shape") or hasattr(value, "tocoo")


def _sparse_parts(name: str, value: Any, specs: Specs) -> dict[str, Any]:
    """Of TensorFlow's sparse tensors, or SciPy's. A placeholder calls its third part `shape`."""
    if hasattr(value, "tocoo"):
        # TensorFlow's ops expect the entries row by row, and each once.
        matrix = value.tocoo(copy=True)
        matrix.sum_duplicates()
        parts = (np.stack([matrix.row, matrix.col], 1), matrix.data, matrix.shape)
    else:
        parts = (value.indices, value.values, value.dense_shape)
    names = [f"{name}/{part}" for part in ("indices", "values", "dense_shape", "shape")]
    known = {key: part for key, part in zip(names, (*parts, parts[2]), strict=True) if key in specs}
    if not known:
        raise UserError(f"The model has no sparse input {name!r}. {_listed(specs)}")
    return known


def _converted(name: str, value: Any, spec: tf.TensorSpec) -> np.ndarray:
    wanted = f"The input {printable(name)} takes {described(spec)}"
    try:
        # NumPy's own strings would lose the zeros at the end of a file's bytes.
        array = np.asarray(value, object if spec.dtype == tf.string else None)
    except ValueError:
        raise UserError(f"{wanted}, but its rows differ in length.") from None
    if not spec.shape.is_compatible_with(array.shape):
        lacks_a_batch = spec.shape.rank and spec.shape.is_compatible_with([1, *array.shape])
        hint = " For one example, add an axis in front." if lacks_a_batch else ""
        raise UserError(f"{wanted}, but its array has the shape {list(array.shape)}.{hint}")
    if spec.dtype == tf.string:
        if not all(isinstance(item, str | bytes) for item in array.flat):
            raise UserError(f"{wanted}, but its array holds more than text and bytes.")
        return array
    kind = np.dtype(spec.dtype.as_numpy_dtype)
    if array.dtype == kind:
        return array
    if array.dtype.kind in "OSUMm":
        raise UserError(f"{wanted}, but its array holds no numbers ({array.dtype}).")
    if array.dtype.kind == "c" and kind.kind != "c":
        raise UserError(f"{wanted}, but its array is complex.")
    with np.errstate(all="ignore"):
        converted = array.astype(kind)
    rounds = spec.dtype.is_floating or spec.dtype.is_complex
    if rounds and array.dtype.kind not in "iu":
        changed = np.isfinite(array) & ~np.isfinite(converted)
    else:
        changed = converted.astype(kind[0] if kind.names else kind) != array
    if changed.any():
        example = array[changed].flat[0]
        raise UserError(f"{wanted}, which cannot hold the {example} in its {array.dtype} array.")
    return converted
