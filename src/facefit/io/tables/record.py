"""The record kept beside a table: what made it, from which files, and what became of each."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from facefit.io.outputs import extended


@dataclass
class Report:
    """What became of one file."""

    source: str
    frames: int = 0
    frames_with_a_face: int = 0
    faces: int = 0
    """Different ids."""
    error: str | None = None
    notes: list[str] = field(default_factory=list)
    """What was put right on the way, such as a clock that restarts."""
    retry: bool = False
    """Whether the error may pass, so that the next run tries the file again."""
    location: str = ""
    """Its path from the table's folder."""
    stamp: list[int] = field(default_factory=list)
    """Its size and time."""
    digest: str = ""
    """Of its content."""
    recipe: str = ""
    """A digest of all else that decided its rows."""
    length: int = 0
    """Of its part of the table, in bytes."""

    @classmethod
    def of(cls, values: dict[str, Any]) -> Report:
        """From a record of any version."""
        return cls(**{each.name: values[each.name] for each in fields(cls) if each.name in values})

    @property
    def coverage(self) -> float:
        return self.frames_with_a_face / max(self.frames, 1)


@dataclass
class Record:
    version: str
    settings: dict[str, Any]
    model: dict[str, Any]
    table_sha256: str
    files: dict[str, Report]
    """In the table's order."""
    detector: dict[str, Any] = field(default_factory=dict)

    @property
    def has_camera(self) -> bool:
        return bool(self.settings.get("fov") or self.settings.get("camera"))

    @staticmethod
    def path_for(table: Path) -> Path:
        return extended(table, after=".run.json")

    @classmethod
    def read(cls, table: Path) -> Record | None:
        """None if the table has none, or what is in its place is something else."""
        try:
            values = json.loads(cls.path_for(table).read_bytes())
            files = {key: Report.of(report) for key, report in values["files"].items()}
            settings, detector = dict(values["settings"]), dict(values.get("detector", {}))
            return cls(values["version"], settings, values["model"], values["table_sha256"], files, detector)
        except FileNotFoundError, IsADirectoryError, ValueError, TypeError, KeyError, AttributeError:
            return None

    def text(self) -> str:
        return json.dumps(self, indent=1, default=vars)
