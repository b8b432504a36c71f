"""Reducing the ICT Face Model to the bundled head: 34 components on a light, closed mesh."""

from pathlib import Path

import numpy as np
from scipy.spatial import Delaunay, KDTree

from facefit.geometry.rotations import head_rotation
from facefit.geometry.schemes import IBUG_68, PARTS, per_point
from facefit.morphable.mesh import HeadMesh
from facefit.morphable.model import COMPONENTS, LANDMARKS, MAX_YAW, MorphableModel
from facefit.morphable.rig import BLENDSHAPES, Rig
from facefit.runtime.kernel import Array, Doubles
from facefit.synthesis.raster import depth_behind, empty_canvas, rasterise, surface_visibility

_TO_CAMERA = np.array([10.0, -10.0, -10.0])  # From ICT's centimetres, y up and z towards the viewer.
_MIRROR = np.array([-1.0, 1.0, 1.0])
_YAWS = np.linspace(-MAX_YAW, MAX_YAW, 13)
_JAW = len(PARTS["jaw"])
# Eyelids move only a few millimetres, so an unweighted PCA would drop the blink.
_IMPORTANCE = per_point(jaw=0.5, brows=0.8, nose=1.0, eyes=2.5, mouth=1.0)
# The standard deviation of an expression's weight in photos, where it is not the usual one.
_USUAL_SPREAD = 0.12
_SPREADS = {"jawOpen": 0.25, "mouthSmile": 0.45, "eyeBlink": 0.4, "mouthUpperUp": 0.25, "mouthLowerDown": 0.25}
_SPREADS |= {"browDown": 0.25, "browInnerUp": 0.25, "browOuterUp": 0.25, "mouthStretch": 0.2, "mouthPucker": 0.2}
_IDENTITY_COMPONENTS = 30
_RESTING_SPREADS = {"browDown": 0.1, "browInnerUp": 0.06, "browOuterUp": 0.06, "eyeSquint": 0.06, "mouthFrown": 0.04}
"""How much of each blendshape, either way, people's resting faces differ by."""


def build_head(ict_file: Path) -> tuple[HeadMesh, Rig]:
    with np.load(ict_file) as ict:
        landmarks, names = ict["landmarks68"], ict["expression_names"].tolist()
        neutral, expressions = ict["neutral"] * _TO_CAMERA, ict["expression"] * _TO_CAMERA
        identity, full_triangles = ict["identity"] * _TO_CAMERA, ict["triangles"]
    offsets = np.concatenate([identity, _weighted_expressions(expressions, names)])
    mirror = KDTree(neutral).query(neutral * _MIRROR)[1]
    mirror[landmarks] = landmarks[list(IBUG_68.mirror)]
    basis, symmetry, mixes = _principal_components(offsets, landmarks, mirror)
    is_face = _is_face(neutral)
    outline = _outline(neutral, landmarks, is_face, mirror)
    needed = np.concatenate([landmarks, np.setdiff1d(outline, landmarks)])

    # With the mouth ajar, no triangle joins one lip's surface to the other's.
    ajar = neutral + 0.3 * expressions[names.index("jawOpen")]
    kept, triangles = _remesh(ajar, full_triangles, is_face, needed)
    renumbered = np.zeros(len(neutral), np.int16)
    renumbered[kept] = np.arange(len(kept))
    mean, outline = neutral[kept] - neutral[landmarks].mean(0), renumbered[outline]
    turned = [mean @ head_rotation(0.0, yaw, 0.0).T for yaw in _YAWS]
    visibilities = [surface_visibility(each, triangles, each[row]) for each, row in zip(turned, outline, strict=True)]
    model = MorphableModel(
        mean.astype(np.float32), basis[:, kept].astype(np.float16), outline, np.array(visibilities, np.float32)
    )
    head = HeadMesh(model, triangles, symmetry, (mixes[:, : -len(names)] ** 2).sum(1))
    return head, _rig(model, identity[:, kept], dict(zip(names, expressions[:, kept], strict=True)))


def _rig(model: MorphableModel, identity: Doubles, expressions: dict[str, Doubles]) -> Rig:
    """ICT splits two of ARKit's blendshapes into halves, and has none for how high the brows grow."""
    blendshapes = dict.fromkeys(BLENDSHAPES, np.zeros_like(model.mean))
    for name, offsets in expressions.items():
        stem, _, side = name.partition("_")
        name = stem if stem in blendshapes else stem + {"L": "Left", "R": "Right"}[side]
        blendshapes[name] = blendshapes[name] + offsets
    mixes = np.linalg.svd(identity[:, :LANDMARKS].reshape(len(identity), -1), full_matrices=False)[0]
    components = list(np.tensordot(mixes.T[:_IDENTITY_COMPONENTS], identity, 1))
    for stem, spread in _RESTING_SPREADS.items():
        components.append(spread * sum(offsets for name, offsets in blendshapes.items() if name.startswith(stem)))
    return Rig(
        np.array(list(blendshapes.values()), np.float16), np.array(components, np.float16), model.mean[:LANDMARKS]
    )


def _weighted_expressions(expressions: Doubles, names: list[str]) -> Doubles:
    """Offsets of one standard deviation each. Both sides of a face mostly move together."""
    offsets = []
    for name, offset in zip(names, expressions, strict=True):
        stem, _, side = name.partition("_")
        spread = _SPREADS.get(stem, _USUAL_SPREAD)
        if side:
            other = expressions[names.index(f"{stem}_{'R' if side == 'L' else 'L'}")]
            offset = offset + other if side == "L" else 0.35 * (offset - other)
        offsets.append(spread * offset)
    return np.array(offsets)


def _principal_components(offsets: Doubles, landmarks: Array, mirror: Array) -> tuple[Doubles, Array, Doubles]:
    """The landmarks' main modes, carried to every vertex. Also whether each is symmetric (1) or
    antisymmetric (-1), and its mix of the offsets."""
    modes = []
    for symmetry in (1, -1):
        part = (offsets + symmetry * offsets[:, mirror] * _MIRROR) / 2
        weighted = (part[:, landmarks] * _IMPORTANCE[:, None]).reshape(len(part), -1)
        mixes, energies, _ = np.linalg.svd(weighted, full_matrices=False)
        for mix, energy in zip(mixes.T[:COMPONENTS], energies, strict=False):
            modes.append((energy, symmetry, np.tensordot(mix * np.sign(mix[np.abs(mix).argmax()]), part, 1), mix))
    _, symmetries, basis, mixes = zip(*sorted(modes, key=lambda mode: -mode[0])[:COMPONENTS], strict=True)
    return np.array(basis), np.array(symmetries, np.int8), np.array(mixes)


def _is_face(neutral: Doubles) -> Array:
    """In front of the ears and above the neck: what a photo of a face shows."""
    heights = (-124, -90, -40, 0, 24, 45, 60, 73, 86)
    backs = (-42, -40, -35, -39, -45, -52, -59, -66, -80)
    return np.asarray(neutral[:, 2] < np.interp(neutral[:, 1], heights, backs, left=-np.inf, right=-np.inf))


def _outline(neutral: Doubles, landmarks: Array, is_face: Array, mirror: Array) -> Array:
    """At each yaw, the far jaw's landmarks go to the outermost cheek vertex at their own height."""
    outline = np.tile(landmarks, (len(_YAWS), 1))
    x, y, z = neutral.T
    for point in range(_JAW // 2):
        own_x, own_y, own_z = neutral[landmarks[point]]
        clear_of_nose_and_lips = x < max(0.5 * own_x, -38)
        cheek = np.flatnonzero(is_face & clear_of_nose_and_lips & (np.abs(y - own_y) < 3) & (z <= own_z))
        for knot in np.flatnonzero(_YAWS > 0.01):
            leftmost = cheek[np.argmin(neutral[cheek] @ head_rotation(0.0, _YAWS[knot], 0.0)[0])]
            outline[knot, point], outline[-1 - knot, _JAW - 1 - point] = leftmost, mirror[leftmost]
    return outline


def _remesh(vertices: Doubles, triangles: Array, is_face: Array, needed: Array) -> tuple[Array, Array]:
    """Evenly spread vertices of the outer surface, joined as seen from the middle of the head."""
    x, y, z = vertices.T
    radius = np.linalg.norm(vertices, axis=1)
    # A stereographic map, which keeps triangles well shaped.
    unwrapped = np.column_stack([400 + 300 * x / (radius - z), 400 + 300 * y / (radius - z), -radius])
    canvas = empty_canvas(800, 800)
    rasterise(unwrapped, triangles[is_face[triangles].any(1)], canvas)
    outer = np.flatnonzero(is_face & (depth_behind(canvas[..., 0], unwrapped) < 0.3))
    kept = list(needed)
    for vertex in outer[np.argsort(z[outer], kind="stable")]:
        spacing = 3.0 if abs(x[vertex]) < 28 and y[vertex] > -45 else 6.0
        if np.linalg.norm(vertices[kept] - vertices[vertex], axis=1).min() > spacing:
            kept.append(vertex)
    joined = Delaunay(unwrapped[kept, :2]).simplices
    corners = vertices[kept][joined]
    short = np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(1) < 25
    return np.array(kept), joined[short].astype(np.int32)
