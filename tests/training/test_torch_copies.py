import numpy as np
import pytest

torch = pytest.importorskip("torch")

from facefit.alignment.aligner import Fit
from facefit.alignment.coupled.coupling import state_of, take_steps
from facefit.geometry.similarity import Similarity, as_points
from facefit.imaging.pyramid import Pyramid
from facefit.models.loading import load_aligner
from facefit.morphable.model import parameter_units, transformed
from facefit.runtime.layers.design import Layer, conv, depthwise, separable
from facefit.synthesis.augmentation import random_stretch
from facefit.tracking.recurrent import cues_of
from facefit.training.confidence import chance_of_good_fit
from facefit.training.examples import LARGEST_SIDE, Example
from facefit.training.networks import cpu_operations, losses, warps
from facefit.training.networks.batched import BatchedShapeModel, Shapes
from facefit.training.networks.deep_recipe import DeepRecipe
from facefit.training.networks.pictures import Pictures
from facefit.training.networks.recurrent import RecurrentModule
from facefit.training.networks.torch_network import TorchNetwork


def gradients(function, *inputs):
    inputs = [each.detach().requires_grad_() for each in inputs]
    result = function(*inputs).float()
    pattern = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return [result, *(each.float() for each in torch.autograd.grad((result * pattern).sum(), inputs))]


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("side", [7, 8])
def test_depthwise_matches_the_stock_operation(stride, side):
    torch.manual_seed(0)
    inputs = torch.randn(2, 16, side, side), torch.randn(16, 1, 3, 3)
    ours = gradients(lambda maps, weights: cpu_operations.depthwise(maps, weights, stride), *inputs)
    stock = gradients(lambda maps, weights: torch.conv2d(maps, weights, None, stride, 1, groups=16), *inputs)
    torch.testing.assert_close(ours, stock, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.08)])
def test_normalise_matches_the_stock_operation(relu, dtype, tolerance):
    torch.manual_seed(0)
    norm = torch.nn.BatchNorm2d(32)
    torch.nn.init.normal_(norm.weight), torch.nn.init.normal_(norm.bias)
    maps = (1 + 2 * torch.randn(3, 32, 5, 6)).to(dtype)
    results = []
    maps.requires_grad_()
    for result in (
        cpu_operations.normalise(maps, norm, relu).float(),
        norm(maps.float()).clamp(min=0 if relu else -1e9),
    ):
        pattern = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
        results.append([result, *torch.autograd.grad((result * pattern).sum(), [maps, norm.weight, norm.bias])])
    torch.testing.assert_close(*results, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("shape", [(1, 16, 24, 1), (5, 8, 8, 1)])
def test_the_runtime_matches_its_torch_module(shape):
    torch.manual_seed(0)
    layers = [Layer(16, size=4, stride=2, padding=1), conv(32, add=None), *separable(32), depthwise(32, 2)]
    layers += [Layer(32, source=2, add=-1), Layer(48, size=3, relu=False)]
    module = TorchNetwork(layers, outputs=(5, -1))
    for _ in range(20):  # Gives the normalisations statistics worth folding.
        module(1 + 2 * torch.randn(shape))
    images = torch.randn(shape)
    for ours, theirs in zip(module.eval().export()(images.numpy()), module(images), strict=True):
        np.testing.assert_allclose(ours, theirs.detach().numpy(), atol=0.01)


def test_the_recurrent_stage_matches_its_torch_module(posed):
    torch.manual_seed(0)
    (shape, points, _), rng, module = posed, np.random.default_rng(0), RecurrentModule(68)
    torch.nn.init.normal_(module.head.weight, std=0.1)
    fits = [
        Fit(points[0] * np.exp(0.05j * frame) + as_points(rng.normal(size=(68, 2))), visibility=rng.random(68))
        for frame in range(6)
    ]
    frames, stage, last = [shape.frame_of(fit.points) for fit in fits], module.export(), None
    inputs = [fit.points for fit in fits], [[frame.axis] for frame in frames]
    answers = module(
        *(torch.tensor(np.array([each])).cfloat() for each in inputs), torch.tensor(np.array([[*map(cues_of, fits)]]))
    )
    for fit, frame, answer in zip(fits, frames, answers[0].detach(), strict=True):
        last = stage(fit, frame, last)
        np.testing.assert_allclose(last.points, answer, atol=0.01)


def test_both_definitions_of_a_good_fit_agree():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 100, (20, 68, 2))
    points = truth + rng.normal(size=truth.shape) * np.linspace(1, 9, 20)[:, None, None]
    expected = list(map(chance_of_good_fit, as_points(points), as_points(truth), strict=True))
    assert min(expected) < 0.1 and max(expected) > 0.9
    np.testing.assert_allclose(
        losses.chance_of_good_fit(torch.tensor(points), torch.tensor(truth)), expected, atol=1e-6
    )


@pytest.fixture(scope="module")
def posed():
    """The bundled shape model, and faces in all poses whose points are a little off the 3D model's."""
    shape, rng = load_aligner("default").shape, np.random.default_rng(0)
    parameters = shape.mean_parameters + rng.normal(size=(12, 41)) * parameter_units(41) * 2
    parameters = np.array(
        [transformed(each, Similarity(60 + 50j, 70 * random_stretch(rng, 0.5, 90))) for each in parameters]
    )
    points = np.array([shape.face_model.project(each) + as_points(rng.normal(size=(68, 2))) for each in parameters])
    return shape, points, parameters


@pytest.mark.parametrize("is_coupled", [True, False])
def test_the_batched_geometry_matches_the_runtime(posed, is_coupled):
    shape, points, parameters = posed
    shape, parameters = (shape, parameters) if is_coupled else (shape.uncoupled(), parameters[:, :0].copy())
    geometry, shapes = BatchedShapeModel(shape), Shapes(torch.tensor(points).cfloat(), torch.tensor(parameters).float())
    frames = geometry.frames_of(shapes.points)
    states = shapes.transformed(frames.inverse()).states()
    coupled = geometry.coupled(Shapes.of_states(states, 68).transformed(frames), 0.4, 0.2)
    for row, face in enumerate(zip(points, parameters, strict=True)):
        frame = shape.frame_of(face[0])
        np.testing.assert_allclose(states[row], state := state_of(*face, frame), atol=1e-4)
        expected = (
            take_steps(state, 0 * state, 68, frame, shape.table, 0.4, 0.2),
            shape.relaxed(*face),
            shape.mean_face(frame),
        )
        for ours, theirs in zip(
            (coupled, geometry.relaxed(shapes), geometry.mean_faces(frames)), expected, strict=True
        ):
            np.testing.assert_allclose(ours.points[row], theirs[0], atol=2e-3)
            np.testing.assert_allclose(ours.parameters[row], theirs[1], atol=2e-3)


def test_other_devices_read_the_same_patches_and_views_as_the_runtime(posed):
    (shape, points, parameters), rng, ones = posed, np.random.default_rng(0), np.ones(68)
    sides = rng.integers(20, LARGEST_SIDE, len(points))
    images = [Pyramid.of(rng.integers(256, size=(side, side), dtype=np.uint8))._replace(ceiling=230) for side in sides]
    examples = [Example(image, points[0], ones, parameters[0], ones, ones, Similarity(0j, 1j)) for image in images]
    pictures, points = Pictures.of(examples, [[each.start] for each in examples]), torch.tensor(points).cfloat()
    frames, patches = BatchedShapeModel(shape).frames_of(points), DeepRecipe.stages[1].patches(shape, is_last=False)
    of_patches = pictures, frames.axes, points, torch.tensor(patches.served), torch.tensor(patches.scales).float(), 16
    torch.testing.assert_close(warps.patches_in_torch(*of_patches), warps.read_patches(*of_patches), atol=0.02, rtol=0)
    of_views = pictures, frames.centres, frames.axes / 30, 48
    torch.testing.assert_close(warps.views_in_torch(*of_views), warps.read_views(*of_views), atol=0.02, rtol=0)
