"""The share of faces found and fitted in hard cases, and by age, sex and origin.

A face is fitted when its points in view are on average within 8% of its size from the truth.
`--validation` takes held-out training faces in place of the test faces.
"""

import argparse
from collections import defaultdict
from functools import partial

import numpy as np
from common import DATA, MORE, print_markdown
from PIL import Image, ImageDraw, ImageFilter
from scipy.spatial import ConvexHull

import facefit
from facefit.datasets.dataset import is_validation, read_dataset
from facefit.geometry.similarity import Similarity, as_points, as_xy
from facefit.training.detector_data import UTKFACE_BOX

FITTED = 0.08
ORIGINS, AGES = ("White", "Black", "Asian", "Indian", "Other origin"), (3, 13, 20, 40, 60, 80)


def size_of(points):
    return Similarity.around(points[~np.isnan(points)], 0).size


def is_fitted(faces, truth):
    return any(np.nanmean(np.abs(as_points(face.landmarks) - truth)) < FITTED * size_of(truth) for face in faces)


def plain(image, points):
    return image, points


def turned(degrees, image, points):
    result = image.rotate(degrees, Image.BICUBIC, expand=True, fillcolor=128)
    before, after = ((complex(*each.size) - 1 - 1j) / 2 for each in (image, result))
    return result, after + (points - before) * np.exp(-1j * np.radians(degrees))


def masked(image, points):
    image = image.copy()
    ImageDraw.Draw(image).polygon(as_xy(points[[*range(1, 16), 28]]).ravel().tolist(), fill=12)
    return image, points


def halved(image, points):
    edge = round(points[30].real)
    if np.ptp(points.real) < 2 * (edge - points.real.min()):  # The larger side is kept.
        return image.crop((0, 0, edge, image.height)), np.where(points.real < edge, points, np.nan)
    return image.crop((edge, 0, *image.size)), np.where(points.real > edge, points - edge, np.nan)


def underexposed(image):
    noise = np.random.default_rng(0).normal(0, 1.5, image.size[::-1])
    return Image.fromarray(np.rint(np.asarray(image) / 5 + noise).clip(0, 255).astype(np.uint8))


def dim(image, points):
    return underexposed(image), points


def backlit(image, points):
    """At a fifth of the exposure, with white all around the head and neck."""
    up, centre = points[27] - points[8], points.mean()
    head = as_xy(centre + 1.1 * (np.concatenate([points, points[17:27] + 0.5 * up, points[5:12] - up]) - centre))
    outline = Image.new("L", image.size)
    ImageDraw.Draw(outline).polygon(head[ConvexHull(head).vertices].ravel().tolist(), fill=255)
    white = Image.new("L", image.size, 255)
    return Image.composite(underexposed(image), white, outline.filter(ImageFilter.GaussianBlur(1.5))), points


def share(analyzer, faces, change):
    return np.mean([is_fitted(analyzer(image), points) for image, points in (change(*face) for face in faces)])


def small_in_large(analyzer, faces):
    """Groups of 40 faces, each 50 pixels wide, on 12 megapixel photos of scenery."""
    results, scenery = [], sorted((DATA / "scenes/no-face").iterdir())
    for first in range(0, len(faces), 40):
        photo, truths = Image.open(scenery[first // 40]).convert("L").resize((4000, 3000), Image.BICUBIC), []
        for index, (image, points) in enumerate(faces[first : first + 40]):
            scale, corner = 50 / np.ptp(points.real), (150 + 467 * (index % 8), 200 + 531 * (index // 8))
            photo.paste(image.resize([round(side * scale) for side in image.size], Image.LANCZOS), corner)
            truths.append(points * scale + complex(*corner))
        found = analyzer(photo)
        results += [is_fitted(found, truth) for truth in truths]
    return np.mean(results)


def read_300w(validation):
    faces = read_dataset(DATA / "300w", training=validation).faces
    faces = [face for face in faces if is_validation(face.image) or not validation]
    return [(Image.open(face.image).convert("L"), face.points) for face in faces]


def read_merl_rav(validation):
    """With each point's code for what hides it."""
    labels, faces = dict(np.load(DATA / "merl-rav/labels.npz")), []
    for name, split, points, hidden in zip(*map(labels.get, ("name", "split", "points", "hidden")), strict=True):
        path = DATA / f"merl-rav/images/{name}.jpg"
        if split == "train" and is_validation(path) if validation else split == "test":
            faces.append((Image.open(path).convert("L"), as_points(points), hidden))
    return faces


def read_profiles(validation):
    """Faces whose far eye is hidden by the head."""
    faces = read_merl_rav(validation)
    return [(image, points) for image, points, _ in faces if np.isnan(points[36:48].reshape(2, 6)).all(1).any()]


def read_utkface(validation):
    """By group. It has no landmarks, so the truth is `accurate`'s fit from the known box of the plain picture."""
    paths = sorted((MORE / "utkface" / ("train" if validation else "test")).glob("*.jpg"))
    fitter, groups = facefit.Analyzer("accurate", threads=1), defaultdict(list)
    box = as_xy(UTKFACE_BOX.to_image(np.array([-0.5 - 0.5j, 0.5 + 0.5j]))).reshape(1, 4)
    for path in (path for path in paths if is_validation(path) or not validation):
        if len(fields := path.name.split("_")) == 4:
            age, sex, origin = map(int, fields[:3])
            image = Image.open(path).convert("L")
            face, band = (image, as_points(fitter(image, box)[0].landmarks)), np.searchsorted(AGES, age, "right")
            ages = f"{(0, *AGES)[band]} to {AGES[band] - 1}" if band < len(AGES) else f"{AGES[-1]} and over"
            for group in (0, band, f"Aged {ages}"), (1, sex, ("Male", "Female")[sex]), (2, origin, ORIGINS[origin]):
                groups[group].append(face)
    return {name: groups[kind, rank, name] for kind, rank, name in sorted(groups)}


def report_cases(analyzers, validation, dark_skinned):
    faces = read_300w(validation)
    cases = {
        "Plain": (faces, plain),
        "Sideways": (faces, partial(turned, 90)),
        "Upside down": (faces, partial(turned, 180)),
        "Turned by 135°": (faces, partial(turned, -135)),
        "A black mask": (faces, masked),
        "Half a face": (faces, halved),
        "Full profile": (read_profiles(validation), plain),
        "Backlit dark skin": (dark_skinned, backlit),
    }
    rows = [
        [name, len(case[0]), *(f"{share(each, *case):.1%}" for each in analyzers.values())]
        for name, case in cases.items()
    ]
    rows.append(["50 px in 12 MP", len(faces), *(f"{small_in_large(each, faces):.1%}" for each in analyzers.values())])
    print_markdown(["Case", "Faces", *analyzers], rows)


def report_groups(analyzer, groups):
    results = {}  # Each face is in three groups.
    for image, points in {id(face): face for faces in groups.values() for face in faces}.values():
        results[id(image)] = [share(analyzer, [(image, points)], light) for light in (plain, dim, backlit)]
    means = {name: np.mean([results[id(image)] for image, _ in faces], 0) for name, faces in groups.items()}
    rows = [[name, len(groups[name]), *(f"{each:.1%}" for each in means[name])] for name in groups]
    print_markdown(["Group", "Faces", "Plain", "Dim", "Backlit"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default"])
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    analyzers = {model: facefit.Analyzer(model, threads=1) for model in arguments.models}
    groups = read_utkface(arguments.validation)
    report_cases(analyzers, arguments.validation, groups["Black"])
    report_groups(analyzers[arguments.models[0]], groups)


if __name__ == "__main__":
    main()
