"""The tables that sum up a comparison. The terminal and the report show the same ones."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from facefit.evaluation.detection import DetectionEvaluation
from facefit.evaluation.figures import Evaluation
from facefit.evaluation.metrics import Interval

Row = dict[str, str]
_NOTHING = "-"
_FALSE_LIMITS = (0.02, 0.05, 0.1, 0.2, 0.5)


class Summary(NamedTuple):
    title: str
    rows: list[Row]


def summaries(results: Mapping[str, Evaluation]) -> Iterator[Summary]:
    """The overview, and then each breakdown that the labels allow."""
    first, overview, intervals = next(iter(results.values())), [], []
    unit, any_missed = first.scores.main_unit, any(each.missed for each in results.values())
    for name, whole in results.items():
        for split, figures in (whole.by_split | {"all": whole}).items():
            row = {"model": name, "split": split, "faces": str(figures.faces)}
            row |= {"missed": str(figures.missed)} if any_missed else {}
            errors = {f"{normaliser} NME": nme for normaliser, nme in figures.nme.items()}
            errors = errors or {unit: figures.error.value}
            row |= {title: _shown(error, ".2f") for title, error in errors.items()}
            row |= {"AUC": _shown(figures.auc.value, ".3f"), "failed": _shown(figures.failure_rate.value, ".1%")}
            overview.append(row | {"ms": _shown(whole.milliseconds, ".2f"), "MB": _shown(whole.megabytes, ".1f")})
            row = {"model": name, "split": split, "error": _span(figures.error, ".2f")}
            row |= {"AUC": _span(figures.auc, ".3f"), "failed": _span(figures.failure_rate, ".1%")}
            if len(results) > 1:
                row["error less the first's"] = _NOTHING if whole is first else _span(figures.difference, "+.2f")
            intervals.append(row)
    yield Summary("Mean errors", overview)
    yield Summary(f"95% intervals; errors in {unit}", intervals)
    breakdowns: dict[str, Callable[[Evaluation], dict[str, Interval]]] = {
        "Pose error in degrees": lambda each: each.pose,
        f"By difficulty (faces), in {unit}": lambda each: {
            f"{kind} ({on.faces})": on.error for kind, on in each.by_difficulty.items()
        },
        f"By part of the face, in {unit}": lambda each: each.by_part,
    }
    for title, errors_of in breakdowns.items():
        if any(not np.isnan(error.value) for each in results.values() for error in errors_of(each).values()):
            cells = [{key: _with_margin(error) for key, error in errors_of(each).items()} for each in results.values()]
            yield Summary(title, [{"model": name} | row for name, row in zip(results, cells, strict=True)])


def detection_summaries(results: Mapping[str, DetectionEvaluation]) -> Iterator[Summary]:
    overview, curves = [], []
    for name, each in results.items():
        row = {"model": name, "photos": str(each.photos), "faces": str(each.faces)}
        row |= {"found": _with_margin(each.recall, ".1%"), "false a photo": _with_margin(each.false_per_photo, ".3f")}
        overview.append(row | {"AP": _shown(each.average_precision, ".3f"), "ms": _shown(each.milliseconds, ".2f")})
        curves.append({"model": name} | {f"{limit:g}": f"{each.curve.recall_at(limit):.1%}" for limit in _FALSE_LIMITS})
    yield Summary("At each one's own threshold", overview)
    if each.faces:
        yield Summary("Found, with at most so many false positives a photo", curves)


def _shown(value: float, style: str) -> str:
    return _NOTHING if np.isnan(value) else format(value, style)


def _span(interval: Interval, style: str) -> str:
    return _NOTHING if np.isnan(interval.low) else f"{interval.low:{style}} to {interval.high:{style}}"


def _with_margin(interval: Interval, style: str = ".2f") -> str:
    margin = "" if np.isnan(interval.high) else f" ±{interval.high - interval.value:{style}}"
    return _shown(interval.value, style) + margin
