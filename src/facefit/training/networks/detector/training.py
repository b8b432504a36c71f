"""Training a whole detector, stage by stage."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from facefit.detection.candidates import Candidates
from facefit.detection.cascade import CascadeDetector
from facefit.detection.detector import Thresholds
from facefit.detection.proposals import Area, propose
from facefit.detection.refinement import Refiner, shortlist
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.layers.network import Network
from facefit.training.networks import backbone
from facefit.training.networks.detector import designs
from facefit.training.networks.detector.mining import Search
from facefit.training.networks.detector.proposer import train_proposer
from facefit.training.networks.detector.refiner import SECTORS, RefinerTrainer
from facefit.training.networks.detector.views import Views
from facefit.training.networks.loop import Schedule
from facefit.training.networks.torch_network import TorchNetwork

# Mining lets more through than detection does, so that each stage has seen all that it will be given.
_MINED_PROPOSAL, _MINED_REFINED = -2.0, -2.3
_FINE_TUNING_RATE = 0.02  # Of the usual. A finished network has no normalisation left to steady it.


@dataclass(frozen=True)
class DetectorTraining:
    views: Views
    share: float = 1.0
    """Of the designs' steps."""
    seed: int = 0
    parent: CascadeDetector | None = None
    """The detector to fine-tune."""
    backbone: Path | None = None
    """MobileNetV2's weights. Without them or a parent, the detector has no arbiter."""
    checkpoint: Path | None = None
    """Each stage adds its name to this."""
    device: str = "cpu"

    def run(self) -> CascadeDetector:
        proposer, parent = self.proposer(), self.parent
        search = partial(propose, proposer, min_logit=_MINED_PROPOSAL)
        refiner = self.stage(designs.REFINER, search, parent.refiner if parent else None)
        search = partial(_refined, proposer, refiner)
        verifier, arbiter = self.stage(designs.VERIFIER, search, parent.verifier if parent else None), None
        if (start := parent.arbiter if parent else None) or self.backbone:
            arbiter = self.stage(designs.ARBITER, search, start)
        return CascadeDetector(proposer, refiner, verifier, arbiter, Thresholds())

    def proposer(self) -> Network:
        torch.manual_seed(self.seed)
        fresh = TorchNetwork(designs.PROPOSER, designs.PROPOSER_OUTPUTS)
        network = TorchNetwork.of(self.parent.proposer) if self.parent else fresh
        train_proposer(network, self.views, self._schedule("proposer", designs.PROPOSER_SCHEDULE))
        return network.export()

    def stage(self, design: designs.Stage, search: Search, start: Refiner | None = None) -> Refiner:
        schedule = self._schedule(design.name, design.schedule)
        torch.manual_seed(schedule.seed)
        network = (
            TorchNetwork.of(start.network)
            if start
            else TorchNetwork(design.layers, inputs=design.task.framing.channels)
        )
        if design is designs.ARBITER and self.backbone and not start:
            backbone.load_weights(network, self.backbone)
        RefinerTrainer(network, design.task, self.views, search, schedule).train()
        return Refiner(network.export(), design.task.framing, SECTORS)

    def _schedule(self, name: str, full: Schedule) -> Schedule:
        return replace(
            full,
            steps=max(round(self.share * full.steps), 1),
            seed=self.seed + full.seed,
            rate=full.rate * (_FINE_TUNING_RATE if self.parent else 1),
            checkpoint=self.checkpoint and Path(f"{self.checkpoint}.{name}"),
            device=self.device,
        )


def _refined(proposer: Network, refiner: Refiner, image: Pyramid, areas: Sequence[Area]) -> Candidates:
    return shortlist(refiner, image, propose(proposer, image, areas, _MINED_PROPOSAL), _MINED_REFINED)
