import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, drawn_face, gap, scene

pytest.importorskip("torch")

import facefit
from facefit.geometry.similarity import bounds


def drawn_scenes(folder, count, seed, photo):
    """Line drawings of faces among pieces of a photo, and the table of their boxes."""
    folder.mkdir()
    rng, rows = np.random.default_rng(seed), ["image,x0,y0,x1,y1"]
    for index in range(count):
        (picture, points), (x, y) = drawn_face(rng), rng.integers(0, 100, 2)
        clutter = photo[rng.integers(220, 300) :, rng.integers(200) :]
        Image.fromarray(scene((clutter, 0, 0), (np.asarray(picture), x, y), size=(300, 300))).save(
            folder / f"{index}.png"
        )
        x0, y0, x1, y1 = bounds(points + complex(x, y))
        rows.append(f"{index}.png,{x0},{y0 - 0.28 * (y1 - y0)},{x1},{y1}")
    (folder / "boxes.csv").write_text("\n".join(rows))
    return folder / "boxes.csv"


def test_a_detector_from_boxes_to_a_table(facefit_command, tmp_path, photo):
    boxes, unseen = (drawn_scenes(tmp_path / name, 8, seed, photo) for seed, name in enumerate(["train", "test"]))
    code, out, _ = facefit_command("train", boxes, "-o", "mine.facefit", "--effort", 0.2)
    assert code == 0 and "Trained detector on 8 faces" in out and "too few to hold any out" in out
    (result,) = facefit.evaluate(unseen, "mine.facefit").values()
    assert result.average_precision > 0.8 and result.recall.value > 0.7

    assert facefit_command("run", unseen.parent, "--detector", "mine.facefit", "-o", "found.csv")[0] == 0
    assert facefit.evaluate(unseen, predictions="found.csv")["found.csv"].recall == result.recall
    code, _, err = facefit_command("run", unseen.parent, "-o", "found.csv")
    assert code == 1 and "other settings (detector)" in err
    with pytest.raises(facefit.ModelError, match="holds a 'detector' model"):
        facefit.Analyzer("mine.facefit")


def test_a_fine_tuned_detector_still_finds_what_its_parent_did(tmp_path, photo, face):
    boxes = drawn_scenes(tmp_path / "train", 4, 0, photo)
    card = facefit.train(boxes, tmp_path / "tuned.facefit", start_from="default", effort=0.02)
    assert card["derived_from"][0]["name"] == "detector"
    (found,) = facefit.Analyzer(detector=tmp_path / "tuned.facefit")(ASTRONAUT)
    assert gap(found.landmarks, face.landmarks) < 1
