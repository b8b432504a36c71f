"""dlib and MediaPipe, each through its own public calls."""

import json
import subprocess
from pathlib import Path

import dlib
import numpy as np
from common import DLIB_MODEL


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
        np.save("pictures.npy", pictures)
        request = [str(Path("pictures.npy").resolve()), is_video, most_faces]
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())
