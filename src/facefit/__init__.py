"""Faces in photos and video: 68 landmarks, head pose, visibility and stable ids."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from facefit.errors import DatasetError, FacefitError, ImageError, ModelError, VideoError
from facefit.estimators.openness import Openness
from facefit.geometry.camera import Camera, FieldOfView
from facefit.geometry.schemes import GROUPS
from facefit.models.loading import model_card
from facefit.pipeline.analyzer import Analyzer
from facefit.pipeline.tracker import Tracker, track
from facefit.results import Face, Faces, Frame, Pose
from facefit.studies.dataframes import to_dataframe
from facefit.version import VERSION
from facefit.visualization.drawing import draw

if TYPE_CHECKING:
    from facefit.evaluation.evaluate import evaluate
    from facefit.studies.crop import crop
    from facefit.studies.label import label
    from facefit.studies.run import run
    from facefit.synthesis.export import synthesize
    from facefit.training.train import train

__version__ = VERSION
# fmt: off
__all__ = [
    "GROUPS", "Analyzer", "Camera", "DatasetError", "Face", "FacefitError", "Faces", "FieldOfView", "Frame",
    "ImageError", "ModelError", "Openness", "Pose", "Tracker", "VideoError", "crop", "draw", "evaluate", "label",
    "model_card", "run", "synthesize", "to_dataframe", "track", "train",
]
# fmt: on

_COMMANDS = {"run": "studies.run", "crop": "studies.crop", "label": "studies.label", "train": "training.train"}
_COMMANDS |= {"evaluate": "evaluation.evaluate", "synthesize": "synthesis.export"}


def __getattr__(name: str) -> Any:
    """The commands' functions are imported when first used, so that fitting never waits for a trainer to load."""
    if name not in _COMMANDS:
        raise AttributeError(f"module 'facefit' has no attribute '{name}'")
    return getattr(import_module(f"facefit.{_COMMANDS[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
