"""Faces in photos and video: 68 landmarks, head pose, visibility and stable ids."""

from facefit.errors import DatasetError, FacefitError, ImageError, ModelError, VideoError
from facefit.estimators.openness import Openness
from facefit.geometry.camera import Camera, FieldOfView
from facefit.geometry.schemes import GROUPS
from facefit.models.loading import model_card
from facefit.pipeline.analyzer import Analyzer
from facefit.pipeline.tracker import Tracker, track
from facefit.results import Face, Faces, Frame, Gaze, Mesh, Pose
from facefit.studies.dataframes import to_dataframe
from facefit.version import VERSION
from facefit.visualization.drawing import draw
lazy from facefit.evaluation.evaluate import evaluate
lazy from facefit.studies.crop import crop
lazy from facefit.studies.label import label
lazy from facefit.studies.run import run
lazy from facefit.studies.summary.summarize import summarize
lazy from facefit.synthesis.export import synthesize
lazy from facefit.training.train import train

__version__ = VERSION
# fmt: off
__all__ = [
    "GROUPS", "Analyzer", "Camera", "DatasetError", "Face", "FacefitError", "Faces", "FieldOfView", "Frame",
    "Gaze", "ImageError", "Mesh", "ModelError", "Openness", "Pose", "Tracker", "VideoError", "crop", "draw",
    "evaluate", "label", "model_card", "run", "summarize", "synthesize", "to_dataframe", "track", "train",
]
# fmt: on
