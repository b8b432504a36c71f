"""Every landmark method. A new one is a file with its model and its trainer, and a line in `METHODS`.

Both are given by name and imported when first needed, so that fitting never loads a trainer.
"""

from typing import NamedTuple


class Method(NamedTuple):
    kind: str
    """What model files call its model."""
    model: str
    """A dataclass that is an `Aligner`, as `module:name`."""
    trainer: str
    """A function from `TrainingFaces` and a `Training` to such a model, as `module:name`."""
    options: tuple[str, ...] = ()
    """The fields of `Training` that it reads, beyond those that every method does."""


_LINEAR = "linear-cascade", "facefit.alignment.coupled.linear:LinearCascade", "facefit.training.linear_cascade:train"
_FORESTS = "forest-cascade", "facefit.alignment.classical.forests:ForestCascade"

METHODS = {
    "ccr": Method(*_LINEAR),
    "sdm": Method(*_LINEAR),
    "cr-3dmp": Method(*_LINEAR),
    "deep-ccr": Method(
        "deep-cascade",
        "facefit.alignment.coupled.deep:DeepCascade",
        "facefit.training.networks.deep_cascade:train",
        ("start_from", "teacher", "extra", "unlabelled", "clips", "device"),
    ),
    "heatmap": Method(
        "heatmap",
        "facefit.alignment.heatmap:HeatmapModel",
        "facefit.training.networks.heatmap:train",
        ("teacher", "extra", "unlabelled", "backbone", "device"),
    ),
    "ensemble": Method(
        "ensemble",
        "facefit.alignment.ensemble:Ensemble",
        "facefit.training.networks.ensemble:train",
        ("start_from", "teacher", "unlabelled", "backbone", "device"),
    ),
    "asm": Method(
        "active-shape",
        "facefit.alignment.classical.active_shape:ActiveShapeModel",
        "facefit.training.classical.active_shape:train",
    ),
    "aam": Method(
        "active-appearance",
        "facefit.alignment.classical.active_appearance:ActiveAppearanceModel",
        "facefit.training.classical.active_appearance:train",
        ("form", "fitting"),
    ),
    "clm": Method(
        "constrained-local",
        "facefit.alignment.classical.constrained_local:ConstrainedLocalModel",
        "facefit.training.classical.constrained_local:train",
    ),
    "ert": Method(*_FORESTS, "facefit.training.classical.boosted_trees:train"),
    "lbf": Method(*_FORESTS, "facefit.training.classical.binary_features:train"),
}
