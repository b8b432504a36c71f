import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from facefit.runtime.layers import network
from facefit.runtime.layers.dense import Dense
from facefit.runtime.layers.design import Layer, conv, depthwise


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    "layer", [conv(32), conv(16, 2), Layer(64, 4, 3, 2, relu=False), depthwise(16), depthwise(16, 2)]
)
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 7, 5), (3, 8, 12)])
def test_a_layer_matches_plain_numpy(layer, shape, wide, monkeypatch):
    monkeypatch.setattr(network, "HAS_WIDE_REGISTERS", wide)
    rng = np.random.default_rng(0)
    maps, bias = rng.standard_normal((*shape, 16), np.float32), rng.normal(size=layer.channels)
    weight = rng.normal(size=(layer.size, layer.size, 1 if layer.depthwise else 16, layer.channels))
    spread = Layer(16, relu=False), np.eye(16)[None, None], np.zeros(16)
    ours = network.Network((spread[0], layer), (2,), (spread[1], weight), (spread[2], bias))(maps)[0]

    framed = np.pad(maps, [(0, 0), (layer.padding,) * 2, (layer.padding,) * 2, (0, 0)])
    windows = sliding_window_view(framed, weight.shape[:2], (1, 2))[:, :: layer.stride, :: layer.stride]
    expected = np.einsum("nhwcyx,yxoc->nhwc" if layer.depthwise else "nhwcyx,yxco->nhwo", windows, weight) + bias
    np.testing.assert_allclose(
        ours, np.maximum(expected, 0) if layer.relu else expected, atol=1e-3 * np.abs(expected).max()
    )


@pytest.mark.parametrize(("groups", "inputs", "outputs"), [(1, 1, 1), (1, 301, 177), (5, 128, 32)])
def test_a_dense_layer_is_within_rounding_of_its_floats(groups, inputs, outputs):
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(groups, inputs, outputs)) * np.exp(rng.normal(0, 2, outputs))
    biases, row = rng.normal(size=(groups, outputs)), rng.standard_normal((groups, inputs), np.float32)
    ours = Dense.quantised(weights, biases)(row.ravel()).reshape(groups, -1)[:, :outputs]
    allowed = 0.04 * np.sqrt((weights**2).sum(1))
    assert (np.abs(ours - np.einsum("gi,gio->go", row, weights) - biases) < allowed).all()


def test_mismatched_arrays_never_reach_a_kernel():
    with pytest.raises(ValueError, match="number of inputs"):
        Dense.quantised(np.ones((4, 2)), np.ones(2))(np.ones(5, np.float32))
    with pytest.raises(ValueError, match="does not match"):
        network.Network((conv(16),), (1,), (np.ones((1, 1, 1, 16)),), (np.ones(16),))
