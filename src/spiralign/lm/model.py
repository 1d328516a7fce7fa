"""A frozen base model, the size of its passes, and the LoRA adapters that act on it."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, PeftModel, get_peft_model, get_peft_model_state_dict
from safetensors.torch import save
from torch.nn.attention import SDPBackend, sdpa_kernel

from spiralign.core.errors import InputError
from spiralign.lm.adapters import AdapterStack, LoraAdapter
from spiralign.lm.attention import mark_attention_kinds
from spiralign.lm.chat import Chat
from spiralign.lm.compiling import falling_back_to_eager, pays_to_compile
from spiralign.lm.cpu import reusing_memory
from spiralign.lm.disk_cache import DiskCache
from spiralign.lm.memory import TOO_LITTLE, spare_memory
from spiralign.lm.settings import Lora

# Tokens in a pass. Beyond these a pass is hardly faster, and only takes more memory.
_CPU_PACK, _CPU_TRAINING_PACK, _GPU_PACK = 1400, 560, 16384
# Products in bfloat16 are quick, so rearranging their weights for each pass weighs more. A CPU then takes
# larger passes, as far as their activations stay small.
_CPU_BFLOAT16_TRAINING_PACK, _SMALL_ACTIVATION_BYTES = 4096, 5 * 2**29
_LEAST_PACK = 128
_CPU_BLOCK, _GPU_BLOCK = 32, 64  # nodes that attend to one list of keys
_USUAL_KEYS = 320  # in such a list
_ACTIVATION_SHARE = 0.7  # of the spare memory
# cuDNN's kernel is left out, since it plans anew for every shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def decoder_layers(network: Any) -> list[Any]:
    depth = network.config.get_text_config().num_hidden_layers
    modules = network.get_decoder().modules()  # a vision tower may have as many layers
    stacks = (
        module for module in modules if isinstance(module, torch.nn.ModuleList) and len(module) == depth
    )
    return list(next(stacks, ()))


@contextmanager
def _allowing_tf32(is_allowed: bool) -> Iterator[None]:
    """`allow_tf32` also sets PyTorch's newer switch, and parts of PyTorch refuse to run if the two differ."""
    matmul = torch.backends.cuda.matmul
    previous, matmul.allow_tf32 = matmul.fp32_precision, is_allowed
    try:
        yield
    finally:
        matmul.allow_tf32 = previous == "tf32"
        matmul.fp32_precision = previous


class LanguageModel:
    def __init__(self, network: Any, chat: Chat, top_layers: int | None = None) -> None:
        """`top_layers` promises that no adapter will reach further down than that."""
        self.network = network.eval().requires_grad_(False)
        self.chat = chat
        self.adapter: Any = None
        """What is in the network now: an AdapterStack, a PEFT model or nothing."""
        self.packable = False
        """Whether sequences may share a pass. `loading.check_packing` finds out."""
        self.caches_frozen_layers = False
        """Whether the frozen layers can be skipped. Not if later ones read their keys, as in Gemma 4."""
        self.has_plain_head = False
        """Whether the logits are one product with the head's weights. Some models scale or cap them."""
        self.uses_tf32 = False
        """Whether a GPU may round the inputs of float32 products to 10 bits of mantissa."""
        self.is_compiled = False
        """Whether the adapters now in training run on compiled layers."""
        self.gradient_checkpointing = False
        """Whether activations are computed again in the backward pass, as the last resort."""
        self.device: torch.device = network.device
        self.dtype: torch.dtype = network.dtype
        self.config = network.config.get_text_config()
        self.width: int = self.config.hidden_size
        self.layers = decoder_layers(network)
        self.has_dense_layers = all(
            hasattr(getattr(layer, "mlp", None), "down_proj") for layer in self.layers
        )
        depth, is_on_cpu = self.config.num_hidden_layers, self.device.type == "cpu"
        self.frozen_layers = max(0, depth - (top_layers or depth))
        self.attention_kinds = mark_attention_kinds(self.layers)
        self.block_size = _CPU_BLOCK if is_on_cpu else _GPU_BLOCK
        self.base_cache = self.cache = DiskCache()
        """For what the base model computes, and for what the network computes as it now is."""
        self.memory = spare_memory(self.device, sum(weight.nbytes for weight in network.parameters()))

    @cached_property
    def inference_budget(self) -> int:
        """The most tokens in a pass without a gradient."""
        return min(_CPU_PACK if self.device.type == "cpu" else _GPU_PACK, self.tokens_that_fit(2))

    @cached_property
    def training_budget(self) -> int:
        """The most tokens in a pass with a gradient."""
        depth = self.config.num_hidden_layers
        trained = depth - self.frozen_layers
        if self.device.type != "cpu":
            return min(_GPU_PACK, self.tokens_that_fit(trained))
        largest = min(_CPU_PACK, _CPU_TRAINING_PACK * depth // trained)
        if self.dtype == torch.bfloat16:
            with_small_activations = _SMALL_ACTIVATION_BYTES // self._token_bytes(trained)
            largest = max(largest, min(_CPU_BFLOAT16_TRAINING_PACK, with_small_activations))
        return min(largest, self.tokens_that_fit(trained))

    @property
    def key_width(self) -> int:
        """The numbers in one token's key in one layer."""
        heads = getattr(self.config, "num_attention_heads", 1)
        head_width = getattr(self.config, "head_dim", None) or self.width // heads
        return head_width * (getattr(self.config, "num_key_value_heads", None) or heads)

    def _token_bytes(self, layers: int) -> int:
        """Estimate the activations that one token keeps in this many layers."""
        config = self.config
        inner = getattr(config, "intermediate_size", None) or 4 * self.width
        experts = getattr(config, "num_experts_per_tok", None) or 1
        numbers = 10 * self.width + 3 * inner * experts + 2 * self.key_width * _USUAL_KEYS // self.block_size
        if not self.has_dense_layers:  # experts copy their inputs, and their layers' own code keeps more
            numbers *= 3
        logit_bytes = 0 if self.has_plain_head else 16 * config.vocab_size
        return layers * numbers * self.dtype.itemsize + logit_bytes

    def tokens_that_fit(self, layers: int) -> int:
        """Return how many tokens can keep the activations of this many layers."""
        return max(_LEAST_PACK, int(_ACTIVATION_SHARE * self.memory) // self._token_bytes(layers))

    def reduce_memory(self) -> None:
        """Train in less memory from now on."""
        if self.training_budget > _LEAST_PACK:
            self.training_budget //= 2
        elif not self.gradient_checkpointing:
            self.gradient_checkpointing, self.is_compiled = True, False
        else:
            raise InputError(TOO_LITTLE)

    def tensor(self, values: Any) -> torch.Tensor:
        """Copy `values` to the device, without waiting for the work that it has queued."""
        tensor = torch.as_tensor(np.ascontiguousarray(values))
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within this block, the process-wide settings of PyTorch and the allocator suit this model."""
        with reusing_memory(), sdpa_kernel(_ATTENTION_KERNELS), _allowing_tf32(self.uses_tf32):
            yield

    def cache_in(self, cache: DiskCache) -> None:
        self.base_cache = self.cache = cache

    @contextmanager
    def _holding(self, adapter: Any, cache: DiskCache) -> Iterator[None]:
        self.adapter, self.cache = adapter, cache
        try:
            yield
        finally:
            self.adapter, self.cache, self.is_compiled = None, self.base_cache, False

    @contextmanager
    def use_adapter(self, adapter: LoraAdapter | None) -> Iterator[None]:
        """Make `adapter` the active one, for scoring and generating. With None, the base model stays."""
        if adapter is None:
            yield
            return
        stack = AdapterStack(self.network, [adapter])
        with stack.installed(), self._holding(stack, self.base_cache.under(adapter.digest())):
            with torch.no_grad():
                stack.route([adapter], self.tensor(stack.gates([adapter])).to(self.dtype))
            yield

    @property
    def reward_model(self) -> LoraAdapter | None:
        """The active adapter, if it has a reward head."""
        is_active = isinstance(self.adapter, AdapterStack) and self.adapter.is_enabled
        return (
            self.adapter.adapters[0]
            if is_active and self.adapter.adapters[0].reward_head is not None
            else None
        )

    def _pays_to_compile(self, tokens: float) -> bool:
        """In exact float32 the products take nearly all the time, and a compiler leaves those as they are."""
        has_quick_products = self.dtype != torch.float32 or self.uses_tf32
        if (
            not (self.packable and self.has_dense_layers and has_quick_products)
            or self.gradient_checkpointing
        ):
            return False
        trained = self.layers[self.frozen_layers :]
        weights = sum(weight.numel() for layer in trained for weight in layer.parameters())
        return pays_to_compile(self.device, 4 * weights * tokens)

    @contextmanager
    def train_adapters(self, adapters: Sequence[LoraAdapter], tokens: float = 0) -> Iterator[AdapterStack]:
        """Within this block, `log_probs.log_ratios` has a gradient for these adapters of the same modules.

        The layers are compiled if that pays for the number of `tokens` that will be trained on.
        """
        stack = AdapterStack(self.network, adapters)
        with stack.installed(), self._holding(stack, DiskCache()), self.running(), ExitStack() as contexts:
            self.is_compiled = self._pays_to_compile(tokens)
            if self.is_compiled:
                contexts.enter_context(falling_back_to_eager())
            yield stack

    def _outside_decoder(self, names: Collection[str]) -> list[str]:
        """The modules with these names that belong to no decoder layer, such as a vision tower's."""
        inside = {module for layer in self.layers for module in layer.modules()}
        return [
            path
            for path, module in self.network.named_modules()
            if path.rpartition(".")[2] in names and module not in inside
        ]

    @contextmanager
    def _use_peft_model(self, adapted: Any, cache: DiskCache) -> Iterator[Any]:
        try:
            with self._holding(adapted.eval(), cache):
                yield adapted
        finally:
            adapted.unload()

    def new_peft_model(self, lora: Lora, seed: int) -> Any:
        """Return a context in which PEFT's own code runs a new adapter, and which yields the PEFT model."""
        depth = self.config.num_hidden_layers
        layers = lora.adapted_layers(depth)
        config = LoraConfig(
            task_type="CAUSAL_LM",
            r=lora.rank,
            lora_alpha=lora.lora_alpha,
            lora_dropout=lora.dropout,
            target_modules=list(lora.modules),
            exclude_modules=self._outside_decoder(lora.modules) or None,
            layers_to_transform=list(layers) if len(layers) < depth else None,
        )
        torch.manual_seed(seed)
        return self._use_peft_model(get_peft_model(self.network, config), DiskCache())

    def new_adapter(self, lora: Lora, seed: int) -> LoraAdapter:
        """Return an untrained adapter, with the weights that PEFT gives it from this seed."""
        with self.new_peft_model(lora, seed) as adapted:
            tensors = get_peft_model_state_dict(adapted, save_embedding_layers=False)
            return LoraAdapter(adapted.peft_config["default"], tensors, self.device)

    def load_adapter(self, folder: Path) -> LoraAdapter:
        """Read an adapter that spiralign trained."""
        return LoraAdapter.load(folder, self.device)

    def saved_adapter(self, folder: Path) -> Any:
        """Return a context in which PEFT runs a user's adapter, which may be any kind of LoRA."""
        adapted = PeftModel.from_pretrained(self.network, folder, torch_device="cpu")
        weights = get_peft_model_state_dict(adapted, save_embedding_layers=False)
        digest = hashlib.sha256(save({name: weight.cpu() for name, weight in weights.items()})).hexdigest()
        scale = adapted.peft_config["default"].lora_alpha
        return self._use_peft_model(adapted, self.base_cache.under(f"{digest[:32]}-{scale}"))

    @contextmanager
    def disable_adapter(self) -> Iterator[None]:
        """Within this block the network is the base model."""
        if not self.adapter:
            yield
            return
        cache, self.cache = self.cache, self.base_cache
        try:
            with self.adapter.disable_adapter():
                yield
        finally:
            self.cache = cache
