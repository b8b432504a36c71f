import numpy as np
import pytest

torch = pytest.importorskip("torch")

from facefit.geometry.similarity import as_points
from facefit.runtime.layers.design import Layer, conv, depthwise, separable
from facefit.training.confidence import chance_of_good_fit
from facefit.training.networks import cpu_operations, losses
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


def test_both_definitions_of_a_good_fit_agree():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 100, (20, 68, 2))
    points = truth + rng.normal(size=truth.shape) * np.linspace(1, 9, 20)[:, None, None]
    expected = list(map(chance_of_good_fit, as_points(points), as_points(truth), strict=True))
    assert min(expected) < 0.1 and max(expected) > 0.9
    np.testing.assert_allclose(
        losses.chance_of_good_fit(torch.tensor(points), torch.tensor(truth)), expected, atol=1e-6
    )
