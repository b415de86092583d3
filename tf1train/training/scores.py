"""From logits to a result for each example, and from those to the figures that are reported."""

from collections.abc import Iterable
from typing import Any

import numpy as np

ROW = np.dtype(
    [
        ("index", np.int64),
        ("label", np.int32),
        ("prediction", np.int32),
        # How many classes come before the right one.
        ("rank", np.int32),
        ("confidence", np.float64),
        ("loss", np.float64),
        # The last class's logit minus the first's: a two-class detector's score.
        ("margin", np.float64),
    ]
)


def score(logits: np.ndarray, labels: np.ndarray, indices: np.ndarray) -> np.ndarray:
    rows = np.zeros(len(labels), ROW)
    with np.errstate(invalid="ignore"):
        shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    total = np.exp(shifted).sum(1)
    own = np.take_along_axis(shifted, labels[:, None], 1)
    # Of equal logits the first wins, as in argmax. NaN logits put the right class last.
    behind = (shifted < own) | ((shifted == own) & (np.arange(logits.shape[1]) >= labels[:, None]))
    rows["rank"] = np.where(np.isnan(total), np.iinfo(np.int32).max, (~behind).sum(1))
    rows["index"], rows["label"], rows["prediction"] = indices, labels, logits.argmax(1)
    rows["confidence"], rows["loss"] = 1 / total, np.log(total) - own[:, 0]
    rows["margin"] = shifted[:, -1] - shifted[:, 0]
    return rows


def totals(rows: np.ndarray) -> list[float]:
    """Sums that add up across hosts."""
    ranks = rows["rank"]
    return [len(rows), float(rows["loss"].sum()), int((ranks < 1).sum()), int((ranks < 5).sum())]


def figures(per_host: Iterable[list[float]]) -> dict[str, Any]:
    count, loss, top1, top5 = (sum(column) for column in zip(*per_host, strict=True))
    return {"count": count, "loss": loss / count, "top1": top1 / count, "top5": top5 / count}


def detector_figures(rows: np.ndarray) -> dict[str, float]:
    """The least mean of the false-alarm and miss rates (P_E), and the area under the ROC curve.

    Class 1 is what is detected. The result is empty unless both classes are present.
    """
    negatives, positives = (np.sort(rows["margin"][rows["label"] == label]) for label in (0, 1))
    if not len(negatives) or not len(positives):
        return {}
    thresholds = np.append(np.unique(rows["margin"]), np.inf)
    false_alarms = 1 - np.searchsorted(negatives, thresholds) / len(negatives)
    misses = np.searchsorted(positives, thresholds) / len(positives)
    below = np.searchsorted(negatives, positives, "left") + np.searchsorted(
        negatives, positives, "right"
    )
    return {
        "p_e": float(((false_alarms + misses) / 2).min()),
        "auc": float(below.mean() / 2 / len(negatives)),
    }
