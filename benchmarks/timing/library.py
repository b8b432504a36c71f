"""Each feature through the library, on arrays."""

import numpy as np
from common import cpu_ms, print_markdown
from PIL import Image
from timing import floors, inputs
from timing.targets import MODELS, tracking

import facefit


def typical(function, items, rounds=3):
    return float(np.median([cpu_ms(function, items).mean() for _ in range(rounds)]))


def found(milliseconds, faces):
    return f"{milliseconds:.2f} ({faces:.3g})"


def finding(dlib, mediapipe):
    cases = {
        "A 96 px thumbnail": inputs.portraits(40, (96, 96)),
        "640x480, no face": inputs.empty_photos(),
        "12 MP": inputs.large_photos(),
        "1080p, one face": [inputs.crowd(1)] * 2,
        "1080p, a crowd of 50": [inputs.crowd(50)] * 2,
    }
    runs = [(f"640x480, `{model}`", inputs.news_photos(), model) for model in MODELS]
    for name, photos, model in [*runs, *((name, photos, "default") for name, photos in cases.items())]:
        analyzer = facefit.Analyzer(model, threads=1)
        faces, peers = np.mean([len(analyzer(photo)) for photo in photos]), ["", ""]
        if model == "default":
            theirs = []
            milliseconds = cpu_ms(lambda photo, theirs=theirs: theirs.append(len(dlib(photo))), photos).mean()
            peers = found(milliseconds, np.mean(theirs)), found(*mediapipe.time(photos, is_video=False, most_faces=50))
        yield name, found(typical(analyzer, photos), faces), floors.photo(*photos[0].shape[:2], faces, model), *peers

    frames = inputs.five_people()
    tracker = facefit.Tracker(threads=1)
    faces = np.mean([len(tracker.update(frame, index / 30)) for index, frame in enumerate(frames)])
    ours, peer = tracking("default", frames).mean(), mediapipe.time(frames, is_video=True, most_faces=5)
    yield "Tracking five people in 1080p", found(ours, faces), floors.frame(1080, 1920, faces), "", found(*peer)


def using_results():
    analyzer, crowd = facefit.Analyzer(threads=1), inputs.crowd(50)
    boxes = [face.box for face in analyzer(crowd)]
    for count in (1, len(boxes)):
        each = typical(lambda _, count=count: analyzer(crowd, boxes[:count]), range(9)) / count
        yield f"Each of {count} boxes in 1080p", each, floors.fitting("default"), "", ""
    photos = inputs.news_photos()
    pictures = [Image.fromarray(photo) for photo in photos]
    yield "640x480 from a Pillow image", typical(analyzer, pictures), "", "", ""
    for name, images in (("640x480", photos), ("the crowd", [crowd] * 3)):
        pairs = [(image, analyzer(image)) for image in images]
        yield f"`draw`, {name}", typical(lambda pair: facefit.draw(*pair), pairs), floors.copying(images), "", ""
        yield f"`crop`, {name}", typical(lambda pair: facefit.crop(*pair), pairs), "", "", ""
    yield "`to_dataframe`, the crowd", typical(facefit.to_dataframe, [analyzer(crowd)] * 3), "", "", ""


def report(dlib, mediapipe):
    header = ["", "ms (faces found)", "Floor", "dlib", "MediaPipe"]
    print_markdown(header, [*finding(dlib, mediapipe), *using_results()])
