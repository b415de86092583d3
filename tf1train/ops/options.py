"""The sampler's plain arguments, checked without TensorFlow."""

import operator
from typing import Any

# In the order of `Padding` in csrc/sampler/problem.h.
PADDINGS = ("zeros", "border", "reflection", "legacy")
# float32 counts pixels exactly up to here.
MAX_SIDE = 2**24


def resolve_padding(padding: str, *, align_corners: bool, legacy: bool = False) -> str:
    """Returns one of PADDINGS: to the kernels, `legacy` is a fourth way to treat the edge."""
    if padding not in PADDINGS[:-1]:
        raise ValueError(f"padding must be 'zeros', 'border' or 'reflection', not {padding!r}.")
    if legacy and (padding != "zeros" or align_corners):
        raise ValueError("legacy=True has its own edges: leave padding and align_corners unset.")
    return "legacy" if legacy else padding


def check_impl(impl: str) -> None:
    if impl not in ("auto", "native", "reference"):
        raise ValueError(f"impl must be 'auto', 'native' or 'reference', not {impl!r}.")


def size_pair(out_size: Any) -> tuple[Any, Any]:
    try:
        height, width = out_size
    except (TypeError, ValueError):
        raise ValueError(f"out_size must be (height, width), not {out_size!r}.") from None
    return height, width


def checked_side(side: Any) -> int:
    try:
        pixels = operator.index(side)
    except TypeError:
        raise ValueError(f"out_size must hold integers, not {side!r}.") from None
    if not 1 <= pixels <= MAX_SIDE:
        raise ValueError(f"out_size must hold sides from 1 to {MAX_SIDE}, not {pixels}.")
    return pixels
