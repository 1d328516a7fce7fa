"""Direct preference optimisation of the adapter that a model wears."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spiralign.errors import InputError
from spiralign.lm.memory import reusing_memory
from spiralign.lm.recipe import Recipe
from spiralign.lm.schedule import Step
from spiralign.lm.scoring import Scorer


def dpo_loss(chosen: Tensor, rejected: Tensor, beta: float) -> Tensor:
    """Rafailov et al. (2023), Eq. 7, for each pair. The arguments are log p - log p_reference."""
    return -functional.logsigmoid(beta * (chosen - rejected))


def full_data_loss(scorer: Scorer, pairs: np.ndarray, counts: np.ndarray, beta: float) -> float:
    """The mean loss over all pairs. It takes the reference's packs, so an idle adapter gives exactly ln 2."""
    ratios = torch.as_tensor(scorer.by_reply(scorer.token_log_probs() - scorer.reference)[pairs])
    return float(np.average(dpo_loss(ratios[:, 0], ratios[:, 1], beta).numpy(), weights=counts))


def _parting(a: np.ndarray, b: np.ndarray) -> int:
    """Where two paths part. Replies that the length limit made equal still keep a token to score."""
    shortest = min(len(a), len(b))
    return min(int((a[:shortest] == b[:shortest]).sum()), shortest - 1)


def accumulate_gradient(scorer: Scorer, step: Step, beta: float) -> float:
    """Add the gradient of the step's mean loss to the adapter, a pack at a time. Returns that loss."""
    paths = scorer.trie.paths
    # What chosen and rejected share cancels in the loss, so scoring starts where they part.
    starts = np.array([_parting(paths[chosen], paths[rejected]) for chosen, rejected in step.pairs])
    weights = torch.as_tensor(
        step.counts / step.counts.sum(), dtype=torch.float32, device=scorer.model.device
    )
    total = 0.0
    for pack in scorer.trie.packs(step.pairs, scorer.model.pack_budget):
        ratios = scorer.log_ratios(step.pairs[pack].ravel(), starts[pack].repeat(2))
        chosen, rejected = ratios.view(-1, 2).unbind(1)
        loss = dpo_loss(chosen, rejected, beta) @ weights[pack]
        loss.backward()
        total += loss.item()
    return total


def train(
    scorer: Scorer, steps: Iterable[Step], step_count: int, recipe: Recipe
) -> Iterator[dict[str, float]]:
    """Take the steps with TRL's optimiser, clipping and linear decay. Yields a record of each."""
    adapter = scorer.model.adapter
    weights = [weight for weight in adapter.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, weight_decay=0.0, fused=True)
    _ = scorer.reference  # first, since PEFT resets dropout's mode when the adapter is switched back on
    for name, module in adapter.named_modules():
        if name.endswith("lora_dropout"):
            module.train()
    with reusing_memory():
        for number, step in enumerate(steps):
            loss = accumulate_gradient(scorer, step, recipe.beta)
            norm = torch.nn.utils.clip_grad_norm_(weights, recipe.max_grad_norm).item()
            if not (math.isfinite(loss) and math.isfinite(norm)):
                raise InputError(
                    f"Training stopped at step {number + 1}: the loss or its gradient is not finite. "
                    "Use precision float32 or bfloat16, or a lower training.learning_rate."
                )
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * (1 - number / step_count)
            optimiser.step()
            optimiser.zero_grad()
            pairs = int(step.counts.sum())
            yield {
                "step": number + 1,
                "epoch": step.epoch + 1,
                "pairs": pairs,
                "loss": loss,
                "gradient_norm": norm,
            }
