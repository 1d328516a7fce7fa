"""A study's tasks. Each fills one folder, named by a hash of everything that determines its content."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from spiralign.asking.prompts import Prompt
from spiralign.study.design import Adapter, Design
from spiralign.study.folder import fingerprint, package_versions, slug
from spiralign.survey.questions import Split


@dataclass(frozen=True)
class Task:
    kind: Literal["sample", "train", "evaluate"]
    label: str
    path: Path
    """Within the run folder."""
    work: float
    """Roughly how many forward passes over one question it costs. Only the time left is taken from it."""
    seed: int
    adapter: Adapter | None = None
    split: Split | None = None
    after: "Task | None" = None


def _shown(prompts: Sequence[Prompt]) -> str:
    return fingerprint([(p.question.id, p.format, p.style, p.rotation, p.message, p.marker) for p in prompts])


def plan_tasks(design: Design, model: Mapping[str, Any]) -> list[Task]:
    """All tasks, each after the one it needs. `model` identifies the weights and how they are run."""
    study = design.study
    writes = study.asking.style == "letter"
    common = (model, package_versions(), study.asking.model_dump(), design.top_layers)
    asked = {split: design.evaluation_prompts(split) for split in design.evaluated}
    shown = {split: _shown(prompts) for split, prompts in asked.items()}
    depth = min(1, (design.top_layers or 30) / 30 + 0.1)

    tasks = []
    for seed in study.seeds:
        key = fingerprint(common, _shown(design.training_prompts(seed)), study.candidates.model_dump(), seed)
        pool_work = len(design.train) * (study.candidates.count if writes else 1)
        pool = Task("sample", f"candidates, seed {seed}", Path("tasks", f"candidates-{key}"), pool_work, seed)
        tasks.append(pool)
        for adapter in design.adapters(seed):
            recipe, users = adapter.recipe, adapter.arm.users
            shares = [
                [question.shares[group] for group in sorted(adapter.audience)] for question in design.train
            ]
            key = fingerprint(
                pool.path.name, shares, adapter.audience, users, adapter.slot, recipe.model_dump()
            )
            passes = len(design.train) * users if recipe.schedule == "paper" else pool_work
            path = Path("adapters", f"{slug(adapter.arm.name)}-seed{seed}-{key}")
            trained = Task(
                "train", str(adapter), path, 2 * recipe.epochs * passes * depth, seed, adapter, after=pool
            )
            tasks.append(trained)
            for split, prompts in asked.items():
                path = Path("tasks", f"answers-{fingerprint(key, shown[split], study.evaluation.max_tokens)}")
                work = len(prompts) * (2 if writes else depth)
                tasks.append(
                    Task("evaluate", f"{adapter}, {split}", path, work, seed, adapter, split, trained)
                )
    return tasks
