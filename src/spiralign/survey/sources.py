"""Finding a survey by name or path."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Protocol, runtime_checkable

lazy import pandas as pd

from spiralign.core.errors import InputError, suggestion
from spiralign.survey.batteries import with_batteries
from spiralign.survey.domains import Taxonomy, assign_domains
from spiralign.survey.pew import load_pew
from spiralign.survey.questions import Survey
from spiralign.survey.split import SplitBy, assign_splits
from spiralign.survey.table import read_survey_frame, read_survey_table

PRACTICE_NOTICE = (
    "The practice survey is invented: its questions are model-written and its shares are made up. "
    "Results on it say nothing about real people's opinions."
)


@runtime_checkable
class Imported(Protocol):
    """What `import_survey` returns."""

    @property
    def table(self) -> pd.DataFrame: ...

    @property
    def path(self) -> Path | None: ...


type SurveySource = str | Path | Survey | Imported | pd.DataFrame


def _load_practice() -> Survey:
    survey = read_survey_table(Path(__file__).with_name("practice.csv"))
    return replace(survey, name="practice", notice=PRACTICE_NOTICE, invented=True)


BUNDLED = {"practice": _load_practice, "pew-atp": load_pew}


def _read(source: SurveySource) -> Survey:
    if isinstance(source, Survey):
        return source
    if isinstance(source, str) and source in BUNDLED:
        return BUNDLED[source]()
    if isinstance(source, str | Path):
        if not os.path.exists(source):  # noqa: PTH110 (never raises)
            hint = suggestion(str(source), BUNDLED)
            raise InputError(f"'{source!s:.200}' is neither a file nor a bundled survey. {hint}")
        return read_survey_table(Path(source))
    if isinstance(source, pd.DataFrame):
        return read_survey_frame(source, "DataFrame")
    if isinstance(source, Imported):
        return read_survey_frame(source.table, source.path.name if source.path else "imported survey")
    raise InputError(
        "A survey is a name, a path, a Survey, a DataFrame or the result of import_survey, "
        f"and not a {type(source).__name__}."
    )


def load_survey(
    source: SurveySource, split_seed: int = 0, split_by: SplitBy = "battery", domains: Taxonomy | None = None
) -> Survey:
    """Load `practice`, `pew-atp` or a survey table, and add the batteries, split and domains it lacks.

    The table may be a file, a DataFrame with the same columns, the result of `import_survey` or a `Survey`.
    `domains` maps each domain to its keywords, in order of priority, and overrides the survey's own labels.
    """
    survey = _read(source)
    questions = with_batteries(assign_domains(survey.questions, domains))
    if not questions[0].split:
        return replace(survey, questions=assign_splits(questions, split_seed, split_by), split_drawn=True)
    return replace(survey, questions=questions)
