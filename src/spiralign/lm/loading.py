"""Loading a checkpoint, and checking that packing gives its own log-probabilities."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np
import torch
from jinja2 import TemplateError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, Mxfp4Config
from transformers.utils import logging

from spiralign.core.errors import InputError, suggestion
from spiralign.lm.chat import Chat
from spiralign.lm.checkpoint import BUILD_OPTIONS, LOAD_OPTIONS, Checkpoint
from spiralign.lm.cpu import has_bfloat16
from spiralign.lm.forward import bypassed
from spiralign.lm.head import patch_float32_logits
from spiralign.lm.kernels import patch_fast_kernels
from spiralign.lm.log_probs import PackedSequences
from spiralign.lm.model import LanguageModel, decoder_layers
from spiralign.lm.settings import Precision

_loaded_weights: WeakValueDictionary[int, Any] = WeakValueDictionary()  # those not yet freed, by id
_TAG_TOKENS = 6  # enough for any tag that opens reasoning
_PROBE_QUESTION = "What would you like to drink?"
_PROBE = ["Tea, with a slice of lemon.", "Tea, thank you.", "Just a glass of cold water."]


@contextmanager
def _explaining(checkpoint: Checkpoint) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (
        OSError,
        ValueError,
        KeyError,
        ImportError,
        RuntimeError,
        SafetensorError,
        TemplateError,
    ) as error:
        raise InputError(
            f"Model '{checkpoint.name}' cannot be loaded: {' '.join(str(error).split()):.300}"
        ) from None


def _quantization(config: Any) -> str | None:
    """The method by which a checkpoint's weights are quantized, if they are."""
    for part in (config, config.get_text_config()):
        if settings := getattr(part, "quantization_config", None):
            return settings.get("quant_method") or "an unnamed method"
    return None


def load_chat(checkpoint: Checkpoint, max_length: int, thinking: bool = True) -> Chat:
    """Load a checkpoint's tokenizer and chat template, and refuse weights that could not be run."""
    with _explaining(checkpoint):
        config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
        if (method := _quantization(config)) not in (None, "mxfp4"):
            raise InputError(
                f"Model '{checkpoint.name}' is quantized with {method}, which spiralign cannot run. Name the "
                "unquantized model, or to audit this one, serve it and name its endpoint as MODEL@URL."
            )
        tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)
        if not tokenizer.chat_template:
            raise InputError(
                f"Model '{checkpoint.name}' has no chat template. Use an instruction-tuned model."
            )
        context = getattr(config.get_text_config(), "max_position_embeddings", None)
        return Chat(tokenizer, max_length, thinking, context)


def count_layers(checkpoint: Checkpoint) -> int:
    with _explaining(checkpoint):
        config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
        return config.get_text_config().num_hidden_layers


def check_modules(checkpoint: Checkpoint, names: Iterable[str]) -> None:
    """Refuse modules to adapt that the architecture lacks. No weight is read."""
    with _explaining(checkpoint), torch.device("meta"):
        config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
        network = AutoModelForCausalLM.from_config(config, **BUILD_OPTIONS)
    known = {
        name.rpartition(".")[2]
        for layer in decoder_layers(network)
        for name, module in layer.named_modules()
        if name and getattr(getattr(module, "weight", None), "ndim", 0) == 2
    }
    if unknown := set(names) - known:
        name = min(unknown)
        raise InputError(
            f"training.modules: '{checkpoint.name}' has no '{name}'. {suggestion(name, sorted(known))}"
        )


def pick_device(name: str) -> str:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        return next(kind for kind in present if present[kind])
    if not present[name]:
        raise InputError(f"device: PyTorch finds no {name.upper()} device here. Use 'cpu' or 'auto'.")
    return name


def pick_precision(name: Precision | Literal["auto"], device: str) -> Precision:
    """Return the precision that `name` means on a kind of device. Only CUDA has TF32."""
    if name == "auto":
        return "bfloat16" if device != "cpu" or has_bfloat16() else "float32"
    return "float32" if name == "tf32" and device != "cuda" else name


def dtype_of(precision: Precision) -> torch.dtype:
    return torch.float32 if precision == "tf32" else getattr(torch, precision)


def devices_of(kind: str) -> list[str]:
    """Those that can each have a worker."""
    return [f"cuda:{number}" for number in range(torch.cuda.device_count())] if kind == "cuda" else [kind]


@torch.no_grad()
def _has_plain_head(model: LanguageModel) -> bool:
    """Whether the head has no bias, and the model passes even large logits on as they are."""
    head = model.network.get_output_embeddings()
    if not isinstance(head, torch.nn.Linear) or head.bias is not None:
        return False
    logits = torch.linspace(-50, 50, head.out_features, device=model.device).view(1, 1, -1)
    with bypassed([head], logits.clone()):
        output = model.network(input_ids=model.tensor([[0]]), use_cache=False)
    return torch.equal(output.logits, logits)


def check_packing(model: LanguageModel) -> None:
    """Switch packing on if it gives the plain log-probabilities. If not, each sequence gets a pass."""
    kinds = set(getattr(model.config, "layer_types", None) or ())
    if not kinds <= {"full_attention", "sliding_attention"} or not model.network.is_backend_compatible():
        return
    examples = Chat(model.chat.tokenizer, 512).tokenize(_PROBE_QUESTION, _PROBE)
    plain = PackedSequences(model, examples).token_log_probs()

    def agrees() -> bool:
        try:
            errors = np.abs(PackedSequences(model, examples).token_log_probs() - plain)[plain != 0]
        except TypeError, RuntimeError, AttributeError, LookupError:  # its layers do not run our way
            return False
        if model.dtype == torch.float32:
            return bool((errors < 2e-3).all())
        return bool((errors < 0.5).mean() >= 0.9)  # rounding can send the odd token to another expert

    model.has_plain_head = _has_plain_head(model)
    model.packable, model.caches_frozen_layers = True, bool(model.frozen_layers)
    if model.caches_frozen_layers and agrees():
        return
    model.caches_frozen_layers = False
    model.packable = agrees()


@torch.no_grad()
def _check_for_reasoning(model: LanguageModel) -> None:
    """Some models open their reasoning themselves, with no sign of it in the template. Let one begin."""
    chat = model.chat
    prompt = list(chat.prompt(_PROBE_QUESTION))
    if chat.shows_reasoning or len(prompt) + _TAG_TOKENS > chat.context:
        return
    written: list[int] = []
    for _ in range(_TAG_TOKENS):
        output = model.network(input_ids=model.tensor([prompt + written]), use_cache=False, logits_to_keep=1)
        written.append(int(output.logits[0, -1].argmax()))
        if (reply := chat.tokenizer.decode(written)).lstrip()[:1].isalnum():
            return
    chat.learn_opening(reply)


def _free_earlier_models() -> None:
    """A patched network refers to itself, so only the garbage collector can free one that is out of use."""
    for _ in range(3):  # what an adapter wrapped is let go only by a second collection
        if not (_loaded_weights and gc.collect()):
            break
    torch.cuda.empty_cache()


def load_model(
    checkpoint: Checkpoint, chat: Chat, precision: Precision, device: str, top_layers: int | None = None
) -> LanguageModel:
    _free_earlier_models()
    checkpoint.fetch_weights()
    logging.disable_progress_bar()
    if device.startswith("cuda:"):  # or pinned memory and compiled kernels would also claim the first GPU
        torch.cuda.set_device(device)
    with _explaining(checkpoint):
        config = AutoConfig.from_pretrained(checkpoint.folder, trust_remote_code=False)
        # MXFP4's kernels have no backward pass, and are code that would be fetched from the hub.
        packed = _quantization(config) == "mxfp4"
        network, report = AutoModelForCausalLM.from_pretrained(
            checkpoint.folder,
            dtype=dtype_of(precision),
            device_map=device,
            output_loading_info=True,
            **LOAD_OPTIONS,
            **({"quantization_config": Mxfp4Config(dequantize=True)} if packed else {}),
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"Model '{checkpoint.name}' is incomplete: its weights lack {missing[0]}.")
    network.name_or_path = checkpoint.name  # adapters record this as their base
    model = prepare(network, chat, top_layers)
    model.uses_tf32 = precision == "tf32"
    _loaded_weights.update((id(weight), weight) for weight in network.parameters())
    _check_for_reasoning(model)
    return model


def prepare(network: Any, chat: Chat, top_layers: int | None = None) -> LanguageModel:
    """Patch a Transformers model with our kernels, and check whether packing is valid for it."""
    if network.dtype != torch.float32:
        patch_float32_logits(network.get_output_embeddings())
    patch_fast_kernels(network)
    model = LanguageModel(network, chat, top_layers)
    check_packing(model)
    return model
