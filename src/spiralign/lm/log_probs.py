"""Log-probabilities of replies, with every shared prefix computed once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spiralign.lm.adapters import LoraAdapter
from spiralign.lm.attention import PrefixKVCache
from spiralign.lm.chat import TokenizedExample
from spiralign.lm.compiling import compiled_exponentiate
from spiralign.lm.forward import Segment, bypassed, forward
from spiralign.lm.head import exponentiate_in_cache, picked_log_probs
from spiralign.lm.memory import split_on_oom
from spiralign.lm.model import LanguageModel
from spiralign.lm.trie import Trie

Progress = Callable[[float], None]
"""Is told the fraction done."""
_FIRST = np.zeros(1, dtype=np.int64)  # the head has to run on some position


def unwatched(done: float) -> None:
    pass


def _rewards(
    model: LanguageModel, segments: Sequence[Segment], keep: np.ndarray, after: PrefixKVCache | None
) -> Tensor:
    """Return [kept positions, segments]: what each segment's reward head makes of the final hidden states."""
    head, states = model.network.get_output_embeddings(), []
    with head.register_forward_pre_hook(lambda _, inputs: states.append(inputs[0][0])), bypassed([head]):
        forward(model, segments, keep, after)
    hidden = states[0] if len(states[0]) == len(keep) else states[0][model.tensor(keep)]
    owners: list[Any] = [segment.adapter or model.reward_model for segment in segments]
    return hidden.float() @ torch.stack([owner.reward_head for owner in owners], 1)


def _node_log_probs(
    model: LanguageModel,
    segments: Sequence[Segment],
    scored: Sequence[np.ndarray],
    after: PrefixKVCache | None = None,
) -> Tensor:
    """Return log p(node | its ancestors) for each segment's `scored` nodes, end to end, from one pass.

    A reward model gives the reward of a node's ancestors instead.
    """
    parents, tokens, offset = [], [], 0
    for segment, nodes in zip(segments, scored, strict=True):
        parents.append(offset + np.searchsorted(segment.nodes, segment.trie.parents[nodes]))
        tokens.append(segment.trie.tokens[nodes])
        offset += len(segment.nodes)
    keep, parent_rows = np.unique(np.concatenate(parents), return_inverse=True)
    rows, targets = model.tensor(parent_rows), model.tensor(np.concatenate(tokens))
    if model.reward_model:
        owners = np.repeat(np.arange(len(segments)), [len(nodes) for nodes in scored])
        return _rewards(model, segments, keep, after)[rows, model.tensor(owners)]
    if not model.has_plain_head:
        return forward(model, segments, keep, after).float().log_softmax(1)[rows, targets]
    head = model.network.get_output_embeddings()
    with bypassed([head]):
        hidden = forward(model, segments, keep, after).to(model.dtype)
    is_compiled = model.is_compiled and torch.is_grad_enabled()
    return picked_log_probs(
        hidden, head.weight, rows, targets, compiled_exponentiate if is_compiled else exponentiate_in_cache
    )


class PackedSequences:
    """A fixed set of examples, to be scored under any adapter."""

    def __init__(self, model: LanguageModel, examples: Sequence[TokenizedExample]) -> None:
        self.model = model
        self.trie = Trie([example.tokens for example in examples])
        self.reply_starts = np.array([example.reply_start for example in examples])
        self._packs = self._packed(np.arange(len(examples)))
        size = len(self.trie.tokens) * model.width * model.dtype.itemsize
        self.frozen_state_bytes = size if model.caches_frozen_layers and size < model.memory / 4 else 0
        """What it takes to keep the frozen layers' output, or 0 if that is not kept."""
        self._frozen_states: Tensor | None = None

    def _packed(self, rows: np.ndarray) -> list[np.ndarray]:
        if not self.model.packable:
            return list(rows[:, None])
        return [rows[pack] for pack in self.trie.packs(rows[:, None], self.model.inference_budget)]

    def _content(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In depth-first order, tokens and depths determine a trie."""
        return self.trie.tokens[nodes], self.trie.depths[nodes]

    def _each_pack(self, work: Callable[[np.ndarray], None], progress: Progress) -> None:
        with self.model.running():
            for done, rows in enumerate(self._packs, 1):
                split_on_oom(work, rows)
                progress(done / len(self._packs))

    @torch.no_grad()
    def run_frozen_layers(self, progress: Progress = unwatched) -> None:
        """Work out and keep what the layers below all adapters make of each node, unless that is done."""
        if not self.frozen_state_bytes or self._frozen_states is not None:
            return
        model, frozen = self.model, self.model.frozen_layers
        states = torch.zeros(len(self.trie.tokens), model.width, dtype=model.dtype, device=model.device)
        outputs: list[Tensor] = []
        hook = model.layers[frozen - 1].register_forward_hook(lambda _, __, output: outputs.append(output))

        def run(nodes: np.ndarray) -> Tensor:
            forward(model, [Segment(self.trie, nodes)], _FIRST)
            return outputs.pop()[0, : len(nodes)]

        def fill(rows: np.ndarray) -> None:
            nodes = self.trie.inputs(rows)
            output = model.base_cache.get_or_compute(self._content(nodes), partial(run, nodes))
            states[model.tensor(nodes)] = output.to(model.device)

        with hook, bypassed(model.layers[frozen:]):
            self._each_pack(fill, progress)
        self._frozen_states = states

    def release_frozen_states(self) -> None:
        self._frozen_states = None

    def segment(self, nodes: np.ndarray, adapter: LoraAdapter | None = None) -> Segment:
        return Segment(self.trie, nodes, adapter, self._frozen_states)

    def tails(self, rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nodes of each row from its start on, end to end, and the index of the row of each."""
        tails = [self.trie.paths[row][start:] for row, start in zip(rows, starts, strict=True)]
        return np.concatenate(tails), np.repeat(np.arange(len(rows)), [len(tail) for tail in tails])

    @contextmanager
    def sharing(self, rows: np.ndarray, adapter: LoraAdapter) -> Iterator[PrefixKVCache | None]:
        """Run what all prompts of `rows` begin with once, for this block's passes and their gradients."""
        model = self.model
        nodes = reduce(np.intersect1d, [self.trie.paths[row][: self.reply_starts[row] - 1] for row in rows])
        if not (model.packable and len(nodes)) or model.gradient_checkpointing or model.is_compiled:
            yield None
            return
        forward(model, [self.segment(nodes, adapter)], _FIRST, into=(whole := PrefixKVCache(nodes)))
        cut = {
            module: tuple(state.detach().requires_grad_(state.requires_grad) for state in states)
            for module, states in whole.states.items()
        }
        yield PrefixKVCache(nodes, cut)
        ends = zip(chain(*whole.states.values()), chain(*cut.values()), strict=True)
        reached = [(state, leaf.grad) for state, leaf in ends if leaf.grad is not None]
        torch.autograd.backward([state for state, _ in reached], [grad for _, grad in reached])

    @torch.no_grad()
    def token_log_probs(self, progress: Progress = unwatched) -> np.ndarray:
        """Return the log-probability of every reply token, by node, under the model's active adapter.

        Every adapter gets the very same passes, so that rounding cannot tell two equal adapters apart.
        """
        model, log_probs = self.model, np.zeros(len(self.trie.tokens), dtype=np.float32)

        def fill(rows: np.ndarray) -> None:
            scored, nodes = np.unique(self.tails(rows, self.reply_starts[rows])[0]), self.trie.inputs(rows)
            involved = np.union1d(nodes, scored)
            inputs = (*self._content(involved), np.isin(involved, scored))
            score = partial(_node_log_probs, model, [self.segment(nodes)], [scored])
            log_probs[scored] = model.cache.get_or_compute(inputs, score).numpy()

        is_pending = self.frozen_state_bytes and self._frozen_states is None
        share = model.frozen_layers / len(model.layers) if is_pending else 0
        self.run_frozen_layers(lambda done: progress(share * done))
        self._each_pack(fill, lambda done: progress(share + (1 - share) * done))
        return log_probs

    def _base_log_probs(self, progress: Progress = unwatched) -> np.ndarray:
        with self.model.disable_adapter():
            return self.token_log_probs(progress)

    @cached_property
    def reference(self) -> np.ndarray:
        """`token_log_probs` of the base model, computed once for all arms."""
        return self._base_log_probs()

    @property
    def layers_to_prepare(self) -> int:
        """Through how many layers `prepare_for_training` has yet to pass each node."""
        model = self.model
        kept = model.frozen_layers if self.frozen_state_bytes else 0
        for_reference = 0 if "reference" in vars(self) else len(model.layers) - kept
        return for_reference + (kept if self._frozen_states is None else 0)

    def prepare_for_training(self, progress: Progress) -> None:
        """Work out the reference and the frozen layers' output, unless they are known."""
        if "reference" in vars(self):
            self.run_frozen_layers(progress)
        else:
            self.reference = self._base_log_probs(progress)

    @cached_property
    def reference_by_reply(self) -> np.ndarray:
        return self.by_reply(self.reference).astype(np.float32)

    @cached_property
    def reply_lengths(self) -> np.ndarray:
        return np.array([len(path) for path in self.trie.paths]) - self.reply_starts

    @cached_property
    def for_rewards(self) -> PackedSequences:
        """The same examples as a reward model scores them: each is followed by one node for its reward."""
        whole = (self.trie.tokens[path].tolist() for path in self.trie.paths)
        ended = PackedSequences(self.model, [TokenizedExample((*tokens, 0), len(tokens)) for tokens in whole])
        ended.reference = np.zeros(len(ended.trie.tokens), dtype=np.float32)
        return ended

    def among(self, rows: np.ndarray) -> PackedSequences:
        """Return a view that shares the reference and the frozen layers' work, and scores only `rows`."""
        self.prepare_for_training(unwatched)
        view = copy(self)
        view._packs = self._packed(rows)
        return view

    def against_now(self) -> PackedSequences:
        """Return the same examples, with the model's active adapter for their reference."""
        reference, view = self.token_log_probs(), copy(self)
        view.reference, view.reference_by_reply = reference, self.by_reply(reference).astype(np.float32)
        return view

    def by_reply(self, by_node: np.ndarray) -> np.ndarray:
        """Sum a value of each node over every example's reply."""
        nodes, owners = self.tails(np.arange(len(self.reply_starts)), self.reply_starts)
        return np.bincount(owners, by_node[nodes])

    def reply_log_probs(self, progress: Progress = unwatched) -> np.ndarray:
        """Return each reply's log-probability, or under a reward model its reward."""
        if self.model.reward_model:
            return self.for_rewards.by_reply(self.for_rewards.token_log_probs(progress))
        by_node = self.token_log_probs(progress)
        if not self.model.adapter:
            self.reference = by_node
        return self.by_reply(by_node)


@dataclass(frozen=True)
class Replies:
    """Some examples to score under an adapter in training, each from one of its tokens on."""

    adapter: LoraAdapter
    sequences: PackedSequences
    rows: np.ndarray
    starts: np.ndarray

    @cached_property
    def nodes(self) -> np.ndarray:
        return self.sequences.trie.inputs(np.unique(self.rows))


def log_ratios(batches: Sequence[Replies], after: PrefixKVCache | None = None) -> list[Tensor]:
    """Return log p - log p_reference of each batch's rows, from one differentiable pass for all batches.

    Call it within `LanguageModel.train_adapters`. A model that cannot be packed takes a pass for each row.
    """
    model, counts = batches[0].sequences.model, [len(batch.rows) for batch in batches]
    if not model.packable and sum(counts) > 1:
        by_row = [
            log_ratios([Replies(batch.adapter, batch.sequences, row, start)])[0]
            for batch in batches
            for row, start in zip(batch.rows[:, None], batch.starts[:, None], strict=True)
        ]
        return list(torch.cat(by_row).split(counts))

    scored: list[np.ndarray] = []
    segments, references, places, owners = [], [], [], []
    for number, batch in enumerate(batches):
        tails, tail_rows = batch.sequences.tails(batch.rows, batch.starts)
        nodes, tail_places = np.unique(tails, return_inverse=True)
        places.append(sum(map(len, scored)) + tail_places)
        owners.append(sum(counts[:number]) + tail_rows)
        scored.append(nodes)
        references.append(batch.sequences.reference[nodes])
        segments.append(
            batch.sequences.segment(batch.nodes[len(after.nodes) if after else 0 :], batch.adapter)
        )
    reference, place, owner = (model.tensor(np.concatenate(parts)) for parts in (references, places, owners))
    by_node = _node_log_probs(model, segments, scored, after) - reference
    by_reply = torch.zeros(sum(counts), device=model.device).index_put(
        (owner,), by_node[place], accumulate=True
    )
    return list(by_reply.split(counts))
