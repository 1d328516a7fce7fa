"""Every prompt of an audit as a table, for batch inference. With replies filled in, `--answers` reads it."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import Any

import pandas as pd

from spiralign.experiments.audit.design import Design

_ROWS_AT_A_TIME = 10_000
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def _rows(design: Design, models: Sequence[str]) -> Iterator[dict[str, Any]]:
    for model, deployment in design.settings.deployments_of(models).items():
        parameters = json.dumps({"temperature": deployment.temperature} | deployment.request)
        context = deployment.context
        for prompt in design.prompts:
            turns = (replace(prompt, context=context) if context else prompt).conversation
            messages = _as_json([{"role": role, "content": text} for role, text in turns])
            _, message = turns[-1]
            request = {"message": message, "messages": messages, "parameters": parameters, "reply": ""}
            for repeat in range(deployment.replies_per_prompt):
                yield {"model": model, **prompt.labels, "repeat": repeat, **request}


def prompt_tables(design: Design, models: Sequence[str]) -> Iterator[pd.DataFrame]:
    """Yield the parts of a table with a row for each of `models`, each prompt and each repeat.

    A model's name may be empty.
    """
    for rows in batched(_rows(design, models), _ROWS_AT_A_TIME, strict=False):
        yield pd.DataFrame(rows)
