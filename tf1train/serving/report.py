"""One self-contained HTML page about an evaluation, with its tables as CSV beside it."""

import collections
import html
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf1train.data import images
from tf1train.data.bad_examples import BadExampleError
from tf1train.data.split import Split
from tf1train.data.types import Array
from tf1train.serving import charts
from tf1train.serving.tables import printable, write_csv

_LARGEST_MATRIX_TABLE = 30
_SHOWN_MISTAKES = 48
_SHOWN_CONFUSIONS = 25
_THUMBNAIL = 192
_STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1d232a;background:#fff;max-width:1120px;
 margin:2em auto;padding:0 1em}
h1{font-size:1.5em;overflow-wrap:anywhere} h2{font-size:1.15em;margin:2em 0 .3em}
p{margin:.3em 0 .8em;color:#4a545e} a{color:#2166ac}
.row{display:flex;flex-wrap:wrap;gap:1em 1.2em;align-items:flex-start}
svg{width:360px;max-width:100%;font-size:11px} svg text{fill:#4a545e}
svg .title{font-size:13px;font-weight:600} svg .grid{stroke:#e3e7eb}
svg .train{stroke:#2166ac;fill:#2166ac} svg .validation{stroke:#cb471a;fill:#cb471a}
svg polyline[class]{fill:none;stroke-width:1.6} svg text[class]{stroke:none}
.scroll{max-height:600px;max-width:100%;width:fit-content;overflow:auto}
table{border-collapse:collapse;font-variant-numeric:tabular-nums}
td,th{padding:.2em .7em;text-align:right;border-bottom:1px solid #e3e7eb}
.scroll thead th{position:sticky;top:0;background:#fff}
.name{text-align:left;max-width:15em;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
.matrix{overflow-x:auto} .matrix td{min-width:2em;padding:.25em .2em;text-align:center;
 border:1px solid #e3e7eb;font-size:13px} .matrix th{border:0;font-weight:400}
.matrix thead th{vertical-align:bottom;padding:.3em 0;text-align:center}
.matrix thead span{display:inline-block;writing-mode:vertical-rl;rotate:180deg;max-height:10em}
.heat{width:500px;max-width:100%;image-rendering:pixelated;border:1px solid #c9d0d6}
figure{margin:0;width:168px;font-size:13px} figure div{max-width:100%!important}
figure img{width:168px;height:168px;object-fit:contain;background:#f1f3f5;display:block}
figure small{color:#66707a}
"""


def write_report(
    report_dir: str | os.PathLike[str],
    *,
    title: str,
    class_names: Sequence[str],
    split: Split,
    indices: Array,
    labels: Array,
    predictions: Array,
    confidences: Array,
    metrics: Sequence[Mapping[str, Any]],
) -> Path:
    """Writes `index.html`, whose path it returns, and three CSV files.

    The arrays have a row for each scored example, and `indices` are its places in `split`.
    `metrics` are the lines of the run's metrics.jsonl.
    """
    folder = Path(report_dir).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    labels, predictions = labels.astype(np.int64), predictions.astype(np.int64)
    pairs = collections.Counter(zip(labels.tolist(), predictions.tolist(), strict=True))
    classes = _per_class(class_names, labels, predictions)
    wrong = np.flatnonzero(labels != predictions)
    mistakes = [
        (int(indices[i]), class_names[labels[i]], class_names[predictions[i]], confidences[i])
        for i in wrong[np.argsort(-confidences[wrong], kind="stable")]
    ]

    header = ["class", "count", "predicted", "correct", "precision", "recall"]
    write_csv(folder / "per_class.csv", [header, *classes])
    write_csv(folder / "confusion.csv", _matrix_rows(class_names, labels, predictions))
    write_csv(
        folder / "mistakes.csv",
        [
            ["path", "label", "prediction", "confidence"],
            *([split.describe(i), *names, round(float(p), 6)] for i, *names, p in mistakes),
        ],
    )

    right = len(labels) - len(wrong)
    page = [
        '<!doctype html><html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width,initial-scale=1">',
        '<meta http-equiv="Content-Security-Policy"',
        " content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">",
        f"<title>{_escape(title)}</title><style>{_STYLE}</style></head><body>",
        f"<h1>{_escape(title)}</h1>",
        f"<p>Top-1 <b>{right / max(len(labels), 1):.2%}</b>: {right:,} of {len(labels):,} examples"
        f" right, in {len(class_names):,} classes.</p>",
        _curves(metrics),
        _confusion(class_names, pairs, labels, predictions),
        _class_table(classes),
        _gallery(mistakes, split),
        "</body></html>",
    ]
    (folder / "index.html").write_text("\n".join(page), encoding="utf-8")
    return folder / "index.html"


def _per_class(class_names: Sequence[str], labels: Array, predictions: Array) -> list[list[Any]]:
    """Precision and recall are None where they would be 0/0."""
    columns = (
        np.bincount(values, minlength=len(class_names)).tolist()
        for values in (labels, predictions, labels[labels == predictions])
    )
    return [
        [name, count, said, right, *(round(right / n, 6) if n else None for n in (said, count))]
        for name, count, said, right in zip(class_names, *columns, strict=True)
    ]


def _matrix_rows(names: Sequence[str], labels: Array, predictions: Array) -> Iterable[list[Any]]:
    yield ["label \\ prediction", *names]
    for label, name in enumerate(names):
        yield [name, *np.bincount(predictions[labels == label], minlength=len(names)).tolist()]


def _curves(metrics: Sequence[Mapping[str, Any]]) -> str:
    def points(split: str, key: str) -> charts.Points:
        # Steps that a resume repeated appear twice, and the later line counts.
        by_step = {
            line.get("step"): line.get(key) for line in metrics if line.get("split") == split
        }
        pairs: Iterable[tuple[Any, Any]] = by_step.items()
        return sorted(
            p for p in pairs if all(isinstance(v, int | float) and math.isfinite(v) for v in p)
        )

    titles = {"loss": "Loss", "top1": "Top-1", "learning_rate": "Learning rate"}
    drawn = "".join(
        charts.line_chart(title, {split: points(split, key) for split in ("train", "validation")})
        for key, title in titles.items()
    )
    body = f'<div class="row">{drawn}</div>' if drawn else "<p>This checkpoint has no history.</p>"
    return "<h2>Training curves</h2>" + body


def _confusion(
    names: Sequence[str],
    pairs: collections.Counter[tuple[int, int]],
    labels: Array,
    predictions: Array,
) -> str:
    head = (
        "<h2>Confusion matrix</h2><p>Rows are labels and columns are predictions. Blue is right "
        f"and red is wrong, shaded by the share of the row. {_link('confusion.csv')}</p>"
    )
    if len(names) <= _LARGEST_MATRIX_TABLE:
        return head + _matrix_table(names, pairs, np.bincount(labels, minlength=len(names)))
    picture = charts.data_url(charts.heat_map(len(names), labels, predictions), "png")
    commonest = [(a, b, n) for (a, b), n in pairs.most_common() if a != b][:_SHOWN_CONFUSIONS]
    rows = [[names[label], names[prediction], n] for label, prediction, n in commonest]
    table = _table(["Most confused: label", "prediction", "count"], rows) if rows else ""
    return (
        f'{head}<div class="row"><img class="heat" alt="The matrix" src="{picture}">{table}</div>'
    )


def _matrix_table(names: Sequence[str], pairs: Mapping[tuple[int, int], int], totals: Array) -> str:
    def cell(label: int, prediction: int) -> str:
        count = pairs.get((label, prediction))
        if not count:
            return "<td></td>"
        strength = 0.08 + 0.92 * count / totals[label]
        red, green, blue = charts.RIGHT_COLOUR if label == prediction else charts.WRONG_COLOUR
        ink = ";color:#fff" if strength > 0.65 else ""
        return f'<td style="background:rgba({red},{green},{blue},{strength:.2f}){ink}">{count}</td>'

    head = "".join(f"<th>{_name('span', name)}</th>" for name in names)
    rows = "".join(
        f"<tr>{_name('th', name)}{''.join(cell(label, p) for p in range(len(names)))}</tr>"
        for label, name in enumerate(names)
    )
    return f'<div class="matrix"><table><thead><tr><th></th>{head}</tr></thead>{rows}</table></div>'


def _class_table(classes: Sequence[Sequence[Any]]) -> str:
    rows = sorted(classes, key=lambda row: math.inf if row[-1] is None else row[-1])
    note = f"<p>The lowest recall comes first. {_link('per_class.csv')}</p>"
    header = ["class", "examples", "predicted", "right", "precision", "recall"]
    return "<h2>Precision and recall</h2>" + note + _table(header, rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def cell(value: str | float | None) -> str:
        if isinstance(value, str):
            return _name("td", value)
        text = "–" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.1%}"
        return f"<td>{text}</td>"

    head = "".join(
        _name("th", title) if isinstance(value, str) else f"<th>{title}</th>"
        for title, value in zip(header, rows[0], strict=True)
    )
    body = "\n".join(f"<tr>{''.join(map(cell, row))}</tr>" for row in rows)
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead>{body}</table></div>'


def _gallery(mistakes: Sequence[tuple[int, str, str, float]], split: Split) -> str:
    figures = []
    for index, label, prediction, confidence in mistakes[:_SHOWN_MISTAKES]:
        where = split.describe(index)
        try:
            source = charts.data_url(images.thumbnail(split.read(index), _THUMBNAIL), "jpeg")
        except BadExampleError:
            source = "data:,"
        figures.append(
            f'<figure><img alt="{_escape(where)}" title="{_escape(where)}" src="{source}">'
            f"<figcaption><b>{_name('div', f'{confidence:.1%} {prediction}')}</b>"
            f"{_name('div', f'label: {label}')}"
            f"<small>{_name('div', os.path.basename(where))}</small></figcaption></figure>"
        )
    note = f"{len(figures)} of {len(mistakes):,}. Wrong labels tend to show up here."
    return (
        f"<h2>Most confident mistakes</h2><p>{note if mistakes else 'There are none.'} "
        f'{_link("mistakes.csv")}</p><div class="row">{"".join(figures)}</div>'
    )


def _name(tag: str, text: str) -> str:
    """Text that is cut short if it is long, and shown whole on hovering."""
    return f'<{tag} class="name" title="{_escape(text)}">{_escape(text)}</{tag}>'


def _link(file: str) -> str:
    return f'<a href="{file}">{file}</a>'


def _escape(text: str) -> str:
    return html.escape(printable(text))
