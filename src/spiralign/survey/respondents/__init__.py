"""From a file with one row a respondent to a survey table."""

lazy from spiralign.survey.respondents.importing import import_survey
lazy from spiralign.survey.respondents.result import ImportedSurvey

__all__ = ["ImportedSurvey", "import_survey"]
