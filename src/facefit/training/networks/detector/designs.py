"""The detector's networks, and how long each trains."""

from collections.abc import Sequence
from typing import NamedTuple

from facefit.detection.refinement import Framing
from facefit.runtime.layers.design import Layer, conv, depthwise, separable
from facefit.training.networks import backbone
from facefit.training.networks.detector.refiner import Task
from facefit.training.networks.loop import Schedule

_HEAD = Layer(16, relu=False)
_FINE = [Layer(16, size=6, stride=4, padding=1), conv(32, 2), *separable(32), *separable(32), *separable(32)]
_COARSE = [depthwise(32, 2, source=-2, relu=False), Layer(64), *separable(64), *separable(64)]
_STEM = Layer(16, size=4, stride=2, padding=1)

PROPOSER = [*_FINE, _HEAD, *_COARSE, _HEAD]
PROPOSER_OUTPUTS = len(_FINE) + 1, -1
PROPOSER_SCHEDULE = Schedule(steps=50_000, batch=32, rate=6e-3, weight_decay=0.02)


class Stage(NamedTuple):
    name: str
    layers: Sequence[Layer]
    task: Task
    schedule: Schedule


def _residual(channels: int) -> list[Layer]:
    return [conv(channels), conv(channels, add=-2)]


REFINER = Stage(
    "refiner",
    [_STEM, conv(32, 2), conv(32, add=-1), conv(64, 2), conv(64, add=-1), Layer(128, size=4), _HEAD],
    Task(Framing(32, 18, 12, 0.15), spread=0.09, turned=0.45, accepts_turned=True),
    Schedule(steps=24_000, batch=128, seed=1, rate=6e-3, muon=True, rounds=4),
)
_DEEP = [_STEM, conv(32, 2), *_residual(32), conv(64, 2), *_residual(64), conv(128, 2), conv(128, add=-1)]
VERIFIER = Stage(
    "verifier",
    [*_DEEP, Layer(128, size=4), _HEAD],
    Task(Framing(64, 24, 18, 0.15, channels=3), spread=0.06, turned=0.1, accepts_turned=False),
    Schedule(steps=18_000, batch=128, seed=2, rate=6e-3, muon=True, rounds=3),
)
ARBITER = Stage(
    "arbiter",
    [*backbone.LAYERS[: backbone.STRIDE_16], Layer(32), Layer(128, size=6), _HEAD],
    Task(Framing(96, 36, 26, 0.15, channels=3), spread=0.05, turned=0.02, accepts_turned=False, geometry_weight=0.4),
    Schedule(steps=16_000, batch=48, seed=3, rate=1.5e-3, rounds=2),
)
