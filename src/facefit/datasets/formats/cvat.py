"""Writing labels as COCO keypoints, laid out as CVAT imports and exports them."""

import json
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.datasets.formats.coco import ANNOTATIONS, PREFIX
from facefit.datasets.scheme_files import write_scheme
from facefit.datasets.text import read_json
from facefit.errors import DatasetError
from facefit.geometry.similarity import Points, as_xy, bounds
from facefit.io.outputs import replacing

_SUBSET, _LABEL = "default", "face"
_VISIBLE = 2


class CocoWriter:
    """Adds to the labels that a folder already has."""

    def __init__(self, folder: Path, shape: ShapeModel) -> None:
        self.images = folder / "images" / _SUBSET
        self._folder, self._shape = folder, shape
        self._file = folder / ANNOTATIONS / f"{PREFIX}{_SUBSET}.json"
        self._names = [str(number) for number in range(1, shape.count + 1)]
        self._edges = [(one + 1, other + 1) for contour in shape.scheme.contours for one, other in pairwise(contour)]
        category = {"id": 1, "name": _LABEL, "supercategory": "", "keypoints": self._names, "skeleton": self._edges}
        blank: Any = {"info": {"description": "Model-labelled by facefit"}, "licenses": [], "categories": [category]}
        self._content: Any = read_json(self._file) if self._file.exists() else blank | {"images": [], "annotations": []}
        self._notes, self._is_changed = defaultdict[int, list[Any]](list), False
        try:
            categories = [each for each in self._content["categories"] if each.get("keypoints") == self._names]
            self._category = categories[0]["id"]
            self._pictures = {picture["file_name"]: picture for picture in self._content["images"]}
            for note in self._content["annotations"]:
                self._notes[note["image_id"]].append(note)
            self._last_id = max([0, *(each["id"] for each in self._content["images"] + self._content["annotations"])])
        except (LookupError, TypeError, AttributeError) as error:
            raise DatasetError(f"{self._file}: does not hold faces with this model's points") from error

    def has(self, image: Path) -> bool:
        return image.relative_to(self.images).as_posix() in self._pictures

    def put(self, image: Path, size: tuple[int, int], points: Points) -> None:
        self._last_id, self._is_changed = self._last_id + 1, True
        name = image.relative_to(self.images).as_posix()
        picture = self._pictures.setdefault(name, {"id": self._last_id, "file_name": name})
        picture["width"], picture["height"] = size
        left, top, right, bottom = bounds(points).round(2).tolist()
        note = {"id": self._last_id, "image_id": picture["id"], "category_id": self._category, "iscrowd": 0}
        note |= {"bbox": [left, top, round(right - left, 2), round(bottom - top, 2)], "segmentation": []}
        note |= {"area": round((right - left) * (bottom - top), 2), "num_keypoints": len(points)}
        note["keypoints"] = [number for x, y in as_xy(points).round(3).tolist() for number in (x, y, _VISIBLE)]
        self._notes[picture["id"]] = [note]

    def finish(self) -> None:
        if not self._is_changed:
            return
        write_scheme(self._folder, self._shape.scheme)
        self._content["images"] = list(self._pictures.values())
        self._content["annotations"] = [note for notes in self._notes.values() for note in notes]
        for file, content in ((self._folder / "cvat_labels.json", [self._skeleton()]), (self._file, self._content)):
            with replacing(file) as draft:
                draft.write_text(json.dumps(content))

    def _skeleton(self) -> dict[str, Any]:
        """The label that a CVAT task must have before it can import these, drawn on a canvas of 100 by 100."""
        xy = np.round(50 + 80 * as_xy(self._shape.mean_points), 2).tolist()
        drawing = [
            f'<line x1="{xy[one - 1][0]}" y1="{xy[one - 1][1]}" x2="{xy[other - 1][0]}" y2="{xy[other - 1][1]}" '
            f'data-type="edge" data-node-from="{one}" data-node-to="{other}"></line>'
            for one, other in self._edges
        ]
        drawing += [
            f'<circle r="0.75" cx="{x}" cy="{y}" data-type="element node" data-element-id="{name}" '
            f'data-node-id="{name}" data-label-name="{name}"></circle>'
            for name, (x, y) in zip(self._names, xy, strict=True)
        ]
        sublabels = [{"name": name, "type": "points", "attributes": []} for name in self._names]
        return {"name": _LABEL, "type": "skeleton", "attributes": [], "sublabels": sublabels, "svg": "\n".join(drawing)}
