"""Face profiling (section 3.2 of Gou and Ji): turning the head in a labelled photo.

The fitted head mesh carries the face. Rings of anchors around it carry the rest of the picture: the
inner ones have depth and turn with the head, and the outer ones are then placed so that each
keeps its offsets to its neighbours, which stops the background from tearing or folding.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from facefit.geometry.similarity import Points, Similarity, as_points, as_xy, bounds
from facefit.morphable.mesh import HeadMesh
from facefit.morphable.model import (
    PITCH,
    SCALE_X,
    SCALE_Y,
    SHIFT_X,
    SHIFT_Y,
    YAW,
    rotation_of,
    scale_of,
    translation_of,
)
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.synthesis.raster import empty_canvas, rasterise, surface_visibility

_SPOKES = 40
_RINGS = np.array([0, 14, 35, 70, 130, 260, 1500])
"""Millimetres out from the face's silhouette."""
_HAIR_DEPTH = 22  # The second ring lies this far behind the first, like the side of a head.
_TURNING_RINGS = 2
_BEND_REACH = 16  # Millimetres over which the mesh bends to meet a label.
_DIRECTIONS = np.exp(2j * np.pi * np.arange(_SPOKES) / _SPOKES)


@dataclass(frozen=True, eq=False)
class Turned:
    """A face in a new pose, in the pixel coordinates of the photo that it came from."""

    points: Points
    """The far jaw follows the visible outline."""
    points_3d: Doubles
    """(68, 3) millimetres in camera axes about the head's origin, fixed to the head."""
    parameters: Doubles
    visibility: Doubles
    _layers: tuple[tuple[Points, Doubles, Points, Array], ...]
    """Back to front: where vertices now are, their depths, where they were, and their triangles."""

    def sources(self, canvas: Similarity, height: int, width: int) -> Points:
        """(H, W): the photo's point for each pixel of a picture that `canvas` lays on the photo."""
        result = empty_canvas(height, width, 3)
        for targets, depths, sources, triangles in self._layers:
            result[..., 0] = np.inf
            rasterise(np.column_stack([as_xy(canvas.to_face(targets)), depths, as_xy(sources)]), triangles, result)
        return as_points(result[..., 1:])


class MeshedPhoto:
    """A labelled photo lifted to 3D, from the parameters of the model fitted to its labels."""

    def __init__(self, head: HeadMesh, points: Points, parameters: Doubles) -> None:
        self._head, self._parameters = head, parameters.copy()
        self._parameters[[SCALE_X, SCALE_Y]] = parameters[[SCALE_X, SCALE_Y]].mean()
        self._frame = Similarity(translation_of(parameters), complex(scale_of(parameters)))
        self._rotation = rotation_of(parameters)
        vertices = head.model.vertices(parameters) @ self._rotation.T
        labels = as_xy(self._frame.to_face(points))
        self._vertices = _bend(vertices, head.model.on_outline(vertices, parameters[YAW]), labels)
        self._leftover = np.zeros((len(points), 3))
        self._leftover[:, :2] = labels - head.model.on_outline(self._vertices, parameters[YAW])[:, :2]
        self._anchors = _anchors_around(self._vertices)

    def turned(self, pitch: float, yaw: float, moves: Array | None = None) -> Turned:
        """The face at these angles of `head_rotation`, in radians, after its vertices' `moves`. Its roll stays."""
        parameters = self._parameters.copy()
        parameters[[PITCH, YAW]] = pitch, yaw
        change = (rotation_of(parameters) @ self._rotation.T).T
        # Turning about the silhouette's middle, as on a neck, leaves the background where it was.
        swing = self._anchors[0] - self._anchors[0] @ change
        origin = self._frame.to_image(as_points(swing[:2]))
        parameters[[SHIFT_X, SHIFT_Y]] = origin.real, origin.imag
        vertices = self._vertices if moves is None else self._vertices + moves @ self._rotation.T
        vertices, leftover = vertices @ change + swing, self._leftover @ change
        on_outline = self._head.model.on_outline(vertices, yaw)

        before = as_points(self._anchors[:, :2])
        anchors = self._anchors @ change + swing
        moved = as_points(anchors[:, :2]) - before
        anchor_triangles, relaxation = _anchor_mesh()
        after = before + relaxation @ moved[: relaxation.shape[1]]

        to_image = self._frame.to_image
        face = to_image(as_points(vertices[:, :2])), vertices[:, 2], to_image(as_points(self._vertices[:, :2]))
        return Turned(
            to_image(as_points((on_outline + leftover)[:, :2])),
            vertices[: len(leftover)] + leftover - swing,
            parameters,
            surface_visibility(vertices, self._head.triangles, on_outline),
            ((to_image(after), anchors[:, 2], to_image(before), anchor_triangles), (*face, self._head.triangles)),
        )


def _bend(vertices: Doubles, landmarks: Doubles, labels: Doubles) -> Doubles:
    """Smoothly move the mesh across the image, so that its landmarks meet the labels."""

    def closeness(points: Doubles) -> Floats:
        squares = (points**2).sum(1)[:, None] + (landmarks**2).sum(1) - 2 * points @ landmarks.T
        return np.exp(squares.astype(np.float32) * np.float32(-0.5 / _BEND_REACH**2))

    strengths = np.linalg.solve(closeness(landmarks) + 0.05 * np.eye(len(labels)), labels - landmarks[:, :2])
    bent = vertices.copy()
    bent[:, :2] += closeness(vertices) @ strengths.astype(np.float32)
    return bent


def _anchors_around(vertices: Doubles) -> Doubles:
    """(1 + rings x spokes, 3): a hub behind the face, then rings from its silhouette outwards."""
    flat = as_points(vertices[:, :2])
    along_spokes = (flat - Similarity.of_box(bounds(flat)).centre) / _DIRECTIONS[:, None]
    silhouette = vertices[np.argmax(along_spokes.real - 0.05 * along_spokes.imag**2, axis=1)]
    depths = silhouette[:, 2]
    for _ in range(3):  # The silhouette jumps in depth where it passes from cheek to brow or nose.
        depths = (np.roll(depths, 1) + 2 * depths + np.roll(depths, -1)) / 4
    rings = np.tile(silhouette, (len(_RINGS), 1, 1))
    rings[..., :2] += _RINGS[:, None, None] * as_xy(_DIRECTIONS)
    rings[1:, :, 2] = depths + _HAIR_DEPTH
    return np.concatenate([silhouette.mean(0, keepdims=True), rings.reshape(-1, 3)])


@cache
def _anchor_mesh() -> tuple[Array, Doubles]:
    """The anchors' triangles, and the matrix that spreads the turning anchors' moves to all of them."""
    here = 1 + np.arange(len(_RINGS) * _SPOKES).reshape(-1, _SPOKES)
    beside = np.roll(here, -1, axis=1)
    fans = [(0 * here[0], here[0], beside[0]), (here[:-1], here[1:], beside[1:]), (here[:-1], beside[1:], beside[:-1])]
    triangles = np.concatenate([np.stack(fan, -1).reshape(-1, 3) for fan in fans]).astype(np.int32)

    # Least squares on every edge's change, each weighted by the width of picture that it stands for.
    radii = 80.0 + _RINGS
    along = np.repeat(np.gradient(radii) / radii * _SPOKES / (2 * np.pi), _SPOKES)
    outward = np.repeat((radii[1:] + radii[:-1]) / np.diff(radii) * np.pi / _SPOKES, _SPOKES)
    starts, ends = np.append(here, here[:-1]), np.append(beside, here[1:])
    edges = np.eye(here.size + 1)[starts] - np.eye(here.size + 1)[ends]
    edges *= np.sqrt(np.append(along, outward))[:, None]
    fixed = 1 + _TURNING_RINGS * _SPOKES
    spread = np.linalg.lstsq(edges[:, fixed:], -edges[:, :fixed], rcond=None)[0]
    return triangles, np.concatenate([np.eye(fixed), spread])
