"""The least that each job must cost, in CPU milliseconds: decoding, and multiply-adds at this CPU's rate."""

from functools import cache

import av
import numpy as np
from common import cpu_ms
from PIL import Image

from facefit.alignment import heatmap
from facefit.alignment.coupled.deep import STAGES_FROM_A_SHAPE
from facefit.alignment.coupled.linear import LinearCascade
from facefit.alignment.ensemble import Ensemble
from facefit.detection.cascade import default_min_face
from facefit.detection.detector import SWEEP_SECONDS
from facefit.detection.proposals import search_areas
from facefit.imaging.pyramid import Pyramid
from facefit.models.loading import bundled_detector, load_aligner


@cache
def rate():
    """Multiply-adds a millisecond, in NumPy's product of two large float32 matrices."""
    matrix = np.ones((1024, 1024), np.float32)
    return 1024**3 / cpu_ms(lambda _: matrix @ matrix, range(9)).min()


def _of_network(network, rows, columns):
    sizes, total = [(rows, columns)], 0
    for layer, weight in zip(network.layers, network.weights, strict=True):
        sizes.append([(side + 2 * layer.padding - layer.size) // layer.stride + 1 for side in sizes[layer.source]])
        total += np.prod(sizes[-1]) * weight.size
    return total


def fitting(name, tracked=False):
    return _fitting(load_aligner(name), tracked)


def _fitting(model, tracked):
    if isinstance(model, Ensemble):
        return _fitting(model.heatmap, tracked) + _fitting(model.cascade, tracked)
    if isinstance(model, LinearCascade):
        stages = model.stages[tracked:]
        return sum(each.reduction.weights.size + each.regressors.weights.size for each in stages) / rate()
    if isinstance(model, heatmap.HeatmapModel):
        return (2 - tracked) * _of_network(model.network, heatmap.VIEW, heatmap.VIEW) / rate()
    return (
        sum(
            len(stage.patches.landmarks) * _of_network(stage.network, stage.patches.side, stage.patches.side)
            + sum(layer.weights.size for layer in (stage.projection, stage.local_head, *stage.regressors))
            for stage in model.stages[-STAGES_FROM_A_SHAPE if tracked else 0 :]
        )
        / rate()
    )


def _proposing(height, width):
    areas = search_areas(Pyramid(None, height, width), default_min_face((width, height)))
    return sum(_of_network(bundled_detector().proposer, area.rows, area.columns) for area in areas) / rate()


def photo(height, width, faces, model="default"):
    """As if every proposal were a face."""
    stages = bundled_detector().refiner, bundled_detector().verifier
    looks = sum(_of_network(each.network, each.framing.side, each.framing.side) for each in stages) / rate()
    return _proposing(height, width) + faces * (looks + fitting(model))


def frame(height, width, faces, model="default"):
    return _proposing(height, width) / (30 * SWEEP_SECONDS) + faces * fitting(model, tracked=True)


def copying(pictures):
    return cpu_ms(np.copy, pictures * 3).mean()


def decoding_photos(paths, mode="L"):
    def decode(path):
        with Image.open(path) as image:
            image.draft(mode, None)
            image.load()

    return cpu_ms(decode, paths).sum()


def decode_video(path, threads=1):
    with av.open(str(path)) as container:
        decoder = container.streams.video[0].codec_context
        decoder.thread_type, decoder.thread_count = "AUTO", threads
        for _ in container.decode(video=0):
            pass


def decoding_video(path):
    return cpu_ms(decode_video, [path]).sum()
