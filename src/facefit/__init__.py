"""Faces in photos and video: 68 landmarks, head pose, visibility and stable ids."""

from facefit.analyzer import Analyzer
from facefit.cropping import crop
from facefit.drawing import draw
from facefit.errors import DatasetError, FacefitError, ImageError, ModelError, VideoError
from facefit.face import Face, Openness, Pose
from facefit.faces import Faces, Frame
from facefit.geometry.camera import Camera, FieldOfView
from facefit.geometry.schemes import GROUPS
from facefit.io.tables.dataframes import to_dataframe
from facefit.loading import model_card
from facefit.tracker import Tracker, track
from facefit.version import VERSION

__version__ = VERSION
__all__ = [
    "GROUPS",
    "Analyzer",
    "Camera",
    "DatasetError",
    "Face",
    "FacefitError",
    "Faces",
    "FieldOfView",
    "Frame",
    "ImageError",
    "ModelError",
    "Openness",
    "Pose",
    "Tracker",
    "VideoError",
    "crop",
    "draw",
    "model_card",
    "to_dataframe",
    "track",
]
