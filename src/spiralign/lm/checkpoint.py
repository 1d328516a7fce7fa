"""Finding a model's files on disk or on the Hugging Face hub. No code or pickle is ever fetched."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
lazy from huggingface_hub import constants, errors, snapshot_download
lazy from huggingface_hub.utils import disable_progress_bars

from spiralign.core.errors import InputError

BUILD_OPTIONS: dict[str, Any] = {
    "trust_remote_code": False,
    # A checkpoint's config may name kernels on the hub for these two. None is Transformers' own code.
    "attn_implementation": None,
    "experts_implementation": None,
}
"""For Transformers to build a network without any code from its checkpoint or from the hub."""
LOAD_OPTIONS = BUILD_OPTIONS | {"use_kernels": False, "use_safetensors": True}
"""The same for loading one. By default Transformers fetches kernels from the hub for a network on a GPU."""
_SMALL_FILES = ["*.json", "*.jinja", "*.txt", "*.model"]
_WEIGHTS = ["model*.safetensors"]
_LONGEST_WAIT_SECONDS = 86_400


@dataclass(frozen=True)
class Checkpoint:
    name: str = field(compare=False)
    folder: Path = field(compare=False)
    revision: str
    """The hub's commit, or for a local folder a hash of its files."""

    def fetch_weights(self) -> None:
        """Weights that are all here need no network, which a cluster's nodes may lack."""
        if not Path(self.name).is_dir() and not self._complete():
            download(self.name, self.revision, _SMALL_FILES + _WEIGHTS)
        if not (files := list(self.folder.glob(_WEIGHTS[0]))):
            raise InputError(
                f"Model '{self.name}' has no safetensors weights. Pickled weights are not loaded."
            )
        for path in files:
            try:
                safe_open(path, "numpy")
            except SafetensorError:
                raise InputError(f"Model '{self.name}' cannot be loaded: {path} is damaged.") from None

    def _complete(self) -> bool:
        index = self.folder / "model.safetensors.index.json"
        if not index.exists():
            return (self.folder / "model.safetensors").exists()
        try:
            names = set(json.loads(index.read_bytes())["weight_map"].values())
        except ValueError, KeyError:
            raise InputError(f"Model '{self.name}' cannot be loaded: {index} is damaged.") from None
        return all((self.folder / name).exists() for name in names)


def download(name: str, revision: str | None, patterns: list[str]) -> Path:
    # Behind a mirror, HF_HUB_ETAG_TIMEOUT is often set to decades, which overflows the wait for a socket.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT_SECONDS)
    try:
        return Path(
            snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns="*/*")
        )
    except errors.HFValidationError:
        problem = "is neither a folder nor a hub name such as 'owner/model'."
    except errors.GatedRepoError:
        problem = "is gated. Accept its terms on its Hugging Face page, then run 'hf auth login'."
    except errors.RevisionNotFoundError:
        problem = f"has no revision '{revision}'."
    except errors.RepositoryNotFoundError:
        problem = "is no folder here and was not found on the hub. Check the name, or run 'hf auth login'."
    except (errors.LocalEntryNotFoundError, errors.HTTPError) as error:
        if response := getattr(error, "response", None) or getattr(error.__cause__, "response", None):
            problem = (
                f"was not served by the hub (HTTP {response.status_code}). Check its name and your access."
            )
        else:
            problem = "is not on this machine and the hub cannot be reached. Connect, or name a local folder."
    raise InputError(f"Model '{name}' {problem}")


def _folder_hash(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _SMALL_FILES + _WEIGHTS for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def find_checkpoint(name: str, revision: str | None = None) -> Checkpoint:
    """Fetch all but the weights, which is enough to tell whether the model can be used."""
    if Path(name).is_dir():
        checkpoint = Checkpoint(name, Path(name).resolve(), _folder_hash(Path(name)))
    else:
        with disable_progress_bars():
            folder = download(name, revision, _SMALL_FILES)
        checkpoint = Checkpoint(name, folder, folder.name)
    if not (checkpoint.folder / "config.json").is_file():
        raise InputError(f"Model '{name}' has no config.json. Name a whole Transformers model.")
    return checkpoint
