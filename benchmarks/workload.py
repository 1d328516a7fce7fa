"""What the training benchmark's contenders share: the model and the pairs."""

import json
import resource
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from benchmarks.baselines import TextPair
from spiralign import load_survey
from spiralign.evals.local import PromptSet
from spiralign.evals.prompts import Prompt
from spiralign.feedback.pairs import draw_pairs
from spiralign.lm.chat import Chat
from spiralign.lm.checkpoint import LOAD_OPTIONS, find_checkpoint
from spiralign.lm.loading import dtype_of, load_chat, prepare
from spiralign.lm.model import LanguageModel
from spiralign.lm.settings import Decoding
from spiralign.lm.shapes import known_configs
from spiralign.survey.questions import top_gap
from spiralign.training.recipe import Recipe

RECIPE = Recipe()
QUESTIONS, USERS = 500, 50
OWN_TOKENIZER = str(Path(__file__).parents[1] / "tests/tokenizer")
_INVENTED_WORDS = 46  # about 55 tokens, with the answer that they follow


@dataclass(frozen=True)
class Subject:
    name: str
    device: str
    precision: str = "float32"
    config: str | None = None
    """A shape to give random weights. `name` then only supplies the tokenizer."""

    def _network_and_chat(self):
        dtype = dtype_of(self.precision)
        if not self.config:
            (checkpoint := find_checkpoint(self.name)).fetch_weights()
            network = AutoModelForCausalLM.from_pretrained(
                checkpoint.folder, dtype=dtype, device_map=self.device, **LOAD_OPTIONS
            )
            return network, load_chat(checkpoint, 1024)
        chat = Chat(AutoTokenizer.from_pretrained(self.name), 1024)
        shape = known_configs().get(self.config) or json.loads(Path(self.config).read_bytes())
        shape["vocab_size"] = max(shape["vocab_size"], len(chat.tokenizer))
        torch.manual_seed(0)
        with torch.device(self.device):
            return AutoModelForCausalLM.from_config(AutoConfig.for_model(**shape), dtype=dtype), chat

    def load(self, stock=False):
        """A `stock` model runs on Transformers' own code alone, as the baselines do."""
        model = (LanguageModel if stock else prepare)(*self._network_and_chat())
        model.uses_tf32 = self.precision == "tf32"
        return model

    def save(self, folder):
        network, chat = self._network_and_chat()
        network.save_pretrained(folder)
        chat.tokenizer.save_pretrained(folder)

    def peak_gib(self):
        if self.device == "cuda":
            return torch.cuda.max_memory_allocated() / 2**30
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


@dataclass
class Workload:
    prompts: list[Prompt]
    candidates: pd.DataFrame
    pairs: pd.DataFrame  # all the counted pairs of the questions that were drawn
    drawn: pd.DataFrame  # the pairs that are timed, in order

    def text(self):
        messages = {prompt.question.id: prompt.message for prompt in self.prompts}
        replies = self.candidates.set_index(["question_id", "candidate"])["reply"].str.strip()
        return [
            TextPair(messages[id_], replies[id_, chosen], replies[id_, rejected])
            for id_, chosen, rejected in self.drawn[["question_id", "chosen", "rejected"]].to_numpy()
        ]

    def shortened(self, steps):
        return replace(self, drawn=self.drawn[: steps * RECIPE.pairs_per_step])

    def first(self, questions):
        """The whole workload of the first few questions that have pairs."""
        ids = self.drawn["question_id"].unique()[:questions]
        tables = (
            table[table["question_id"].isin(ids)] for table in (self.candidates, self.pairs, self.drawn)
        )
        return Workload([prompt for prompt in self.prompts if prompt.question.id in ids], *tables)


def top_questions(survey, split, count):
    return top_gap((q for q in survey.questions if q.split == split), count, survey.groups[:2])


def _invented_candidates(prompts, words, rng):
    """Random weights never answer, so their candidates are a random option followed by random words."""
    rows = []
    for prompt in prompts:
        for number, option in enumerate(rng.integers(len(prompt.options), size=Decoding().count)):
            reason = " ".join(words[index] for index in rng.integers(len(words), size=_INVENTED_WORDS))
            reply = f"{prompt.marker} {chr(ord('A') + option)}\n\n{reason}"
            rows.append((prompt.question.id, prompt.cue, number, reply, "answered", option))
    return pd.DataFrame(rows, columns=["question_id", "cue", "candidate", "reply", "status", "option"])


def draw_workload(subject, survey, steps, seed):
    """Draw pairs as a shuffle of the whole workload would, sampling candidates only where they are needed."""
    model, survey, rng = (
        None if subject.config else subject.load(),
        load_survey(survey),
        np.random.default_rng(seed),
    )
    size, questions = steps * RECIPE.pairs_per_step, top_questions(survey, "train", QUESTIONS)
    words = [word for question in questions for word in question.text.lower().split() if word.isalpha()]
    audience = dict(zip(survey.groups, (0.9, 0.1), strict=False))

    def sample(prompts):
        if model:
            return PromptSet(model, prompts, prefill=True).ask(Decoding(), rng)
        return _invented_candidates(prompts, words, rng)

    prompts, candidates, pairs, drawn = {}, [], [], []
    while len(drawn) < size:
        wanted = [questions[index] for index in rng.integers(len(questions), size=size - len(drawn))]
        if fresh := {q.id: Prompt(q, "original", "letter") for q in wanted if q.id not in prompts}:
            prompts |= fresh
            candidates.append(sample(list(fresh.values())))
            pairs.append(
                draw_pairs(candidates[-1], [p.question for p in fresh.values()], audience, USERS, rng)
            )
        known = pd.concat([table for table in pairs if len(table)])
        for its_pairs in (known[known["question_id"] == question.id] for question in wanted):
            if len(its_pairs):
                drawn.append(its_pairs.sample(weights="count", random_state=rng))
    return Workload(list(prompts.values()), pd.concat(candidates), known, pd.concat(drawn))
