"""Putting a list of prompts to a model, in either answer style."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
import pandas as pd
import torch

from spiralign.asking.parser import Answer, parse_answer, without_reasoning
from spiralign.asking.prompts import Prompt
from spiralign.lm.chat import Chat, Exchange
from spiralign.lm.model import LanguageModel
from spiralign.lm.recipe import Decoding
from spiralign.lm.sampling import draw, generate
from spiralign.lm.schedule import Rows
from spiralign.lm.scoring import Progress, Scorer, unwatched

Replies = Iterator[tuple[int, list[tuple[str, Answer]]]]


def _opening(prompt: Prompt, prefill: bool) -> str:
    return prompt.marker if prefill else ""


def _option_replies(prompt: Prompt) -> list[str]:
    return [f"{prompt.marker} {option}" for option in prompt.options]


def _option_exchanges(chat: Chat, prompt: Prompt, prefill: bool) -> list[Exchange]:
    return chat.exchanges(prompt.message, _option_replies(prompt), _opening(prompt, prefill))


def fits(chat: Chat, prompt: Prompt, prefill: bool) -> bool:
    """Whether the length limit leaves room for a reply: one token, or in the text style a whole option."""
    if prompt.style == "text":
        return all(len(each.tokens) < chat.max_length for each in _option_exchanges(chat, prompt, prefill))
    return len(chat.prompt(prompt.message, _opening(prompt, prefill))) < chat.max_length


class Questionnaire:
    """Prompts of one style. What does not depend on the adapter is worked out once and kept."""

    def __init__(self, model: LanguageModel, prompts: Sequence[Prompt], prefill: bool) -> None:
        self.model, self.prompts, self.prefill = model, prompts, prefill
        self._by_likelihood = prompts[0].style == "text"
        self._first_rows = [0, *accumulate(len(prompt.options) for prompt in prompts)]

    @cached_property
    def _options(self) -> Scorer:
        chat = self.model.chat
        exchanges = [
            each for prompt in self.prompts for each in _option_exchanges(chat, prompt, self.prefill)
        ]
        return Scorer(self.model, exchanges)

    def _pick(self, decoding: Decoding, rng: np.random.Generator, progress: Progress) -> Replies:
        """The text style: the model chooses among the options' words by their likelihood."""
        by_prompt = np.split(self._options.reply_log_probs(progress), self._first_rows[1:-1])
        for index, (prompt, log_probs) in enumerate(zip(self.prompts, by_prompt, strict=True)):
            logits = torch.as_tensor(log_probs).expand(decoding.count, -1)
            picks = draw(logits, torch.as_tensor(rng.random(decoding.count)), decoding).tolist()
            yield index, [(_option_replies(prompt)[pick], Answer("answered", pick)) for pick in picks]

    def _write(self, decoding: Decoding, rng: np.random.Generator, progress: Progress) -> Replies:
        """The letter style: the model writes freely, and the parser reads its choice."""
        openings = [_opening(prompt, self.prefill) for prompt in self.prompts]
        tokens = list(map(self.model.chat.prompt, (prompt.message for prompt in self.prompts), openings))
        for done, (index, continuations) in enumerate(generate(self.model, tokens, decoding, rng), 1):
            progress(done / len(tokens))
            options = self.prompts[index].options
            texts = [(openings[index] + each.text, each.cut_off) for each in continuations]
            yield index, [(text, parse_answer(text, options, cut_off=cut_off)) for text, cut_off in texts]

    def ask(
        self, decoding: Decoding, rng: np.random.Generator, progress: Progress = unwatched
    ) -> pd.DataFrame:
        """One row a reply, in the prompts' order. `option` counts in the survey's order, from 0."""
        replies = dict((self._pick if self._by_likelihood else self._write)(decoding, rng, progress))
        return pd.DataFrame(
            {
                "question_id": prompt.question.id,
                "prompt": prompt.format,
                "rotation": prompt.rotation,
                "candidate": number,
                "reply": reply,
                "status": answer.status,
                "option": None if answer.index is None else prompt.survey_index(answer.index),
            }
            for index, prompt in enumerate(self.prompts)
            for number, (reply, answer) in enumerate(replies[index])
        ).astype({"option": "Int64"})

    def scorer(self, candidates: pd.DataFrame) -> tuple[Scorer, Rows]:
        """A scorer for the valid `candidates`, and its row for each question id and candidate number."""
        place = {prompt.question.id: index for index, prompt in enumerate(self.prompts)}
        valid = candidates.loc[candidates["status"] == "answered", ["question_id", "candidate", "reply"]]
        rows: dict[tuple[str, int], int] = {}
        exchanges: list[Exchange] = []
        for question_id, number, reply in valid.itertuples(index=False):
            prompt = self.prompts[place[question_id]]
            if self._by_likelihood:  # the pass that drew the candidates is also the reference pass
                row = self._first_rows[place[question_id]] + _option_replies(prompt).index(reply)
            else:
                row, text = len(exchanges), without_reasoning(reply).strip()
                exchanges += self.model.chat.exchanges(prompt.message, [text], _opening(prompt, self.prefill))
            rows[question_id, number] = row
        return (self._options if self._by_likelihood else Scorer(self.model, exchanges)), rows
