"""The training record to scale, and a row for each validation fold."""

from itertools import accumulate, pairwise

from millpond.builder.outline import Outline
from millpond.builder.panels.svg import Canvas

_WIDTH, _LEFT, _RIGHT, _HEIGHT, _PITCH = 640, 58, 632, 18, 26
_MOST_RUNS = 200  # Of a fold. More would be narrower than a pixel.
_KEY = {"washout": "washout", "train": "trained on", "run": "validation run", "ahead": "forecast", "spare": "left out"}


def draw(outline: Outline) -> str:
    canvas, plan, record = Canvas(_WIDTH), outline.plan, outline.task.record
    steps, ahead = len(record), -(-outline.source.horizon // outline.framing.stride)
    scale = (_RIGHT - _LEFT) / (steps + ahead)

    def bar(y: float, start: int, stop: int, style: str, height: float = _HEIGHT) -> None:
        canvas.box(_LEFT + start * scale, y, max((stop - start) * scale, 0.7), height, style)

    def row(y: float, label: str, lengths: list[int], style: str) -> None:
        canvas.text(0, y + _HEIGHT / 2, label, "start small")
        for start, stop in pairwise(accumulate(lengths, initial=0)):
            bar(y, start, stop, style)
            if outline.washout:
                bar(y, start, min(stop, start + outline.washout), "washout")

    row(4, "Record", record.lengths.tolist(), "train")
    bar(4, steps, steps + ahead, "ahead")
    for place, fold in enumerate(plan.folds):
        y = 12 + (place + 1) * _PITCH
        row(y, f"Fold {place + 1}", plan.lengths, "spare")
        for span in fold.train:
            bar(y, span.start, span.stop, "train")
        overlap = any(after.start < before.stop for before, after in pairwise(fold.runs))
        for number, run in enumerate(fold.runs[:: 1 + len(fold.runs) // _MOST_RUNS]):
            bar(y + overlap * (number % 3) * _HEIGHT / 3, run.start, run.stop, "run", _HEIGHT / (3 if overlap else 1))
    axis = 12 + (len(plan.folds) + 1) * _PITCH
    digits = 10 ** (len(str((steps + ahead) // 8)) - 1)
    every = next(digits * factor for factor in (1, 2, 5, 10) if (steps + ahead) / (digits * factor) <= 8)
    canvas.path(f"M{_LEFT},{axis}H{_RIGHT}", "line faint")
    canvas.text(0, axis + 14, "Step", "start small note")
    for tick in range(0, steps + ahead + 1, every):
        x = _LEFT + tick * scale
        canvas.path(f"M{x:.1f},{axis}v4", "line faint")
        canvas.text(x, axis + 14, f"{tick:,}", "small note" + " end" * (x > _RIGHT - 16))
    key = {style: text for style, text in _KEY.items() if plan.folds or style not in ("run", "spare")}
    description = f"{steps:,} steps of training data and {len(plan.folds)} validation fold(s)."
    return canvas.markup(axis + 24, description, key) + "".join(
        f'<p class="remark">{each}</p>' for each in _remarks(outline)
    )


def _remarks(outline: Outline) -> list[str]:
    plan, stride = outline.plan, outline.framing.stride
    remarks = {
        f"A step is {stride} rows of data.": stride > 1,
        f"The record has {outline.source.sequences} sequences, laid end to end.": outline.source.sequences > 1,
        "Everything is fixed, so nothing is validated.": not plan.folds,
        f"The folds lie in a sample of {sum(plan.lengths):,} steps.": 0 < sum(plan.lengths) < len(outline.task.record),
    }
    return [text for text, applies in remarks.items() if applies]
