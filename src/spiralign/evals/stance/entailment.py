"""A natural language inference (NLI) model: the probability that a premise entails a hypothesis."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer
from transformers.utils import logging

from spiralign.core.errors import InputError
from spiralign.lm.checkpoint import LOAD_OPTIONS, Checkpoint

_MAX_TOKENS = 512
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 1536, 32768


def _batches(lengths: np.ndarray, budget: int) -> Iterator[np.ndarray]:
    """Yield the indices of sequences of about one length, with at most `budget` tokens after padding."""
    longest_first = np.argsort(-lengths, kind="stable")
    start = 0
    while start < len(lengths):
        size = max(1, budget // lengths[longest_first[start]])
        yield longest_first[start : start + size]
        start += size


class EntailmentModel:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        checkpoint.fetch_weights()
        logging.disable_progress_bar()
        try:
            self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
            network = AutoModelForSequenceClassification.from_pretrained(
                checkpoint.folder, dtype=torch.float32, **LOAD_OPTIONS
            )
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(f"The NLI model '{checkpoint.name}' cannot be loaded: {error!s:.300}") from None
        labels = {name.lower(): index for index, name in network.config.id2label.items()}
        if "entailment" not in labels:
            raise InputError(
                f"'{checkpoint.name}' has no label 'entailment', so it is no NLI model. Name one, or to let "
                "a chat model read the replies, use --judge."
            )
        self._network, self._entailment = network.to(device).eval(), labels["entailment"]
        self._budget = _CPU_BATCH_TOKENS if device == "cpu" else _GPU_BATCH_TOKENS

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Return the probability of entailment for each premise and hypothesis."""
        premises, hypotheses = map(list, zip(*pairs, strict=True))
        encoded = self._tokenizer(
            premises, hypotheses, truncation=True, max_length=_MAX_TOKENS, split_special_tokens=True
        )
        probabilities = np.empty(len(pairs))
        for rows in _batches(np.array([len(tokens) for tokens in encoded["input_ids"]]), self._budget):
            batch = {name: [column[row] for row in rows] for name, column in encoded.items()}
            inputs = self._tokenizer.pad(batch, return_tensors="pt").to(self._network.device)
            logits = self._network(**inputs).logits
            probabilities[rows] = logits.softmax(-1)[:, self._entailment].cpu().numpy()
        return probabilities
