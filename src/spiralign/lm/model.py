"""A frozen base model, and the LoRA adapters that it wears one at a time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model

from spiralign.errors import InputError, suggestion
from spiralign.lm.chat import Chat
from spiralign.lm.recipe import Recipe

_ACTIVATION_BYTES = 2 * 2**30  # for one pack on a CPU


class LanguageModel:
    def __init__(self, network: Any, chat: Chat, top_layers: int | None = None) -> None:
        """`top_layers` promises that no adapter will reach further down than that."""
        self.network = network.eval().requires_grad_(False)
        self.chat = chat
        self.adapter: Any = None
        self.packable = False
        """Whether sequences may share a pass. `loading.check_packing` finds out."""
        self.device: torch.device = network.device
        self.dtype: torch.dtype = network.dtype
        self.config = network.config.get_text_config()
        self.width: int = self.config.hidden_size
        depth = self.config.num_hidden_layers
        stacks = (m for m in network.modules() if isinstance(m, torch.nn.ModuleList) and len(m) == depth)
        self.layers = list(next(stacks, ()))
        self.frozen_layers = max(0, depth - (top_layers or depth))

    @property
    def pack_budget(self) -> int:
        """Tokens in one pass: as many as memory holds without checkpointing, up to what is still faster."""
        inner = getattr(self.config, "intermediate_size", None) or 4 * self.width
        layers = self.config.num_hidden_layers - self.frozen_layers
        token_bytes = (
            layers * (10 * self.width + 3 * inner) * self.dtype.itemsize + 4 * self.config.vocab_size
        )
        if self.device.type == "cuda":
            return max(256, min(8192, torch.cuda.mem_get_info(self.device)[1] // 8 // token_bytes))
        return max(256, min(1400, _ACTIVATION_BYTES // token_bytes))

    def check_modules(self, recipe: Recipe) -> None:
        known = {
            name.rpartition(".")[2]
            for layer in self.layers
            for name, m in layer.named_modules()
            if name and hasattr(m, "weight") and m.weight.ndim == 2
        }
        for name in recipe.modules:
            if name not in known:
                raise InputError(
                    f"training.modules: the model has no '{name}'. {suggestion(name, sorted(known))}"
                )

    @contextmanager
    def _wearing(self, adapter: Any) -> Iterator[Any]:
        self.adapter = adapter.eval()
        try:
            yield adapter
        finally:
            adapter.unload()
            self.adapter = None

    def new_adapter(self, recipe: Recipe, seed: int) -> AbstractContextManager[Any]:
        depth = self.config.num_hidden_layers
        config = LoraConfig(
            task_type="CAUSAL_LM",
            r=recipe.rank,
            lora_alpha=recipe.lora_alpha,
            lora_dropout=recipe.dropout,
            target_modules=list(recipe.modules),
            layers_to_transform=list(range(depth))[-recipe.top_layers :] if recipe.top_layers else None,
        )
        torch.manual_seed(seed)
        return self._wearing(get_peft_model(self.network, config))

    def saved_adapter(self, folder: Path) -> AbstractContextManager[Any]:
        return self._wearing(PeftModel.from_pretrained(self.network, folder, torch_device=str(self.device)))

    def bare(self) -> AbstractContextManager[Any]:
        """Within this block the network is the base model."""
        return self.adapter.disable_adapter() if self.adapter else nullcontext()
