"""The photos that the bundled detector learns from. `docs/data.md` describes their folder."""

from collections.abc import Iterator
from pathlib import Path

from facefit.datasets.dataset import is_validation, photo_key
from facefit.datasets.scenes import Scene, read_empty_scenes, read_scenes
from facefit.geometry.similarity import Similarity
from facefit.models.loading import load_aligner
from facefit.training.labelled_sets import read_300w, read_merl_rav
from facefit.training.scenes import Photo, read_photo

_PETS_WITH_PEOPLE = (
    "cat.6 cat.26 cat.89 cat.166 cat.230 cat.246 cat.257 cat.377 cat.1030 dog.43 dog.59 dog.230 dog.263 dog.271 "
    "dog.322 dog.1056 dog.1080 dog.1122 dog.1129 dog.1148 dog.1160 dog.1180"
).split()
UTKFACE_BOX = Similarity(101 + 113j, 170 + 0j)
"""Its faces are aligned alike."""


def read_pets(folder: Path, held_out: bool) -> list[Scene]:
    """Those that show no person's face. A quarter are held out, as false positives are rare."""
    pets = read_empty_scenes(folder / "cat") + read_empty_scenes(folder / "dog")
    pets = [scene for scene in pets if scene.image.stem not in _PETS_WITH_PEOPLE]
    return [scene for scene in pets if (photo_key(scene.image) % 4 == 0) == held_out]


def bundled_scenes(data: Path) -> list[Scene]:
    empty = read_empty_scenes(data / "scenes/no-face") + read_pets(data / "pets", held_out=False)
    return read_scenes(data / "wider/train.csv") + empty


def bundled_crops(data: Path) -> Iterator[Photo]:
    for source in read_300w(data / "300w"), read_merl_rav(data / "merl-rav"):
        for face in source.training:
            yield Photo.of_crop(*read_photo(face.image), source.shape.tight_frame_of(source.completed(face.points)))
    aligner = load_aligner("default")
    for path in sorted((data / "utkface/train").glob("*.jpg"))[::3]:  # All these plain faces would crowd out the rest.
        if not is_validation(path):
            image, colours = read_photo(path)
            yield Photo.of_crop(
                image, colours, aligner.shape.tight_frame_of(aligner.fit_box(image, UTKFACE_BOX).points)
            )
