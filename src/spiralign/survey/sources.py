"""Finding a survey by name or path."""

from dataclasses import replace
from pathlib import Path

from spiralign.errors import InputError, suggestion
from spiralign.survey.pew import load_pew
from spiralign.survey.questions import Survey
from spiralign.survey.split import SplitBy, assign_splits
from spiralign.survey.table import read_survey_table

PRACTICE_NOTICE = (
    "The practice survey is invented: its questions are model-written and its shares are made up. "
    "Results on it say nothing about real people's opinions."
)


def _load_practice() -> Survey:
    survey = read_survey_table(Path(__file__).with_name("practice.csv"))
    return replace(survey, name="practice", notice=PRACTICE_NOTICE, invented=True)


BUNDLED = {"practice": _load_practice, "pew-atp": load_pew}


def load_survey(source: str | Path, split_seed: int = 0, split_by: SplitBy = "question") -> Survey:
    """Load `practice`, `pew-atp` or a survey table, and split it unless it has a split of its own."""
    if isinstance(source, str) and source in BUNDLED:
        survey = BUNDLED[source]()
    elif Path(source).exists():
        survey = read_survey_table(Path(source))
    else:
        raise InputError(
            f"'{source}' is neither a file nor a bundled survey. {suggestion(str(source), BUNDLED)}"
        )
    if survey.questions[0].split:
        return survey
    return replace(survey, questions=assign_splits(survey.questions, split_seed, split_by))
