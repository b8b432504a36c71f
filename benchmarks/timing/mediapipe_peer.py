"""Runs MediaPipe, with the Python of an environment that has mediapipe==0.10.21.

Each line of standard input is JSON: the name of a function below, and its arguments. So is each answer.
"""

import json
import sys
import time

import mediapipe
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision


def timed(count_faces, pictures):
    """The CPU milliseconds and the faces found, for each picture but the first."""
    count_faces(0, pictures[0])
    begun = time.process_time()
    faces = sum(count_faces(index, picture) for index, picture in enumerate(pictures, 1))
    return 1000 * (time.process_time() - begun) / len(pictures), faces / len(pictures)


def face_mesh(path, is_video, most):
    with mediapipe.solutions.face_mesh.FaceMesh(static_image_mode=not is_video, max_num_faces=most) as mesh:
        return timed(lambda _, picture: len(mesh.process(picture).multi_face_landmarks or ()), np.load(path))


def landmarker(task, **options):
    return vision.FaceLandmarker.create_from_options(vision.FaceLandmarkerOptions(BaseOptions(task), **options))


def as_image(picture):
    return mediapipe.Image(mediapipe.ImageFormat.SRGB, picture)


def blendshapes(path, task):
    with landmarker(task, running_mode=vision.RunningMode.VIDEO, output_face_blendshapes=True) as model:

        def count_faces(index, picture):
            return len(model.detect_for_video(as_image(picture), 33 * index).face_blendshapes)

        return timed(count_faces, np.load(path))


def points(path, task, chosen):
    """For each picture, some points of each face, in pixels."""
    found = []
    with landmarker(task, num_faces=3) as model:
        for picture in np.load(path).values():
            faces, (height, width, _) = model.detect(as_image(picture)).face_landmarks, picture.shape
            found.append([[(face[i].x * width - 0.5, face[i].y * height - 0.5) for i in chosen] for face in faces])
    return found


for line in sys.stdin:
    name, *arguments = json.loads(line)
    print(json.dumps(globals()[name](*arguments)), flush=True)
