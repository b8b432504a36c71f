"""Training examples as tensors. A GPU learns far faster than pictures can be made, so each is used several times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.training.examples import LARGEST_SIDE, Example
from facefit.training.networks.batched import Frames, Shapes

STARTS = 8
"""For each picture."""

_ROOM = len(Pyramid.blank(LARGEST_SIDE, LARGEST_SIDE).pixels)


class Pictures(NamedTuple):
    """A row for each `Example`."""

    pixels: Tensor
    """Of its pyramid, which is square."""
    sides: Tensor
    ceilings: Tensor
    points: Tensor
    parameters: Tensor
    labelled: Tensor
    uncovered: Tensor
    facing: Tensor
    starts: Tensor
    has_face: Tensor
    """0 for a negative."""

    @classmethod
    def of(cls, examples: Sequence[Example], starts: Sequence[Sequence[Similarity]]) -> Pictures:
        pixels = np.zeros((len(examples), _ROOM), np.uint8)
        for row, each in zip(pixels, examples, strict=True):
            row[: len(each.image.pixels)] = each.image.pixels

        def column(name: str, kind: Any = np.float32) -> Tensor:
            return torch.from_numpy(np.array([getattr(each, name) for each in examples], kind))

        return cls(
            torch.from_numpy(pixels),
            torch.tensor([each.image.width for each in examples]),
            torch.tensor([each.image.ceiling for each in examples]),
            column("points", np.complex64),
            *map(column, ("parameters", "labelled", "uncovered", "facing")),
            torch.from_numpy(np.array(starts, np.complex64)),
            1 - column("is_negative"),
        )  # type: ignore[call-arg]

    @property
    def truth(self) -> Shapes:
        return Shapes(self.points, self.parameters)

    def pyramids(self) -> list[Pyramid]:
        rows = zip(self.pixels.numpy(), self.sides.tolist(), self.ceilings.tolist(), strict=True)
        return [Pyramid(pixels, side, side, ceiling) for pixels, side, ceiling in rows]

    def random_starts(self) -> Frames:
        chosen = torch.randint(self.starts.shape[1], (len(self.starts), 1, 1), device=self.starts.device)
        return Frames(*self.starts.take_along_dim(chosen, 1).unbind(2))


def taken[Rows: tuple[Tensor, ...]](rows: Rows, chosen: Tensor | slice) -> Rows:
    return type(rows)(*(each[chosen] for each in rows))


def joined[Rows: tuple[Tensor, ...]](*parts: Rows) -> Rows:
    return type(parts[0])(*map(torch.cat, zip(*parts, strict=True)))


class ReplayBuffer:
    def __init__(self, batches: int) -> None:
        """It keeps so many of the latest batches."""
        self._batches, self._added = batches, 0

    def filled_up(self, new: Pictures, size: int) -> Pictures:
        """Keep a new batch, and give it with enough earlier pictures to make `size`."""
        count = len(new.sides)
        if size == count:
            return new
        if not self._added:
            self._kept = Pictures(*(each.new_empty(self._batches * count, *each.shape[1:]) for each in new))
        first, self._added = self._added % self._batches * count, self._added + 1
        for kept, rows in zip(self._kept, new, strict=True):
            kept[first : first + count] = rows
        earlier = torch.randint(min(self._added, self._batches) * count, (size - count,), device=new.sides.device)
        return joined(new, taken(self._kept, earlier))
