from dataclasses import replace

import numpy as np
import pytest
from support import ASTRONAUT, drawn_dataset, gap, head_of, points_of, scene, write_clip

torch = pytest.importorskip("torch")

import shutil
from pathlib import Path

import facefit
from facefit.alignment.coupled.coupling import state_of, take_steps
from facefit.datasets.dataset import read_dataset
from facefit.geometry.similarity import Similarity, as_xy
from facefit.io.images import read_pyramid
from facefit.models.loading import load_aligner
from facefit.synthesis.subjects import PoseRange
from facefit.synthesis.views import Augmentation
from facefit.training.distillation import with_teacher
from facefit.training.examples import Examples
from facefit.training.face_classifier import mine_hard_negatives, train_face_classifier
from facefit.training.faces import TrainingFaces
from facefit.training.labelled_sets import LabelledSet
from facefit.training.networks import deep_cascade, heatmap, loop
from facefit.training.networks.deep_recipe import FINE_TUNING, DeepRecipe
from facefit.training.networks.loop import Batches, Schedule, optimise
from facefit.training.networks.teacher import training as teacher
from facefit.training.registration import registered_pairs
from facefit.training.runs import Training


def drawn(folder, keep=slice(None)):
    return TrainingFaces.load(read_dataset(drawn_dataset(folder, 10, keep=keep), training=True))


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    return drawn(tmp_path_factory.mktemp("drawn") / "faces")


def error(model, faces):
    fits = [model.fit_box(each.image, faces.shape.tight_frame_of(each.points)) for each in faces.training]
    return np.abs([fit.points - each.points for fit, each in zip(fits, faces.training, strict=True)]).mean()


def test_the_deep_cascade_matches_its_torch_module(faces, photo, face):
    """The bundled model goes into a module and comes out again; all three must answer alike."""
    base, image, box = load_aligner("default"), read_pyramid(photo), Similarity.of_box(face.box)
    module, exported = deep_cascade.transferred(base, faces, [], FINE_TUNING), []
    points, parameters = base.shape.mean_face(box)
    for stage, own in zip(module.stages, base.stages, strict=True):
        frame, rates = base.shape.frame_of(points), (own.parameter_rate, own.point_rate)
        patches, state = stage.patches.read(image, frame, points), state_of(points, parameters, frame)
        update = stage(torch.from_numpy(patches[None]), torch.from_numpy(state[None])).state.detach().numpy()[0] - state
        points, parameters = take_steps(state, update, 68, frame, base.shape.table, *rates)
        exported.append(stage.export(*rates))
    expected, again = (each.fit_box(image, box) for each in (base, replace(base, stages=tuple(exported))))
    assert np.abs(points - expected.points).mean() < 0.1
    assert np.abs(again.points - expected.points).mean() < 0.1
    np.testing.assert_allclose(again.visibility, expected.visibility, atol=0.05)


def test_fine_tuning_to_other_points_beats_training_from_nothing(tmp_path):
    few, short = drawn(tmp_path / "faces", keep=slice(0, 68, 4)), {"steps": 25, "batch": 20, "new_pictures": 10}
    tuned = deep_cascade.train_deep_cascade(few, [], load_aligner("default"), replace(FINE_TUNING, **short), Training())
    fresh = deep_cascade.train_deep_cascade(few, [], None, DeepRecipe(**short), Training())
    assert error(tuned, few) < 0.7 * error(fresh, few)


def test_supervision_by_registration_brings_fits_into_step_with_optical_flow(faces, photo, tmp_path):
    rng, base = np.random.default_rng(0), load_aligner("default")
    (tmp_path / "clips").mkdir()
    shots = [scene((head_of(photo), 20 + step, 20), size=(240, 320), noise=6, rng=rng) for step in range(30)]
    write_clip(tmp_path / "clips/moving.mp4", shots)
    pairs = registered_pairs(tmp_path / "clips", base)
    moves = [(after.points - before.points)[before.labelled] for before, after in pairs]
    assert len(pairs) == 10 and min(map(len, moves)) > 30
    assert np.std(np.concatenate(moves)) < 0.4 and 0.7 < np.concatenate(moves).real.mean() < 1.4

    def disagreement(clips):
        recipe = replace(FINE_TUNING, steps=25, batch=20, new_pictures=10)
        model = deep_cascade.train_deep_cascade(
            faces, [], base, recipe, Training("deep-ccr", start_from="default", clips=clips)
        )
        misses = np.array(
            [[model.fit_box(each.image, each.start).points - each.points for each in pair] for pair in pairs]
        )
        return np.abs(misses[:, 1] - misses[:, 0]).mean()

    assert disagreement(tmp_path / "clips") < 0.95 * disagreement(None)


def test_the_face_classifier_tells_faces_from_hard_negatives(faces, photo):
    base, negatives = load_aligner("default"), mine_hard_negatives([read_pyramid(photo[220:])], 0)
    weights = train_face_classifier(
        base, Examples(faces, 0, PoseRange(), Augmentation(0, 0)), faces.training, negatives[4:], 0
    )
    held_out = [*negatives[:4], *((each.image, faces.shape.tight_frame_of(each.points)) for each in faces.training[:4])]
    assert [base.read(*each).hidden @ weights[:-1] + weights[-1] > 0 for each in held_out] == [False] * 4 + [True] * 4


def test_the_heatmap_trainer_learns(faces, tmp_path):
    few, run = (
        replace(faces, validation=faces.validation[:2]),
        Training("heatmap", extra=drawn_dataset(tmp_path / "others", 6, keep=slice(0, 68, 4))),
    )
    sizes = {"batch": 4, "new_pictures": 3, "other_faces": 1}
    recipe = heatmap.HeatmapRecipe(2, **sizes, synthesized_share=0, augmentation=Augmentation(0, 0), rate=6e-3)
    untrained, trained = (heatmap.train_heatmap(few, None, replace(recipe, steps=steps), run) for steps in (2, 90))
    assert error(trained, few) < 0.6 * error(untrained, few)


@pytest.mark.parametrize("muon", [False, True])
def test_a_stopped_training_goes_on_to_the_same_weights(tmp_path, monkeypatch, muon):
    monkeypatch.setattr(loop, "_SAVE_SECONDS", 0)

    def trained(checkpoint, stop_at=None):
        def loss(batch, share_done):
            if share_done == stop_at:
                raise KeyboardInterrupt
            return (model(batch) - 1).square().mean()

        torch.manual_seed(0)
        model, schedule = torch.nn.Conv2d(2, 32, 1), Schedule(20, 3, checkpoint=checkpoint, muon=muon, rounds=3)
        optimise(model, Batches(lambda rng: rng.random((3, 2, 1, 1), np.float32), schedule), loss)
        return model.weight.tolist()

    with pytest.raises(KeyboardInterrupt):
        trained(tmp_path / "saved", stop_at=0.6)
    assert trained(tmp_path / "saved", stop_at=0.2) == trained(None)


def test_a_device_that_is_not_there_is_named(facefit_command, tmp_path):
    code, _, err = facefit_command(
        "train", drawn_dataset(tmp_path / "faces", 3), "-o", "m", "--from", "default", "--device", "cuda:99"
    )
    assert code == 1 and "--device cuda:99 cannot be used" in err


def test_a_model_as_teacher_labels_the_faces_in_photos_and_keeps_its_labels(faces, face, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(ASTRONAUT, tmp_path / "photos")
    run = Training("deep-ccr", teacher="accurate", unlabelled=tmp_path / "photos", teacher_labels=tmp_path / "kept")
    softened, (subject,) = with_teacher(faces, run)
    assert len(softened.training) == len(faces.training) and subject.parameters is not None
    assert np.abs(subject.points - subject.points.mean() - points_of(face) + points_of(face).mean()).mean() < 2
    (folder,) = (tmp_path / "kept").iterdir()
    written = (folder / "faces.csv").stat().st_mtime_ns
    assert len(read_dataset(folder, training=True).faces) == len(faces.training) + 1
    assert len(with_teacher(faces, run)[1]) == 1 and (folder / "faces.csv").stat().st_mtime_ns == written


class LongChin(torch.nn.Module):
    """Whatever it sees, the mean face with its chin far down."""

    side = 32

    def forward(self, crops):
        assert crops.shape[1:] == (3, 32, 32) and 0.5 < crops.max() <= 1
        points = load_aligner("default").shape.mean_points + 0.25j * (np.arange(68) == 8)
        points = Similarity.around(points, 0).to_face(points) / 1.3  # Or its next view would be framed otherwise.
        return torch.tensor(as_xy(points)).expand(len(crops), -1, -1) + 0.5


def test_a_student_learns_from_any_pytorch_module(faces, tmp_path):
    def chin_length(model):
        fits = (facefit.Analyzer(model)(each.image, [each.tight_box])[0] for each in faces.sources)
        return np.mean([gap(fit.landmarks[8], fit.landmarks[[7, 9]].mean(0)) for fit in fits])

    card = facefit.train(
        faces.sources[0].image.parent, tmp_path / "m", start_from="default", teacher=LongChin(), effort=0.1
    )
    assert card["derived_from"][1] == {"name": "a PyTorch module"} and list((tmp_path / "m.labels").glob("*/faces.csv"))
    assert chin_length(tmp_path / "m") > chin_length("default") + 2


def test_the_large_teacher_learns_from_all_its_sets(data):
    source = read_dataset(data / "300w", training=True)
    sets = [LabelledSet.of(name, replace(source, faces=source.faces[:20]), [Path("a")] * 20) for name in "abc"]
    sets = [replace(each, validation=each.training[:3]) for each in sets]
    network = teacher.new_network(sets, weights=None)
    before = [teacher.validation_nme(network.eval(), each) for each in sets]
    teacher.train(network.train(), sets, [ASTRONAUT], Schedule(50, 4, rate=8e-3))
    assert all(teacher.validation_nme(network, each) < 0.8 * error for each, error in zip(sets, before, strict=True))
