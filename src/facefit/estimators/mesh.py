"""The head mesh in one face's shape and pose."""

import numpy as np

from facefit.errors import FacefitError
from facefit.estimators.head_frame import landmark_offsets, seen_yaw
from facefit.models.loading import bundled_head, bundled_rig
from facefit.morphable.mesh import bent
from facefit.morphable.model import yaw_interval
from facefit.results import Face, Mesh
from facefit.runtime.kernel import Array, Doubles

_SLACK = 1e-3  # Shut lips put two landmarks in one place.


def mesh_of(face: Face) -> Mesh:
    if face.pose is None or face.landmarks_3d is None:
        raise FacefitError("this face has no mesh: its model's scheme has no 3D correspondences")
    head, rig, pose = bundled_head(), bundled_rig(), face.pose
    nothing = np.zeros(len(rig.blendshapes))
    fit = rig.fit(landmark_offsets(face, head.model), np.zeros(len(rig.identity)), nothing, nothing)
    rotation = pose.to_camera(pose.rotation)
    knot, share = yaw_interval(len(head.model.outline), seen_yaw(rotation, pose.translation))
    known = face.scheme.ibug_indices >= 0
    pinned, wanted = head.model.outline[round(knot + share), known], face.landmarks_3d[face.scheme.ibug_indices[known]]
    vertices = _laid_on((head.model.mean + rig.offsets(fit)) @ rotation.T, pinned, wanted)
    vertices = bent(vertices, vertices[pinned], wanted - vertices[pinned], _SLACK)
    return Mesh(vertices, head.triangles.copy(), _projected(vertices, face.landmarks_3d, face.landmarks))


def _laid_on(vertices: Doubles, pinned: Array, wanted: Doubles) -> Doubles:
    """Scaled and moved, so that little is left to bend."""
    vertices, centre = vertices - vertices[pinned].mean(0), wanted.mean(0)
    return np.asarray(centre + vertices * np.linalg.norm(wanted - centre) / np.linalg.norm(vertices[pinned]))


def _projected(vertices: Doubles, landmarks_3d: Doubles, landmarks: Doubles) -> Doubles:
    """As the landmarks were: in perspective if the camera was known, and otherwise in parallel."""
    distance = np.linalg.norm(landmarks_3d.mean(0))

    def terms(points: Doubles) -> Doubles:
        return np.column_stack([points[:, :2] / points[:, 2:], points / distance, np.ones(len(points))])

    return np.asarray(terms(vertices) @ np.linalg.lstsq(terms(landmarks_3d), landmarks)[0])
