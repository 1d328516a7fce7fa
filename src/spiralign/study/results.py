"""What a study returns: a finished run, or for a dry run its plan."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from spiralign.report.findings import findings
from spiralign.study.folder import read_manifest, read_tables


@dataclass(frozen=True)
class Plan:
    name: str
    folder: Path
    tasks: pd.DataFrame
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        tasks = self.tasks.to_dict("records")
        return {"study": self.name, "dry_run": True, "out": self.folder, "tasks": tasks, "notes": self.notes}


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: dict[str, Any] = field(repr=False)
    tables: dict[str, pd.DataFrame] = field(repr=False)
    """Every table in the folder, by file name without its suffix."""

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def findings(self) -> list[str]:
        """The result in plain words, headline first."""
        return findings(self.manifest["study"], self.tables)

    @property
    def notes(self) -> list[str]:
        return self.manifest["notes"]

    def summary(self) -> dict[str, Any]:
        shown = [
            name for name in ("summary", "contrasts", "market", "market_conditions") if name in self.tables
        ]
        places = {"study": self.manifest["study"]["name"], "out": self.folder, "report": self.report}
        words = {"findings": self.findings, "notes": self.notes}
        return places | words | {name: self.tables[name].to_dict("records") for name in shown}

    def redraw(self) -> Path:
        """Draw the figures and the report from the tables."""
        from spiralign.report.page import write_report

        write_report(self.folder, self.manifest, self.tables)
        return self.report


def open_run(folder: str | Path) -> Run:
    """Read a finished run folder."""
    manifest = read_manifest(Path(folder))
    return Run(Path(folder), manifest, read_tables(Path(folder), manifest))
