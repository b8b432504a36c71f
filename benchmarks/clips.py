"""Seeded video clips with known landmarks, made by moving labelled faces over a photo."""

from dataclasses import dataclass

import numpy as np
from common import DATA
from scipy import ndimage

from facefit.datasets.dataset import is_validation, read_dataset
from facefit.imaging.pyramid import warp
from facefit.io.images import read_pyramid
from facefit.morphable.model import YAW
from facefit.synthesis.clips import Actor
from facefit.synthesis.subjects import Subject, face_model_for, fitted

WIDTH, HEIGHT, RATE, FRAMES, EYES = 640, 480, 30, 75, 70
KINDS = ("still", "moving", "turning", "blurred", "occluded", "crossing", "vanishing", "cut")


@dataclass
class Shot:
    """One frame. The dictionaries hold each person who is plainly in view."""

    image: np.ndarray
    points: dict
    rotations: dict


def people(validation, count, seed=0):
    """Faces that the 3D model fits and that their photos do not cut."""
    training = read_dataset(DATA / "300w", training=True)
    faces = [face for face in training.faces if is_validation(face.image)]
    faces, model = faces if validation else read_dataset(DATA / "300w", training=False).faces, face_model_for(training)
    chosen = []
    for index in np.random.default_rng(seed).permutation(len(faces)):
        subject = fitted(Subject.load(faces[index], faces[index].points, training.scheme), model)
        if subject.parameters is not None and abs(subject.parameters[YAW]) < 0.35:
            chosen.append(subject)
        if len(chosen) == count:
            break
    return chosen


def backgrounds():
    images = (read_pyramid(path) for path in sorted((DATA / "scenes/no-face").glob("*.jpg")) if is_validation(path))
    steps = ((image, min(image.width / WIDTH, image.height / HEIGHT)) for image in images)
    return [
        warp(each, complex(each.width, each.height) / 2, step + 0j, 1j * step, HEIGHT, WIDTH) for each, step in steps
    ]


def clip(kind, first, second, background, seed):
    """Yields shots. Person 0 is `first`; `second` appears in a crossing or after a cut."""
    rng, actors = np.random.default_rng(seed), [Actor(first, EYES), Actor(second, EYES)]
    for frame in range(FRAMES):
        canvas, shown, phase = background.copy(), {}, frame / FRAMES
        sway = 320 + 240j + 25 * np.sin(frame / 9) + 10j * np.sin(frame / 7)
        rush = 320 + 240j + 140 * np.sin(frame / 10) + 45j * np.sin(frame / 8.5)  # Up to 15 px a frame.
        if kind == "still":
            shown[0] = actors[0].paint(canvas, 320 + 240j)
        elif kind in ("moving", "blurred"):
            shown[0] = actors[0].paint(canvas, rush, roll=0.25 * np.sin(frame / 6))
            if kind == "blurred":
                canvas = ndimage.uniform_filter1d(canvas, 1 + 2 * round(abs(7 * np.cos(frame / 10))), axis=1)
        elif kind == "turning":
            yaw, pitch = 0.85 * np.sin(2 * np.pi * phase) ** 2, 0.25 * np.sin(frame / 7)
            shown[0] = actors[0].paint(canvas, sway, pitch=pitch, yaw=yaw)
        elif kind == "occluded":
            shown[0] = actors[0].paint(canvas, sway)
            left = int(130 + 320 * phase)
            canvas[235:, left : left + 55] = background[:245, 300:355]
        elif kind == "crossing":
            shown[0] = actors[0].paint(canvas, 130 + 380 * phase + 230j)
            shown[1] = actors[1].paint(canvas, 510 - 380 * phase + 250j)
            if abs(760 * phase - 380) < 140:
                del shown[0]
        elif kind == "vanishing" and not 20 <= frame < 50:
            shown[0] = actors[0].paint(canvas, sway + 60 * (frame >= 50), yaw=0.3 * (frame >= 50))
        elif kind == "cut":
            shown[int(phase > 0.5)] = actors[int(phase > 0.5)].paint(canvas, sway)
        canvas += 3 * rng.standard_normal(canvas.shape, np.float32)
        image = np.rint(canvas).clip(0, 255).astype(np.uint8)
        yield Shot(image, *({person: truth[part] for person, truth in shown.items()} for part in range(2)))
