"""The tables that sum up a comparison. The terminal and the report show the same ones."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from facefit.compute.kernel import Array, Doubles
from facefit.evaluation.metrics import Estimate, known_mean, mean_of, share_of
from facefit.evaluation.scores import FAILURE, Scores
from facefit.io.datasets import Dataset
from facefit.io.labels import ANGLES, DIFFICULTIES

Row = dict[str, str]
_NOTHING = "-"


class Summary(NamedTuple):
    title: str
    rows: list[Row]


def summaries(all_scores: Sequence[Scores], dataset: Dataset) -> Iterator[Summary]:
    """The overview, and then each breakdown that the labels allow."""
    splits, unit = _splits(dataset), all_scores[0].main_unit
    any_missed = any(each.answers.missed.any() for each in all_scores)
    pairs = [(scores, name, chosen) for scores in all_scores for name, chosen in splits.items()]
    yield Summary("Mean errors", [_overview(*pair, any_missed) for pair in pairs])
    first = all_scores[0] if len(all_scores) > 1 else None
    yield Summary(f"95% intervals; errors in {unit}", [_intervals(*pair, first) for pair in pairs])

    def breakdown(title: str, columns: Sequence[dict[str, Doubles]]) -> Iterator[Summary]:
        if any(not np.isnan(errors).all() for each in columns for errors in each.values()):
            cells = ({name: _with_margin(mean_of(errors)) for name, errors in each.items()} for each in columns)
            yield Summary(title, [{"model": scores.name} | row for scores, row in zip(all_scores, cells, strict=True)])

    angles = [
        dict(zip(ANGLES, each.angle_errors.T, strict=True)) | {"mean": each.angle_errors.mean(1)} for each in all_scores
    ]
    yield from breakdown("Pose error in degrees", angles)
    kinds = _difficulties(dataset)
    by_kind = [{name: each.main_errors[chosen] for name, chosen in kinds.items()} for each in all_scores]
    yield from breakdown(f"By difficulty (faces), in {unit}", by_kind)
    yield from breakdown(f"By part of the face, in {unit}", [each.part_errors() for each in all_scores])


def _splits(dataset: Dataset) -> dict[str, Array]:
    splits = np.array([face.split or "" for face in dataset.faces])
    names = sorted(set(splits.tolist()), key=lambda name: (-np.count_nonzero(splits == name), name))
    return {name: splits == name for name in names if len(names) > 1} | {"all": np.ones(len(splits), np.bool_)}


def _difficulties(dataset: Dataset) -> dict[str, Array]:
    kinds = {name: np.array([name in face.difficulties for face in dataset.faces]) for name in DIFFICULTIES.values()}
    if not np.any(list(kinds.values())):
        return {}
    kinds = {"none": ~np.any(list(kinds.values()), axis=0)} | kinds
    return {f"{name} ({chosen.sum()})": chosen for name, chosen in kinds.items() if chosen.any()}


def _area_and_failures(scores: Scores, chosen: Array) -> tuple[Estimate, Estimate]:
    outcomes = scores.outcomes[chosen]
    if np.isnan(scores.main_errors).all() and not scores.answers.missed.all():  # It does not give what is measured.
        outcomes = outcomes[:0]
    return mean_of(1 - np.minimum(outcomes / FAILURE, 1)), share_of(outcomes[~np.isnan(outcomes)] > FAILURE)


def _overview(scores: Scores, split: str, chosen: Array, any_missed: bool) -> Row:
    row = {"model": scores.name, "split": split, "faces": str(chosen.sum())}
    if any_missed:
        row["missed"] = str(scores.answers.missed[chosen].sum())
    means = {f"% of {name}": errors for name, errors in scores.errors.items()} or {scores.main_unit: scores.main_errors}
    row |= {name: _shown(float(known_mean(errors[chosen])), ".2f") for name, errors in means.items()}
    area, failed = _area_and_failures(scores, chosen)
    row |= {"area": _shown(area.value, ".3f"), "failed": _shown(failed.value, ".1%")}
    return row | {"ms": _shown(scores.answers.milliseconds, ".2f"), "MB": _shown(scores.answers.megabytes, ".1f")}


def _intervals(scores: Scores, split: str, chosen: Array, first: Scores | None) -> Row:
    error, (area, failed) = mean_of(scores.main_errors[chosen]), _area_and_failures(scores, chosen)
    row = {"model": scores.name, "split": split, "error": _span(error.within(0, np.inf), ".2f")}
    row |= {"area": _span(area.within(0, 1), ".3f"), "failed": _span(failed, ".1%")}
    if first:  # Face by face, which tells two models apart long before their own intervals part.
        gaps = mean_of((scores.main_errors - first.main_errors)[chosen])
        row["error less the first's"] = _NOTHING if scores is first else _span(gaps, "+.2f")
    return row


def _shown(value: float, style: str) -> str:
    return _NOTHING if np.isnan(value) else format(value, style)


def _span(estimate: Estimate, style: str) -> str:
    return _NOTHING if np.isnan(estimate.low) else f"{estimate.low:{style}} to {estimate.high:{style}}"


def _with_margin(estimate: Estimate) -> str:
    margin = "" if np.isnan(estimate.high) else f" ±{estimate.high - estimate.value:.2f}"
    return _shown(estimate.value, ".2f") + margin
