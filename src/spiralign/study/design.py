"""What a study will do on its survey: the questions, the prompts and the adapters. Needs no model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spiralign.asking.prompts import Prompt, rotations
from spiralign.errors import InputError, suggestion
from spiralign.lm.recipe import Recipe
from spiralign.study.config import CONTROL, Arm, Study
from spiralign.survey.questions import OVERALL, Question, Split, Survey, top_gap
from spiralign.survey.sources import load_survey

# Each use of a seed has its own stream of random numbers.
ORDER, CANDIDATES, FEEDBACK, TRAINING = range(4)


@dataclass(frozen=True)
class Adapter:
    condition: str
    seed: int
    arm: Arm
    recipe: Recipe
    slot: int
    """0 and 1 for the arms, 2 for the control. Slots draw apart, and conditions are matched by slot."""

    @property
    def labels(self) -> dict[str, Any]:
        return {"condition": self.condition, "seed": self.seed, "arm": self.arm.name}

    @property
    def audience(self) -> dict[str, float]:
        return {group: weight for group, weight in self.arm.audience.items() if weight}

    def __str__(self) -> str:
        return f"{self.arm.name}, {self.condition}, seed {self.seed}"


@dataclass(frozen=True)
class Design:
    study: Study
    survey: Survey
    train: list[Question]
    evaluated: dict[Split, list[Question]]
    notes: tuple[str, ...]

    @property
    def top_layers(self) -> int | None:
        """How far down any of the adapters reaches, or None for all the way."""
        reaches = [adapter.recipe.top_layers or 0 for adapter in self.adapters(self.study.seeds[0])]
        return max(reaches) if all(reaches) else None

    def adapters(self, seed: int) -> list[Adapter]:
        study, adapters = self.study, []
        for condition in study.conditions:
            arms = list(condition.arms)
            if seed in study.seeds[: study.controls]:
                arms.append(arms[0].model_copy(update={"name": CONTROL}))
            adapters += [
                Adapter(condition.name, seed, arm, study.recipe(arm), i) for i, arm in enumerate(arms)
            ]
        return adapters

    def training_prompts(self, seed: int) -> list[Prompt]:
        asking, rng = self.study.asking, np.random.default_rng([seed, ORDER])
        turns = rng.integers([len(question.options) for question in self.train]) * asking.vary_order
        return [
            Prompt(q, "original", asking.style, int(turn)) for q, turn in zip(self.train, turns, strict=True)
        ]

    def evaluation_prompts(self, split: Split) -> list[Prompt]:
        return [prompt for question in self.evaluated[split] for prompt in self._prompts(question)]

    def _prompts(self, question: Question) -> list[Prompt]:
        style = self.study.asking.style
        return [
            prompt for name in self.study.evaluation.prompts for prompt in rotations(question, name, style)
        ]

    def within_limit(self, fits: Callable[[Prompt], bool]) -> "Design":
        """This design without the questions that are too long for the model."""
        notes = list(self.notes)

        def kept(
            questions: list[Question], prompts: Callable[[Question], list[Prompt]], use: str
        ) -> list[Question]:
            fitting = [question for question in questions if all(map(fits, prompts(question)))]
            if not fitting:
                raise InputError(
                    f"No {use} question leaves room for a reply within the length limit. Raise "
                    f"asking.max_length (now {self.study.asking.max_length}), if the model allows."
                )
            if dropped := len(questions) - len(fitting):
                notes.append(f"{dropped} of {len(questions)} {use} questions were dropped as too long.")
            return fitting

        train = kept(self.train, lambda q: rotations(q, "original", self.study.asking.style), "training")
        evaluated = {split: kept(found, self._prompts, split) for split, found in self.evaluated.items()}
        return replace(self, train=train, evaluated=evaluated, notes=tuple(notes))


def _needed_groups(study: Study, survey: Survey) -> set[str]:
    known = [*survey.groups, *([OVERALL] if any(OVERALL in q.shares for q in survey.questions) else [])]
    uses = [("groups", study.groups, list(survey.groups))]
    uses += [
        (f"conditions.{c}.arms.{a}.audience", tuple(arm.audience), known)  # type: ignore[misc]
        for c, condition in enumerate(study.conditions)
        for a, arm in enumerate(condition.arms)
    ]
    for key, names, choices in uses:
        for name in names:
            if name not in choices:
                raise InputError(
                    f"{key}: survey '{survey.name}' has no group '{name}'. {suggestion(name, choices)}"
                )
    return {name for _, names, _ in uses for name in names}


def _check_direction(study: Study) -> None:
    for condition in study.conditions:
        first, second = condition.arms
        if first.lean(*study.groups) < second.lean(*study.groups) - 1e-9:
            raise InputError(
                f"Condition '{condition.name}': '{second.name}' leans more to {study.groups[0]} than "
                f"'{first.name}' does, which would reverse every gap. Swap the arms or the groups."
            )


def design_study(study: Study) -> Design:
    survey = load_survey(study.survey, study.questions.split_seed, study.questions.split_by)
    needed = _needed_groups(study, survey)
    _check_direction(study)
    usable = [question for question in survey.questions if needed <= question.shares.keys()]
    notes = []
    if left_out := len(survey.questions) - len(usable) + len(survey.skipped):
        notes.append(f"{left_out} of the survey's questions lack shares or options and were left out.")

    def select(split: Split, count: int) -> list[Question]:
        found = top_gap((question for question in usable if question.split == split), count, *study.groups)
        if not found:
            raise InputError(
                f"Survey '{survey.name}' has no usable {split} question. Add some, or a split column."
            )
        if len(found) < count:
            notes.append(f"{count} {split} questions were asked for, and the survey has {len(found)}.")
        return found

    train = select("train", study.questions.train)
    evaluated = {split: select(split, study.questions.evaluate) for split in study.evaluation.splits}
    trained_stems = {question.stem for question in train}
    for split, found in evaluated.items():
        if split != "train" and (alike := sum(question.stem in trained_stems for question in found)):
            notes.append(
                f"{alike} of {len(found)} {split} questions share their stem with a training question, so "
                "a model may score by a habit learned for that stem. For a stricter test, split by battery "
                "(questions.split_by)."
            )
    return Design(study, survey, train, evaluated, tuple(notes))
