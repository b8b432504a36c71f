"""Faces found and false positives beside YuNet's, on WIDER FACE, FDDB and pets.

YuNet needs `opencv-python-headless`. `--validation` takes the held-out training photos in place of the test photos.
"""

import argparse

from common import DATA, MORE, print_markdown
from timing.yunet import YuNet

from facefit.datasets.dataset import is_validation
from facefit.datasets.scenes import read_scenes
from facefit.evaluation.detection import DetectionEvaluation
from facefit.evaluation.finds import Finds, run_detector
from facefit.io.images import read_colours
from facefit.training.detector_data import read_pets

FALSE_RATES = (0.03, 0.06, 0.12, 0.25, 0.5)


def yunet_finds(size, scenes):
    yunet = YuNet(size, least_score=0.3)
    return Finds(f"YuNet {size}", [yunet(read_colours(scene.image)) for scene in scenes], YuNet.USUAL_SCORE)


def results(scenes, models, min_face):
    finds = [run_detector(model, scenes, None) for model in models] + [yunet_finds(size, scenes) for size in "ns"]
    return {each.name: DetectionEvaluation.of(each, scenes, min_face) for each in finds}


def report(title, scenes, models, min_face=24):
    rows = []
    for name, each in results(scenes, models, min_face).items():
        curve = [f"{each.curve.recall_at(rate):.1%}" for rate in FALSE_RATES] if each.faces else []
        found = [f"{each.recall.value:.1%}", f"{each.average_precision:.3f}"] if each.faces else []
        rows.append([name, f"{each.false_per_photo.value:.3f}", *found, *curve])
    header = [f"{title}, {len(scenes)} photos", "False a photo", "Found", "AP", *(f"At {rate}" for rate in FALSE_RATES)]
    print_markdown(header[: len(rows[0])], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "accurate", "ccr"])
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    if arguments.validation:
        scenes = [scene for scene in read_scenes(MORE / "wider/train.csv") if is_validation(scene.image)]
        report("WIDER validation", scenes, arguments.models)
        return
    report("WIDER", read_scenes(MORE / "wider/test.csv"), arguments.models)
    report("FDDB", read_scenes(DATA / "scenes/test.csv"), arguments.models, min_face=0)
    report("Pets", read_pets(MORE / "pets", held_out=True), arguments.models)


if __name__ == "__main__":
    main()
