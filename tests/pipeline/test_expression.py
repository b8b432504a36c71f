import math

import numpy as np
import pytest
from PIL import Image
from support import covered, gap, head_of, with_shut_eyes

import facefit
from facefit.estimators.action_units import UNITS
from facefit.io.video import read_video
from facefit.models.loading import bundled_rig
from facefit.morphable.rig import BLENDSHAPES
from facefit.synthesis.expressions import expressed
from facefit.synthesis.subjects import Subject

PARTNERS = {"AU01": "AU02 AU05 AU26", "AU02": "AU05 AU25 AU26", "AU04": "AU09 AU17 AU23"}
PARTNERS |= {"AU12": "AU06 AU25", "AU15": "AU01 AU04", "AU26": "AU01 AU02 AU05"}


@pytest.fixture(scope="module")
def reader():
    return facefit.Analyzer(threads=1, estimate=["expression"])


@pytest.fixture(scope="module")
def plain(data, analyzer):
    """Someone at rest."""
    picture = next(read_video(data / "videos/talking_face.mp4", start=5)).picture()
    return Subject.of_fit(picture.pyramid, analyzer.finder.find(picture)[0])


def present(face):
    return {unit for unit, chance in face.action_units.items() if chance > 0.5}


@pytest.mark.parametrize("model", ["default", "accurate", "ccr"])
def test_every_model_sees_a_smile(model, photo):
    (face,) = facefit.Analyzer(model, estimate=["expression"])(photo)
    assert list(face.action_units) == [
        f"AU{unit:02d}" for unit in (1, 2, 4, 5, 6, 7, 9, 12, 14, 15, 17, 20, 23, 25, 26, 45)
    ]
    assert {"AU12", "AU25"} <= present(face) <= {"AU06", "AU07", "AU12", "AU25"}
    assert len(face.expression) == 51 and all(0 <= weight <= 1 for weight in face.expression.values())
    assert min(face.expression["mouthSmileLeft"], face.expression["mouthSmileRight"]) > 0.4 > face.expression["jawOpen"]
    assert not hasattr(face, "gaze")


def test_the_rig_finds_the_blendshapes_that_made_a_face():
    rig, rng, nothing = bundled_rig(), np.random.default_rng(0), np.zeros(len(BLENDSHAPES))
    for stem in "jawOpen", "mouthSmile", "mouthPucker", "browOuterUp", "eyeBlinkLeft", "mouthLeft":
        truth, identity = 0.8 * np.char.startswith(BLENDSHAPES, stem), rng.normal(0, 0.7, len(rig.identity))
        offsets = np.tensordot(np.append(truth, identity), np.concatenate([rig.blendshapes, rig.identity])[:, :68], 1)
        weights, _ = rig.fit(offsets + 3, identity, nothing, nothing)
        assert weights[truth > 0].min() > 0.25 > weights[truth == 0].max()


@pytest.mark.parametrize("unit", PARTNERS)
def test_one_unit_does_not_switch_on_its_usual_partners(reader, plain, unit):
    stem = UNITS[unit].blendshape
    before, after = (
        reader(each.image.luma)[0] for each in (plain, expressed(plain, stem, 0.7 if unit == "AU26" else 1))
    )
    assert not present(before) and not present(after) & set(PARTNERS[unit].split())
    assert after.action_units[unit] > 3 * before.action_units[unit]
    rises = [after.expression[name] - before.expression[name] for name in BLENDSHAPES if name.startswith(stem)]
    assert min(rises) > 0.05 or unit == "AU04"  # In one photo, a low brow with no furrow passes for the person's own.


def test_low_brows_are_learned_as_the_persons_own_but_a_smile_is_not(plain, photo):
    def first_and_last(picture):
        tracker = facefit.Tracker(estimate=["expression"])
        faces = [tracker.update(picture, index / 30)[0] for index in range(200)]
        return faces[0], faces[-1]

    first, last = first_and_last(expressed(plain, "browDown", 1.3).image.luma)
    assert last.expression["browDownLeft"] < 0.5 * first.expression["browDownLeft"] and "AU04" not in present(last)
    first, last = first_and_last(head_of(photo))
    assert "AU12" in present(last) and last.expression["mouthSmileLeft"] > 0.7 * first.expression["mouthSmileLeft"]


def test_shut_eyes_show_and_covered_ones_are_empty(reader, photo, face):
    (shut,) = reader(with_shut_eyes(photo, face))
    assert "AU45" in present(shut) and shut.expression["eyeBlinkLeft"] > 0.5
    (hidden,) = reader(covered(photo, face, slice(36, 48)), [face.box])
    assert math.isnan(hidden.action_units["AU45"] + hidden.expression["eyeBlinkLeft"]) and "AU12" in present(hidden)


@pytest.mark.parametrize("camera", [None, facefit.FieldOfView(75)])
def test_the_mesh_meets_the_landmarks(photo, camera):
    (face,) = facefit.Analyzer(camera=camera)(np.pad(photo, [(0, 0), (400, 0), (0, 0)]))
    vertices, triangles, pixels = face.mesh()
    nearest = np.linalg.norm(vertices - face.landmarks_3d[:, None], axis=2).argmin(1)
    assert gap(vertices[nearest], face.landmarks_3d) < 0.1 and gap(pixels[nearest], face.landmarks) < 0.1
    edges = np.linalg.norm(vertices[triangles] - vertices[np.roll(triangles, 1, 1)], axis=2)
    assert edges.max() < 40 and 150 < np.ptp(vertices[:, 1]) < 240


def test_gaze_rays_and_the_mesh_are_drawn(photo):
    faces, black = facefit.Analyzer(estimate=["gaze"])(photo), Image.new("L", photo.shape[1::-1])
    plain, meshed = (np.asarray(facefit.draw(black, faces, mesh=each)) for each in (False, True))
    assert meshed.any(2).sum() > 2 * plain.any(2).sum()
    assert ((plain[..., 0] > 200) & (plain[..., 1] > 180) & (plain[..., 2] < 60)).any()
