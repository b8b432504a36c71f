"""The record kept beside a table: what made it, from which files, and what became of each."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from facefit.io.outputs import replacing
from facefit.jobs.tasks import Report


@dataclass
class Record:
    version: str
    settings: dict[str, Any]
    model: dict[str, Any]
    table_sha256: str
    files: dict[str, Report]
    """By the name of each file's part, a digest of the file's stamp and all that decides its rows."""

    @staticmethod
    def path_for(table: Path) -> Path:
        return table.with_name(f"{table.name}.run.json")

    @classmethod
    def read(cls, table: Path) -> "Record | None":
        try:
            fields = json.loads(cls.path_for(table).read_text())
            return cls(**fields | {"files": {key: Report(**report) for key, report in fields["files"].items()}})
        except (OSError, ValueError, TypeError, KeyError, AttributeError):
            return None

    def write(self, table: Path) -> None:
        with replacing(self.path_for(table)) as draft, draft.open("w") as text:
            json.dump(self, text, indent=1, default=vars)
