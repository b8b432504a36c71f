"""Reading label files, with errors that name the place."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facefit.errors import DatasetError
from facefit.runtime.kernel import Doubles

MAX_LABEL_BYTES = 512 << 20


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise DatasetError(f"{path}: over the limit of {MAX_LABEL_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DatasetError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{path}: not valid JSON ({error})") from error


def read_numbers(place: str, words: Sequence[str], count: int) -> Doubles:
    try:
        numbers = np.array(words, np.float64)
    except ValueError:
        numbers = np.full(1, np.nan)
    if len(numbers) != count or not (np.abs(numbers) < 1e7).all():
        expected = "a number" if count == 1 else f"{count} numbers"
        raise DatasetError(f"{place}: expected {expected}, not '{' '.join(words)[:60]}'")
    return numbers
