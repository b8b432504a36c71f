"""The tracking strategies, smoothing and adaptation on seeded clips with known landmarks.

Error is in percent of the outer-eye distance. Jitter is the mean move of a point between frames of
a still face, in the same unit. Lost is the share of frames in which a person in plain view is not
reported, leaving out the half second after they come back. Wobble is how far the rotation (degrees)
and the distance (percent) of a turning head stray from the truth, beyond a constant offset.
"""

import argparse
import time
from collections import defaultdict

import clips
import numpy as np
from common import print_markdown

import facefit
from facefit.evaluation.metrics import geodesic_error, inter_ocular_nme
from facefit.geometry.similarity import as_points, bounds

SETTINGS = {
    "landmarks (default)": {},
    "no smoothing": {"smooth": False},
    "no adaptation": {"adapt": False},
    **{name: {"strategy": name} for name in ("pose", "box", "detection", "consensus", "recurrent", "policy")},
    "each frame from its true box": None,
}


def follow(analyzer, options, shots, kind, figures):
    tracker = None if options is None else facefit.Tracker(analyzer, **options)
    owners, ids, seen, present = {}, {}, [], defaultdict(int)
    for frame, shot in enumerate(shots):
        begun = time.process_time()
        if tracker:
            faces = tracker.update(shot.image, frame / clips.RATE)
        else:
            faces = analyzer(shot.image, [bounds(points) for points in shot.points.values()])
        figures["ms"].append(1000 * (time.process_time() - begun))
        for person in (0, 1):
            present[person] = present[person] + 1 if person in shot.points else 0
        for person, truth in shot.points.items():
            face = min(faces, key=lambda face: np.abs(as_points(face.landmarks) - truth).mean(), default=None)
            is_lost = face is None or np.abs(as_points(face.landmarks) - truth).mean() > 0.4 * clips.EYES
            if present[person] > min(frame, clips.RATE // 2):
                figures["lost"].append(100 * is_lost)
            if is_lost:
                continue
            figures[kind].append(inter_ocular_nme(as_points(face.landmarks), truth))
            if tracker:
                figures["changed"].append(ids.get(person, face.id) != face.id)
                figures["passed"].append(owners.get(face.id, person) != person)
                ids[person], owners[face.id] = face.id, person
            seen.append((face, shot.rotations[person]))
    if kind == "still" and len(seen) > 1:
        moves = np.abs(np.diff([as_points(face.landmarks) for face, _ in seen], axis=0))
        figures["jitter"].append(100 * moves.mean() / clips.EYES)
    if kind == "turning" and seen:
        offsets = [truth.T @ face.pose.rotation for face, truth in seen]
        left, _, right = np.linalg.svd(sum(offsets))
        figures["wobble"].append(np.mean([geodesic_error(offset, left @ right) for offset in offsets]))
        figures["range"].append(100 * np.std(np.log([face.pose.translation[2] for face, _ in seen])))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--validation", action="store_true", help="use the faces that settings are chosen on")
    parser.add_argument("--people", type=int, default=12)
    parser.add_argument("--only", nargs="*", default=SETTINGS, help="the rows to run")
    arguments = parser.parse_args()
    analyzer, scenery = facefit.Analyzer(arguments.model, threads=1), clips.backgrounds()
    people, figures = clips.people(arguments.validation, arguments.people), defaultdict(lambda: defaultdict(list))
    for number, person in enumerate(people):
        for kind in clips.KINDS:
            shots = list(clips.clip(kind, person, people[number - 1], scenery[number % len(scenery)], number))
            for name in arguments.only:
                follow(analyzer, SETTINGS[name], shots, kind, figures[name])
    kinds = clips.KINDS[:6]
    rows = [
        [
            name,
            *(np.mean(own[kind]) for kind in kinds),
            f"{np.mean(own['lost']):.1f}%",
            f"{sum(own['changed'])} / {sum(own['passed'])}" if own["changed"] else "",
            f"{np.mean(own['jitter']):.3f}",
            f"{np.mean(own['wobble']):.2f}° / {np.mean(own['range']):.2f}%",
            np.mean(own["ms"]),
        ]
        for name, own in figures.items()
    ]
    print_markdown(["Setting", *kinds, "Lost", "Ids changed / passed on", "Jitter", "Wobble", "ms"], rows)


if __name__ == "__main__":
    main()
