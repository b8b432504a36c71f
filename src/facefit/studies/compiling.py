"""Sharing the first run's compiling between two cores, by using the kernels on a small portrait."""

from pathlib import Path

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.detection.overlap import nms
from facefit.geometry.similarity import Similarity
from facefit.io.images import read_picture
from facefit.models.loading import load_aligner
from facefit.runtime.cores import worker_count
from facefit.runtime.kernel import will_be_cached
from facefit.studies.analysis import Settings, analyzer_for
from facefit.studies.workers import local_pool
from facefit.visualization.drawing import draw

PORTRAIT = Path(__file__).with_name("portrait.jpg")
"""A crop of the example photo."""

_FACE = Similarity(64 + 66j, 58 + 0j)


def compile_on_two_cores(settings: Settings, workers: int | None) -> None:
    """On a first run, the aligner compiles here while another process compiles the rest of what a photo needs."""
    if will_be_cached(nms) and worker_count(workers) > 1:
        with local_pool(1) as pool:
            others = pool.submit(_use_all_but_the_aligner, settings)
            load_aligner(settings.model).fit_box(read_picture(PORTRAIT).pyramid, _FACE)
            others.result()


def _use_all_but_the_aligner(settings: Settings) -> None:
    analyzer, picture = analyzer_for(settings), read_picture(PORTRAIT)
    points, parameters = analyzer.finder.aligner.shape.mean_face(_FACE)
    fit = Fit(points, parameters if len(parameters) else None, visibility=np.ones(len(points)))
    draw(PORTRAIT, [analyzer.describe(picture, fit, 0)])
    analyzer.finder.detector.detect(picture, None)
