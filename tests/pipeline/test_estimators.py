"""One estimator, added as a file and a line would add it, reaches every output."""

import pickle
import shutil

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, head_of, rows_of, write_clip

import facefit
from facefit import estimators
from facefit.estimators.estimator import Estimator
from facefit.results import Output


class Lamp(Estimator):
    """Reads the image's corner, which is NaN when black."""

    outputs = (
        Output("lamp", ("lamp",), plotted=True),
        Output("spot", ("spot_x", "spot_y"), "points"),
        Output("first", ("first",), "flag", 0),
    )
    measurements, smoothing = 1, 0.2

    def measure(self, picture, fit):
        level = picture.colours()[:8, :8].mean()
        return level if level > 9 else np.nan

    def estimate(self, face, measured, memory):
        is_first = None if memory is None else memory.setdefault("face", face) is face
        return {"lamp": measured[0], "spot": np.array([20.0, 30.0]), "first": is_first}


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(estimators, "Lamp", Lamp, raising=False)
    monkeypatch.setitem(estimators.ESTIMATORS, "lamp", "facefit.estimators:Lamp")


def lit(photo, level):
    frame = head_of(photo).copy()
    frame[:16, :16] = level
    return frame


def test_it_runs_only_when_asked_for_and_is_drawn(analyzer, photo):
    assert not hasattr(analyzer(photo)[0], "lamp")
    faces = facefit.Analyzer(estimate=["lamp"])(lit(photo, 77))
    assert faces[0].lamp == 77 and faces[0].first is None and pickle.loads(pickle.dumps(faces))[0].lamp == 77
    assert facefit.draw(Image.new("L", (200, 200)), faces).getpixel((20, 30)) == (255, 60, 220)
    with pytest.raises(facefit.FacefitError, match="no estimator 'mood'"):
        facefit.Analyzer(estimate=["mood"])


def test_its_measurements_are_smoothed_but_never_across_a_gap(photo, tmp_path):
    levels = [90, 110] * 15 + [0] + [200] * 5
    clip = write_clip(tmp_path / "clip.mp4", [lit(photo, level) for level in levels])
    smoothed, raw = (
        [frame.faces[0] for frame in facefit.track(clip, estimate=["lamp"], smooth=each)] for each in (True, False)
    )
    np.testing.assert_allclose([face.lamp for face in raw], np.where(levels, levels, np.nan), atol=2.5)
    np.testing.assert_allclose([face.lamp for face in smoothed], [100] * 30 + [np.nan] + [200] * 5, atol=2.5)
    assert [face.first for face in smoothed] == [True] + [False] * 35


def test_its_columns_follow_the_others(facefit_command, photo):
    pytest.importorskip("pandas"), pytest.importorskip("matplotlib")
    clip = write_clip("clip.mp4", [lit(photo, 77)] * 2)
    assert facefit_command("run", clip, shutil.copy(ASTRONAUT, "."), "-o", "all.csv", "--plot", "plots")[0] == 0
    assert ",lamp,spot_x,spot_y,first," in ",".join(list(rows_of("all.csv")[0])[219:])
    saved, direct = facefit.to_dataframe("all.csv"), facefit.to_dataframe(facefit.track(clip, estimate=["lamp"]))
    assert saved["first"].dtype == direct["first"].dtype == "boolean" and saved["first"][:2].tolist() == [True, False]
    assert Image.open("plots/clip.mp4.plot.png").height == round(12 * 1.3 * 110)
    assert facefit_command("run", clip, "-o", "none.csv", "--estimate", "none")[0] == 0
    assert list(rows_of("none.csv")[0])[218:220] == ["blink", "uncertainty_0"]
