"""Whether an export's outputs are those of its source."""

import dataclasses
import re
from collections.abc import Collection, Sequence

import numpy as np

from tf1train.errors import UserError
from tf1train.graph_import.wiring import Wiring
from tf1train.serving.function import DEFAULT_SIGNATURE, Arrays, Function

# Of the range of an output's values, and of their size, which rounding errors follow.
_OF_THE_RANGE, _OF_THE_SIZE = 1e-3, 1e-5
# After these ops a rounding error can decide a near tie, which changes a few values altogether.
_DECIDES = re.compile(r"ArgM(ax|in)|TopK.*|.*NonMaxSuppression.*|Round|Rint|Floor|Ceil|.*Quant.*")
_SHARE_OF_TIES = 0.02


@dataclasses.dataclass(frozen=True)
class Probe:
    given: Arrays
    expected: Arrays
    signature: str = DEFAULT_SIGNATURE


def refuse_divergence(probes: Sequence[Probe]) -> None:
    """For a classifier, whose NaN any export would repeat."""
    if not any(np.isfinite(probe.expected["probabilities"]).any() for probe in probes):
        raise UserError(
            "The model's output for a test picture is not finite: its run has diverged."
        )


def outputs_with_ties(function: Function) -> set[str]:
    graph = Wiring(function.graph_def)
    return {
        name
        for name, tensor in function.outputs.items()
        if any(_DECIDES.fullmatch(n.op) for n in graph.with_called(graph.upstream([tensor])))
    }


def mismatch(
    probes: Sequence[Probe], results: Sequence[Arrays], with_ties: Collection[str] = ()
) -> tuple[str, str] | None:
    """The first output that differs, and how it does, in words."""
    for name in probes[0].expected:
        pairs = [
            (probe.expected[name], result[name])
            for probe, result in zip(probes, results, strict=True)
            if name in probe.expected
        ]
        for expected, found in pairs:
            if (found.shape, found.dtype) != (expected.shape, expected.dtype):
                return name, f"is {_form(found)} instead of {_form(expected)}"
        expected, found = (np.concatenate([p[side].ravel() for p in pairs]) for side in (0, 1))
        wrong = np.concatenate([_wrong(*pair).ravel() for pair in pairs])
        if wrong.sum() > (name in with_ties) * _SHARE_OF_TIES * wrong.size:
            at = wrong.argmax()
            return name, (
                f"differs in {wrong.sum():,} of {wrong.size:,} values, as in {found[at]!s} for "
                f"{expected[at]!s}"
            )
    return None


def differs(one: np.ndarray, other: np.ndarray) -> bool:
    """By so much that the comparison would not take one for the other."""
    return one.shape != other.shape or bool(_wrong(one, other).any())


def _wrong(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    if expected.dtype.kind not in "fc":
        return np.asarray(expected != found)
    finite = expected[np.isfinite(expected)]
    margin = 0.0
    if finite.size:
        size = float(np.abs(finite).max())
        spread = size if finite.size == 1 else 2 * float(np.abs(finite - finite.mean()).max())
        rounding = max(_OF_THE_SIZE, 4 * float(np.finfo(expected.dtype).eps))
        margin = _OF_THE_RANGE * min(spread, size) + rounding * size
    return np.asarray(~np.isclose(found, expected, 0, margin, equal_nan=True))


def _form(values: np.ndarray) -> str:
    return f"{values.dtype.name} {list(values.shape)}"
