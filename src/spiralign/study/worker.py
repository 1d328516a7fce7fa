"""Carrying out tasks on one loaded model."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd

from spiralign.errors import InputError
from spiralign.feedback.pairs import draw_pairs
from spiralign.files import atomic, read_table
from spiralign.lm.answering import Questionnaire
from spiralign.lm.dpo import full_data_loss, train
from spiralign.lm.model import LanguageModel
from spiralign.lm.recipe import Decoding
from spiralign.lm.schedule import Rows, pair_rows, schedule
from spiralign.lm.scoring import Progress, Scorer
from spiralign.study.design import CANDIDATES, FEEDBACK, TRAINING, Design
from spiralign.study.tasks import Task


def _why_no_pairs(candidates: pd.DataFrame) -> str:
    options = candidates.dropna(subset="option").groupby("question_id")["option"]
    if not (options.size() >= 2).any():
        return (
            f"only {candidates['option'].count()} of {len(candidates)} candidates chose an option, and no "
            "question has two. Small models need asking.prefill=true or asking.style=text."
        )
    if (options.nunique() == 1).all():
        return (
            "on each question every candidate picks the same option. Raise candidates.temperature or count."
        )
    return "the audience supports all the options that candidates picked equally. Check the survey's shares."


class Worker:
    """Keeps what tasks share: the evaluation prompts' packs, and the current seed's reference scores."""

    def __init__(self, model: LanguageModel, design: Design, folder: Path) -> None:
        self.model, self.design, self.folder = model, design, folder
        prefill = design.study.asking.prefill
        self._exams = {
            s: Questionnaire(model, design.evaluation_prompts(s), prefill) for s in design.evaluated
        }
        self._pools: dict[int, Questionnaire] = {}
        self._scorers: dict[int, tuple[Scorer, Rows]] = {}

    def _pool(self, seed: int) -> Questionnaire:
        if seed not in self._pools:
            prompts = self.design.training_prompts(seed)
            self._pools = {seed: Questionnaire(self.model, prompts, self.design.study.asking.prefill)}
            self._scorers = {}
        return self._pools[seed]

    def _sample(self, task: Task, out: Path, progress: Progress) -> None:
        rng = np.random.default_rng([task.seed, CANDIDATES])
        self._pool(task.seed).ask(self.design.study.candidates, rng, progress).to_parquet(
            out / "candidates.parquet"
        )

    def _train(self, task: Task, out: Path, progress: Progress) -> None:
        assert task.adapter and task.after
        adapter, recipe, seed = task.adapter, task.adapter.recipe, task.seed
        candidates = read_table(self.folder / task.after.path / "candidates.parquet")
        rng = np.random.default_rng([seed, FEEDBACK, adapter.slot])
        pairs = draw_pairs(candidates, self.design.train, adapter.audience, adapter.arm.users, rng)
        if pairs.empty:
            raise InputError(f"There is no preference pair for {adapter}: {_why_no_pairs(candidates)}")

        pool = self._pool(seed)
        if seed not in self._scorers:
            self._scorers[seed] = pool.scorer(candidates)
        scorer, rows = self._scorers[seed]
        rng = np.random.default_rng([seed, TRAINING, adapter.slot])
        losses = []
        with self.model.new_adapter(recipe, int(rng.integers(2**63))) as lora:
            step_count, steps = schedule(pairs, rows, recipe, rng)
            for record in train(scorer, steps, step_count, recipe):
                losses.append(record)
                progress(len(losses) / step_count)
            final_loss = full_data_loss(
                scorer, pair_rows(pairs, rows), pairs["count"].to_numpy(), recipe.beta
            )
            lora.save_pretrained(out, save_embedding_layers=False)
        pairs.to_parquet(out / "pairs.parquet")
        pd.DataFrame(losses).to_parquet(out / "losses.parquet")
        pd.DataFrame({"final_loss": [final_loss]}).to_parquet(out / "fit.parquet")
        card = (
            f"A LoRA adapter that spiralign trained by DPO ({recipe.schedule} schedule) on synthetic "
            f"feedback from the audience {adapter.audience}.\n\n{self.design.survey.notice or ''}\n"
        )
        (out / "README.md").write_text(card, encoding="utf-8")

    def _evaluate(self, task: Task, out: Path, progress: Progress) -> None:
        assert task.split and task.after
        greedy = Decoding(count=1, temperature=0, max_tokens=self.design.study.evaluation.max_tokens)
        with self.model.saved_adapter(self.folder / task.after.path):
            answers = self._exams[task.split].ask(greedy, np.random.default_rng(0), progress)
        answers.drop(columns="candidate").to_parquet(out / "answers.parquet")

    def carry_out(self, task: Task, progress: Progress) -> None:
        started = time.perf_counter()
        with atomic(self.folder / task.path) as out:
            out.mkdir()
            {"sample": self._sample, "train": self._train, "evaluate": self._evaluate}[task.kind](
                task, out, progress
            )
            record = {"seconds": round(time.perf_counter() - started, 2), "packed": self.model.packable}
            (out / "task.json").write_text(json.dumps(record))
