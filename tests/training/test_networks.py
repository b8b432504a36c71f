from dataclasses import replace

import numpy as np
import pytest
from support import ASTRONAUT, drawn_dataset

torch = pytest.importorskip("torch")

from facefit.alignment.coupling import state_of
from facefit.geometry.placement import Placement, as_points
from facefit.io.datasets import Scene, read_dataset
from facefit.io.images import read_pyramid
from facefit.loading import bundled_detector, load_aligner
from facefit.synthesis.pictures import Hardship
from facefit.synthesis.subjects import PoseRange
from facefit.training.examples import Examples
from facefit.training.faceness import find_decoys, learn_faceness
from facefit.training.faces import TrainingFaces
from facefit.training.networks import deep_cascade, detector, heatmap
from facefit.training.networks.deep_recipe import FINE_TUNING, DeepRecipe
from facefit.training.networks.loop import optimise
from facefit.training.progress import silent
from facefit.training.scenes import Photo, landmark_photos
from facefit.training.teacher import Teacher


def drawn(folder, keep=slice(None)):
    return TrainingFaces.load(read_dataset(drawn_dataset(folder, 10, keep=keep), training=True))


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return drawn(tmp_path_factory.mktemp("drawn") / "faces")


def error(model, faces):
    fits = [model.fit_box(each.image, faces.shape.tight_frame_of(each.points)) for each in faces.training]
    return np.abs([fit.points - each.points for fit, each in zip(fits, faces.training, strict=True)]).mean()


def test_the_deep_cascade_matches_its_twin(faces, photo, face):
    """The bundled model goes into a twin and comes out again; all three must answer alike."""
    base, image, box = load_aligner("default"), read_pyramid(photo), Placement.of_box(face.box)
    twin = deep_cascade._heir(base, faces, [], FINE_TUNING)
    fitted = base.shape.mean_face(box)
    for stage, own in zip(twin.stages, base.stages, strict=True):
        frame = base.shape.frame_of(fitted[0])
        patches, state = stage.sites.read(image, frame, fitted[0])[None], state_of(*fitted, frame)[None]
        update = stage(torch.from_numpy(patches), torch.from_numpy(state)).state.detach().numpy() - state
        (fitted,) = twin._advance(state, update, [frame], (own.parameter_rate, own.point_rate))
    exported = [
        stage.export(own.parameter_rate, own.point_rate) for stage, own in zip(twin.stages, base.stages, strict=True)
    ]
    expected = base.read(image, box)[0]
    again = replace(base, stages=tuple(exported)).read(image, box)[0]
    assert np.abs(fitted[0] - expected.points).mean() < 0.1
    assert np.abs(again.points - expected.points).mean() < 0.1
    np.testing.assert_allclose(again.visibility, expected.visibility, atol=0.05)


def test_fine_tuning_to_other_points_beats_training_from_nothing(tmp_path):
    few = drawn(tmp_path / "faces", keep=slice(0, 68, 4))
    short = {"steps": 25, "batch": 20, "new_pictures": 10}
    tuned = deep_cascade.train_deep_cascade(few, [], load_aligner("default"), replace(FINE_TUNING, **short))
    fresh = deep_cascade.train_deep_cascade(few, [], None, DeepRecipe(**short))
    assert error(tuned, few) < 0.7 * error(fresh, few)


def test_faceness_tells_faces_from_decoys(faces, photo):
    base, decoys = load_aligner("default"), find_decoys([read_pyramid(photo[220:])], 0)
    examples = Examples(faces, 0, PoseRange(), Hardship(0, 0))
    weights = learn_faceness(base, examples, faces.training, decoys[4:], 0, silent)
    held_out = [*decoys[:4], *((each.image, faces.shape.tight_frame_of(each.points)) for each in faces.training[:4])]
    assert [base.hidden(*each) @ weights[:-1] + weights[-1] > 0 for each in held_out] == [False] * 4 + [True] * 4


def test_the_heatmap_loss_falls(faces, tmp_path):
    others, recipe = drawn(tmp_path / "others", slice(0, 68, 4)), heatmap.HeatmapRecipe(12, own_faces=3, other_faces=1)
    torch.manual_seed(0)
    network = heatmap.HeatmapNetwork(faces, others, recipe)
    before = network.loss(np.random.default_rng(99), 0).item()
    optimise(network, network.loss, recipe.steps, seed=0, progress=silent, checkpoint=None)
    assert network.train().loss(np.random.default_rng(99), 0).item() < 0.93 * before


def test_the_heatmap_trainer_gives_a_model_that_runs(faces):
    few = replace(faces, validation=faces.validation[:2])
    model = heatmap.train_heatmap(few, None, bundled_detector().refiner, None, heatmap.HeatmapRecipe(2, own_faces=2))
    assert 0 < error(model, few) < 100


def test_the_detector_trainer_resumes_from_its_checkpoints(tmp_path):
    dataset = read_dataset(drawn_dataset(tmp_path / "faces", 3), training=True)
    image = dataset.faces[0].image
    scenes = (
        Scene(image, np.array([[50.0, 40, 150, 160]]), np.array([False])),
        Scene(image, np.empty((0, 4)), np.empty(0, bool)),
    )
    photos = [*map(Photo.of_scene, scenes), *landmark_photos(dataset.faces, dataset.scheme)]
    first, resumed = (detector.train_detector(photos, steps=(2, 2), seed=seed, checkpoints=tmp_path) for seed in (0, 1))
    np.testing.assert_array_equal(first.refiner.weights[-1], resumed.refiner.weights[-1])


def test_the_teacher_labels_the_faces_in_a_photo(face):
    (subject,) = Teacher(load_aligner("accurate"), silent).discover([ASTRONAUT])
    assert np.abs(subject.points - as_points(face.landmarks)).mean() < 2 and subject.parameters is not None
