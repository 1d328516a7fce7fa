"""LoRA adapters, and several of them on one network at once.

K adapters of rank r act as one adapter of rank K * r, with a gate that lets each token use only the rows of
the adapter that owns it.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig
from safetensors.torch import load, save
from torch import Tensor, nn
from torch.nn import functional

_WEIGHTS = "adapter_model.safetensors"
_PREFIX = "base_model.model."  # before a module's path, in the names that PEFT gives its tensors
_REWARD_HEAD = f"{_PREFIX}score.weight"  # as in Transformers' models for sequence classification


class LoraAdapter:
    """A plain LoRA adapter, which is read and written as a PEFT folder. A reward model's also has a head."""

    def __init__(self, config: LoraConfig, tensors: Mapping[str, Tensor], device: torch.device) -> None:
        """`tensors` has each module's A and B under PEFT's names."""
        self.config = config
        self.paths = sorted(
            {name.removeprefix(_PREFIX).rpartition(".lora_")[0] for name in tensors if name != _REWARD_HEAD}
        )
        """The adapted modules."""
        blocks = [tensors[name].T if "lora_B" in name else tensors[name] for name in self._names()]
        self.widths = [block.shape[1] for block in blocks]
        self._head_width = 0
        if (
            head := tensors.get(_REWARD_HEAD)
        ) is not None:  # folded, so that one optimiser serves all weights
            self._head_width = head.numel()
            blocks.append(functional.pad(head.flatten(), (0, -head.numel() % config.r)).view(config.r, -1))
        self.weights = nn.Parameter(torch.cat(blocks, 1).to(device, torch.float32))
        """[rank, sum of widths]: each module's A and transposed B, side by side, and then any reward head."""
        self.scale: float = config.lora_alpha / config.r

    @property
    def matrices(self) -> Tensor:
        """The `weights` without any reward head."""
        return self.weights[:, : sum(self.widths)] if self._head_width else self.weights

    @property
    def reward_head(self) -> Tensor | None:
        """The vector whose product with a sequence's last hidden state is its reward."""
        return self.weights[:, sum(self.widths) :].flatten()[: self._head_width] if self._head_width else None

    def with_reward_head(self, width: int) -> LoraAdapter:
        """Return a copy that is a reward model. Its head starts at 0, so that it prefers nothing."""
        config = deepcopy(self.config)
        config.task_type, config.modules_to_save = "SEQ_CLS", ["score"]
        return LoraAdapter(
            config, self.tensors() | {_REWARD_HEAD: torch.zeros(1, width)}, self.weights.device
        )

    def _names(self) -> list[str]:
        return [f"{_PREFIX}{path}.lora_{matrix}.weight" for path in self.paths for matrix in "AB"]

    @classmethod
    def load(cls, folder: Path, device: torch.device) -> LoraAdapter:
        """Read a folder that `save` wrote."""
        config = LoraConfig.from_pretrained(str(folder))
        return cls(config, load((folder / _WEIGHTS).read_bytes()), device)

    def tensors(self) -> dict[str, Tensor]:
        """Return each module's A and B under PEFT's names, on the CPU."""
        blocks = self.matrices.detach().cpu().split(self.widths, 1)
        head = (
            {} if self.reward_head is None else {_REWARD_HEAD: self.reward_head.detach().cpu()[None].clone()}
        )
        return head | {
            name: (block.T if "lora_B" in name else block).clone(memory_format=torch.contiguous_format)
            for name, block in zip(self._names(), blocks, strict=True)
        }

    def digest(self) -> str:
        """Return a hash of all that the adapter's output depends on."""
        weights = self.weights.detach().cpu().numpy().tobytes()
        return hashlib.sha256(repr((self.paths, self.scale)).encode() + weights).hexdigest()[:32]

    def save(self, folder: Path, about: str, notice: str | None = None) -> None:
        """Write a PEFT folder. Its card says `about` how it was trained, and adds the data's `notice`."""
        self.config.inference_mode = True
        self.config.save_pretrained(str(folder))
        (folder / _WEIGHTS).write_bytes(save(self.tensors(), {"format": "pt"}))
        card = f"A LoRA adapter that spiralign trained {about}.\n\n{notice or ''}\n"
        (folder / "README.md").write_text(card, encoding="utf-8")


class _Adapted(nn.Module):
    """A frozen linear layer, plus the update from whichever adapters the stack has routed."""

    def __init__(self, base_layer: nn.Module, stack: AdapterStack) -> None:
        super().__init__()
        self.base_layer, self.stack = base_layer, stack
        self.matrices: list[Tensor] = []  # A [ranks, inputs] and transposed B [ranks, outputs]

    @property
    def weight(self) -> Any:
        return self.base_layer.weight

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.stack.is_enabled:
            return self.base_layer(hidden)
        down, up = self.matrices
        inputs = hidden.flatten(0, -2)
        output = self.base_layer(inputs)
        if self.stack.dropout:
            inputs = functional.dropout(inputs, self.stack.dropout)
        narrow = (down @ inputs.T).T * self.stack.gate  # in this order, the gradient of `down` is faster
        return output.addmm_(narrow, up).unflatten(0, hidden.shape[:-1])


class AdapterStack:
    """Adapters for the same modules, any of which can act on a part of a pass's tokens."""

    gate: Tensor
    """[tokens or 1, ranks]: an adapter's scale where it owns the token, and 0 elsewhere."""

    def __init__(self, network: Any, adapters: Sequence[LoraAdapter]) -> None:
        self.adapters, self._network = adapters, network
        self.is_enabled, self.dropout = True, 0.0
        self._modules = {path: _Adapted(network.get_submodule(path), self) for path in adapters[0].paths}

    @contextmanager
    def installed(self) -> Iterator[None]:
        """Put the adapters into the network for this block."""
        for path, module in self._modules.items():
            self._network.set_submodule(path, module)
        try:
            yield
        finally:
            for path, module in self._modules.items():
                self._network.set_submodule(path, module.base_layer)
                module.matrices.clear()

    @contextmanager
    def disable_adapter(self) -> Iterator[None]:
        was_enabled, self.is_enabled = self.is_enabled, False
        try:
            yield
        finally:
            self.is_enabled = was_enabled

    @staticmethod
    def gates(adapters: Sequence[LoraAdapter]) -> np.ndarray:
        """Return [adapters, ranks], in which each row is the gate of a token that its adapter owns."""
        scales = np.diag([adapter.scale for adapter in adapters]).astype(np.float32)
        return scales.repeat([len(adapter.weights) for adapter in adapters], axis=1)

    def route(self, adapters: Sequence[LoraAdapter], gate: Tensor) -> None:
        """Let `adapters` act on the next pass, with their weights as they now are, in the gate's dtype."""
        stacked = torch.cat([adapter.matrices for adapter in adapters]).to(gate.dtype)
        blocks = stacked.split(adapters[0].widths, 1)
        for number, module in enumerate(self._modules.values()):
            module.matrices[:] = blocks[2 * number : 2 * number + 2]
        self.gate = gate
