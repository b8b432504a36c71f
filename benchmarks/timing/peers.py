"""dlib and MediaPipe, each through its own public calls."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from common import DLIB_MODEL, MORE
lazy import dlib

from facefit.geometry.similarity import as_points

LANDMARKER = str(MORE / "peers/face_landmarker.task")


def nearest(faces, truth):
    """The points of the face that is nearest to the labelled one, or NaN."""
    return min(faces, key=lambda points: np.abs(points - truth).sum(), default=truth * np.nan)


class Dlib:
    def __init__(self):
        self.detect, self.predict = dlib.get_frontal_face_detector(), dlib.shape_predictor(DLIB_MODEL)

    def __call__(self, photo):
        return [self.predict(photo, box) for box in self.detect(photo)]


class MediaPipe:
    """In a process of its own, which ends when this one's pipe to it closes."""

    def __init__(self, python):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen([python, Path(__file__).with_name("mediapipe_peer.py")], text=True, **pipes)

    def time(self, pictures, is_video, most_faces=1):
        """The CPU milliseconds and the faces found, for each picture."""
        return self._ask("face_mesh", lambda file: np.save(file, pictures), is_video, most_faces)

    def time_blendshapes(self, frames):
        """The same for FaceLandmarker."""
        return self._ask("blendshapes", lambda file: np.save(file, frames), LANDMARKER)

    def points(self, pictures, chosen):
        """For each picture, FaceLandmarker's faces, each as the points with the `chosen` numbers."""
        found = self._ask("points", lambda file: np.savez(file, *pictures), LANDMARKER, chosen)
        return [[as_points(np.array(face)) for face in faces] for faces in found]

    def _ask(self, job, save, *arguments):
        with tempfile.NamedTemporaryFile(delete_on_close=False) as file:
            save(file)
            file.close()
            print(json.dumps([job, file.name, *arguments]), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline())
