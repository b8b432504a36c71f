"""How the bundled landmark networks are trained: in batches that keep a GPU busy."""

from dataclasses import replace

from facefit.alignment.coupled.deep import DeepCascade
from facefit.alignment.ensemble import Ensemble
from facefit.models.loading import load_aligner
from facefit.training.distillation import with_teacher
from facefit.training.faces import TrainingFaces
from facefit.training.networks import backbone
from facefit.training.networks.deep_cascade import train_deep_cascade
from facefit.training.networks.deep_recipe import DeepRecipe
from facefit.training.networks.ensemble import best_ensemble
from facefit.training.networks.heatmap import HeatmapRecipe, train_heatmap
from facefit.training.runs import Training

DEFAULT = DeepRecipe(
    steps=16_000,
    batch=1024,
    new_pictures=72,
    kept_batches=800,
    synthesized_share=0.2,
    pseudo_labelled_share=0.8,
    rate=6e-3,
    muon=True,
)
ACCURATE = HeatmapRecipe(
    steps=14_000, batch=192, new_pictures=28, synthesized_share=0.2, pseudo_labelled_share=0.8, rate=4e-3
)


def default(faces: TrainingFaces, run: Training) -> DeepCascade:
    return train_deep_cascade(*with_teacher(faces, run), None, DEFAULT, run)


def accurate(faces: TrainingFaces, run: Training) -> Ensemble:
    """Around the bundled cascade as it is."""
    cascade = load_aligner("default")
    assert isinstance(cascade, DeepCascade)
    faces = replace(faces, shape=cascade.shape)
    return best_ensemble(train_heatmap(faces, backbone.download_weights(), ACCURATE, run), cascade, faces)
