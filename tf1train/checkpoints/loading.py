"""Puts stored values into a graph's variables, and explains those that do not fit."""

import dataclasses
import difflib
import logging
import os
from collections.abc import Collection, Mapping, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from tf1train.checkpoints.finding import read_checkpoint
from tf1train.errors import CheckpointError
from tf1train.graphs import OPTIONAL_VARIABLES, PER_HOST_VARIABLES

logger = logging.getLogger(__name__)

Values = Mapping[str, np.ndarray]
_LISTED = 8


@dataclasses.dataclass(frozen=True)
class Match:
    """The names of a graph's variables, by how they fit the stored ones."""

    loaded: list[str]
    missing: list[str]
    other_shape: list[str]


def rename(values: Values, scope_map: Mapping[str, str] | None) -> dict[str, np.ndarray]:
    """Replaces the longest stored scope of `scope_map` that each name lies in."""
    scopes = {old.strip("/"): new.strip("/") for old, new in (scope_map or {}).items()}
    renamed = {}
    for name, value in values.items():
        old = max((scope for scope in scopes if in_scope(name, scope)), key=len, default=None)
        if old is not None and name != tf.GraphKeys.GLOBAL_STEP:
            name = f"{scopes[old]}/{name[len(old) :].lstrip('/')}".strip("/")
        renamed[name] = value
    return renamed


def in_scope(name: str, scope: str) -> bool:
    scope = scope.strip("/")
    return not scope or name == scope or name.startswith(scope + "/")


def match(variables: Sequence[tf.Variable], values: Values) -> Match:
    result = Match([], [], [])
    for variable in variables:
        name = variable.op.name
        if name not in values:
            result.missing.append(name)
        elif variable.shape.is_compatible_with(values[name].shape):
            result.loaded.append(name)
        else:
            result.other_shape.append(name)
    return result


def assign(sess: tf.Session, variables: Sequence[tf.Variable], values: Values) -> None:
    """Feeds the variables' initialisers, which adds no op to the graph."""
    chosen = [variable for variable in variables if variable.op.name in values]
    feed = {
        v.initializer.inputs[1]: values[v.op.name].astype(v.dtype.as_numpy_dtype, copy=False)
        for v in chosen
    }
    sess.run([variable.initializer for variable in chosen], feed)


def restore(
    sess: tf.Session,
    variables: Sequence[tf.Variable],
    values: Values,
    source: object,
    *,
    exclude_scopes: Collection[str] = (),
) -> None:
    """Sets every variable. Only optional or excluded ones may be missing; they are initialised."""
    values = {
        name: value
        for name, value in values.items()
        if not any(in_scope(name, scope) for scope in exclude_scopes)
    }
    for variable in sess.graph.get_collection(PER_HOST_VARIABLES):
        rows, hosts = values.get(variable.op.name), variable.shape[0]
        if rows is not None and len(rows) != hosts:
            values[variable.op.name] = np.repeat(rows.mean(0, keepdims=True), hosts, axis=0)
    found = match(variables, values)
    optional = _training_state(sess.graph)
    required = [
        name
        for name in found.missing
        if name not in optional and not any(in_scope(name, scope) for scope in exclude_scopes)
    ]
    if required or found.other_shape:
        details = _describe(found.other_shape + required, variables, values)
        raise CheckpointError(
            f"{source} does not fit the model:{details}\nCheck the model and its options. "
            "Scopes can be renamed (scope_map) or left out (exclude_scopes)."
        )
    assign(sess, variables, values)
    if found.missing:
        logger.warning("Not restored, so starting afresh: %s.", _abridge(found.missing))
        sess.run([v.initializer for v in variables if v.op.name in found.missing])


def warm_start(
    sess: tf.Session,
    source: str | os.PathLike[str] | Values,
    *,
    scope_map: Mapping[str, str] | None = None,
    exclude_scopes: Collection[str] = (),
) -> Match:
    """Loads the model variables that a checkpoint, or a dict of arrays, has in the right shape.

    The global step and the optimizer's state are left alone. `scope_map` maps stored scopes to the
    graph's. It logs what was and was not loaded, and fails if nothing was.
    """
    values = rename(
        source if isinstance(source, Mapping) else read_checkpoint(source)[1], scope_map
    )
    skipped = _training_state(sess.graph)
    variables = [
        variable
        for variable in sess.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        if variable.op.name not in skipped
        and not any(in_scope(variable.op.name, scope) for scope in exclude_scopes)
    ]
    found = match(variables, values)
    if not found.loaded:
        details = _describe(found.other_shape + found.missing, variables, values)
        raise CheckpointError(f"No variable of the warm start fits the model:{details}")
    assign(sess, variables, {name: values[name] for name in found.loaded})
    logger.info("Warm start: loaded %d of %d variables.", len(found.loaded), len(variables))
    for names, problem in (
        (found.missing, "are missing"),
        (found.other_shape, "have another shape"),
    ):
        if names:
            details = _describe(names, variables, values)
            logger.info("%d %s, and keep their initial values:%s", len(names), problem, details)
    return found


def _training_state(graph: tf.Graph) -> set[str]:
    keys = (OPTIONAL_VARIABLES, PER_HOST_VARIABLES, tf.GraphKeys.GLOBAL_STEP)
    names = {variable.op.name for key in keys for variable in graph.get_collection(key)}
    return names | {tf.GraphKeys.GLOBAL_STEP}


def _describe(names: Sequence[str], variables: Sequence[tf.Variable], values: Values) -> str:
    shapes = {variable.op.name: variable.shape for variable in variables}
    unclaimed = [name for name in values if name not in shapes]
    lines = []
    for name in names[:_LISTED]:
        if name in values:
            found = f"stored as {list(values[name].shape)}"
        else:
            nearest = difflib.get_close_matches(name, unclaimed, n=2, cutoff=0.3)
            listed = ", ".join(f"{near} {list(values[near].shape)}" for near in nearest)
            found = "not stored" + (f"; nearest are {listed}" if nearest else "")
        lines.append(f"\n  {name} {shapes[name].as_list()}: {found}")
    if len(names) > _LISTED:
        lines.append(f"\n  and {len(names) - _LISTED} more")
    return "".join(lines)


def _abridge(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
