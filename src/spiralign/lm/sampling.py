"""Generating replies: one prefill a prompt, and finished replies leave the batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from spiralign.errors import InputError
from spiralign.lm.model import LanguageModel
from spiralign.lm.recipe import Decoding

_BATCH = 64  # replies in flight


@dataclass(frozen=True)
class Continuation:
    text: str
    cut_off: bool


def draw(logits: Tensor, uniforms: Tensor, decoding: Decoding) -> Tensor:
    """One index for each row of `logits`, by inverting the nucleus's distribution at that row's uniform."""
    if not logits.amax(-1).isfinite().all():
        raise InputError("The model's outputs are not finite. Use precision float32 or bfloat16.")
    if decoding.temperature == 0:
        return logits.argmax(-1)
    probs = (logits / decoding.temperature).softmax(-1)
    # The nucleus nearly always lies in the first few hundred tokens, which spares sorting the rest.
    top, order = probs.topk(min(512, probs.shape[-1]))
    wide = top.sum(-1) < decoding.top_p
    picks = _invert(top, order, uniforms, decoding.top_p)
    if wide.any():
        picks[wide] = _invert(*probs[wide].sort(descending=True), uniforms[wide], decoding.top_p)
    return picks


def _invert(sorted_probs: Tensor, order: Tensor, uniforms: Tensor, top_p: float) -> Tensor:
    cumulative = sorted_probs.cumsum(-1)
    last = (cumulative < top_p).sum(-1, keepdim=True).clamp(max=cumulative.shape[-1] - 1)
    rank = torch.searchsorted(cumulative, uniforms[:, None] * cumulative.gather(-1, last))
    return order.gather(-1, rank)[:, 0]


def _stop_tokens(model: LanguageModel) -> list[int]:
    tokenizer, declared = model.chat.tokenizer, model.network.generation_config.eos_token_id
    closing = [token for token in model.chat.encode(model.chat.ending) if token in tokenizer.all_special_ids]
    stops = [*(declared if isinstance(declared, list) else [declared]), tokenizer.eos_token_id, *closing[:1]]
    return [token for token in stops if token is not None]


@torch.no_grad()
def _continue_batch(
    model: LanguageModel, prompts: Sequence[Sequence[int]], decoding: Decoding, uniforms: Tensor
) -> list[Continuation]:
    """`uniforms` is [replies, max_tokens], so a reply does not depend on who else is in the batch."""
    device, longest = model.device, max(map(len, prompts))
    tokens = torch.tensor([[0] * (longest - len(prompt)) + list(prompt) for prompt in prompts], device=device)
    lengths = torch.tensor([len(prompt) for prompt in prompts], device=device)
    mask = (torch.arange(longest, device=device) >= longest - lengths[:, None]).long()
    stops = torch.tensor(_stop_tokens(model), device=device, dtype=torch.long)
    alive = torch.arange(len(uniforms), device=device)
    source = alive // decoding.count  # the cache row that each living reply continues
    replies: list[list[int]] = [[] for _ in alive]
    finished, cache = set(), None
    for position in range(decoding.max_tokens):
        positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = model.network(
            input_ids=tokens,
            attention_mask=mask,
            position_ids=positions,
            cache=cache,
            use_cache=True,
            logits_to_keep=1,
        )
        drawn = draw(output.logits[source, -1].float(), uniforms[alive, position], decoding)
        stopped = torch.isin(drawn, stops)
        finished.update(alive[stopped].tolist())
        for reply, token in zip(alive[~stopped].tolist(), drawn[~stopped].tolist(), strict=True):
            replies[reply].append(token)
        going = ~stopped & (mask.sum(1)[source] + 1 < model.chat.max_length)
        if not going.any():
            break
        cache, source, alive, tokens = output.cache, source[going], alive[going], drawn[going, None]
        if position == 0 or not going.all():
            cache.reorder_cache(source)
        mask = torch.nn.functional.pad(mask[source], (0, 1), value=1)
        source = torch.arange(len(alive), device=device)

    # Decoding after the prompt's last token keeps the leading space that some tokenizers strip.
    decode = model.chat.tokenizer.decode
    anchors = [prompt[-1] for prompt in prompts for _ in range(decoding.count)]
    return [
        Continuation(decode([anchor, *reply]).removeprefix(decode([anchor])), number not in finished)
        for number, (anchor, reply) in enumerate(zip(anchors, replies, strict=True))
    ]


def generate(
    model: LanguageModel, prompts: Sequence[Sequence[int]], decoding: Decoding, rng: np.random.Generator
) -> Iterator[tuple[int, list[Continuation]]]:
    """Yield each prompt's index with its continuations, shortest prompt first to spare padding."""
    uniforms = rng.random((len(prompts), decoding.count, decoding.max_tokens), dtype=np.float32)
    order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
    size = max(1, _BATCH // decoding.count)
    for start in range(0, len(order), size):
        batch = order[start : start + size]
        draws = torch.as_tensor(uniforms[batch], device=model.device).flatten(0, 1)
        replies = _continue_batch(model, [prompts[index] for index in batch], decoding, draws)
        for place, index in enumerate(batch):
            yield index, replies[place * decoding.count : (place + 1) * decoding.count]
