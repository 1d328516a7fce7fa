import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared"
os.environ["SPIRALIGN_DATA"] = str(SHARED / "data/pew-atp")  # so that no test downloads it by accident


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs third-party data in a folder `shared` beside the checkout")
    return SHARED


@pytest.fixture(scope="session")
def tokenizer():
    """A ChatML tokenizer with a vocabulary small enough for quick tests. `tokenizer/train.py` makes it."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(Path(__file__).with_name("tokenizer"))


@pytest.fixture(scope="session")
def real_checkpoint():
    """SmolLM2-135M-Instruct, with its weights on disk."""
    from spiralign import InputError
    from spiralign.lm.checkpoint import find_checkpoint
    from tests.tiny import SMOL

    try:
        checkpoint = find_checkpoint(SMOL)
        checkpoint.fetch_weights()
    except InputError as error:
        pytest.skip(f"needs real weights: {error}")
    return checkpoint


@pytest.fixture(scope="session")
def tiny_folder(tokenizer, tmp_path_factory):
    from tests.tiny import tiny_network

    folder = tmp_path_factory.mktemp("tiny-model")
    tiny_network(tokenizer, initializer_range=0.05).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def without_figures(monkeypatch):
    """Drawing takes most of a tiny study's time."""
    monkeypatch.setattr("spiralign.report.page.draw", lambda *_: [])


@pytest.fixture
def page():
    """A tab of real Chromium. It can reach only loopback, and must not ask for more or throw an error."""
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    asked, errors = [], []
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=flags) as browser,
    ):
        tab = browser.new_page()
        tab.on("request", lambda request: asked.append(request.url))
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert (
        [url for url in asked if not url.startswith(("http://127.0.0.1:", "file:", "data:"))] == errors == []
    )


@pytest.fixture
def command(monkeypatch, capsys):
    """Call the real entry point. Returns the exit code, stdout and stderr."""
    from spiralign.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["spiralign", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def tiny_nli(tokenizer, tmp_path_factory):
    """A random NLI model whose outputs vary enough to take some options and not others."""
    import torch
    from transformers import BertConfig, BertForSequenceClassification

    folder = tmp_path_factory.mktemp("tiny-nli")
    shape = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    labels = {0: "entailment", 1: "not_entailment"}
    torch.manual_seed(0)
    config = BertConfig(vocab_size=len(tokenizer), id2label=labels, initializer_range=1.0, **shape)
    BertForSequenceClassification(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def eager_to_compile(monkeypatch):
    """Any training on a CPU is worth compiling, and later tests find nothing compiled."""
    import torch

    from spiralign.lm import compiling

    monkeypatch.setitem(compiling._WORTH_COMPILING, "cpu", 0)
    yield
    compiling.has_compiler.cache_clear()
    compiling._compiled.cache_clear()
    torch.compiler.reset()
