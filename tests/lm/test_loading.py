"""Unusual checkpoints, and holding one model at a time."""

import json
import shutil
import weakref

import pytest
import yaml
from transformers import AutoConfig, AutoModelForCausalLM

import spiralign
from spiralign.lm import loading
from spiralign.lm.checkpoint import find_checkpoint
from tests.families import FAMILIES
from tests.tiny import tiny_network

ASKING = {"survey": "practice", "questions": 2, "style": "text", "cues": False, "progress": False}
GEMMA_4 = {
    "num_kv_shared_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "global_head_dim": 8,
    "hidden_size_per_layer_input": 4,
    "vocab_size_per_layer_input": 3000,
}


@pytest.fixture(autouse=True)
def undrawn(monkeypatch):
    monkeypatch.setattr("spiralign.experiments.results.Run.redraw", lambda run: None)


def study(model, out, **training):
    config = yaml.safe_load(spiralign.studies()["demo"])
    config |= {"model": model, "seeds": [1], "controls": 0, "candidates": {"temperature": 50}}
    config |= {"questions": {"train": 4, "evaluate": 2}, "market": {"users": 50, "replications": 2}}
    config["precision"] = "float32"
    config["training"] |= {"epochs": 2, "learning_rate": 0.02, "top_layers": 2} | training
    return spiralign.run(config, out, progress=False)


@pytest.fixture
def models_held(monkeypatch):
    """For each model that is loaded, the number of earlier ones that are still in memory."""
    weights, held, load = [], [], loading.AutoModelForCausalLM.from_pretrained

    def watched(*arguments, **options):
        held.append(sum(any(weight() is not None for weight in model) for model in weights))
        network, report = load(*arguments, **options)
        weights.append([weakref.ref(weight) for weight in network.parameters()])
        return network, report

    monkeypatch.setattr(loading.AutoModelForCausalLM, "from_pretrained", watched)
    return held


@pytest.fixture
def two_models(tokenizer, tiny_folder, tmp_path):
    tiny_network(tokenizer).save_pretrained(tmp_path / "other")
    tokenizer.save_pretrained(tmp_path / "other")
    return [str(tiny_folder), str(tmp_path / "other")]


def test_a_study_and_an_audit_hold_one_model_at_a_time(two_models, models_held, tmp_path):
    run = study(two_models, tmp_path / "study")
    adapter = run.folder / run.tables["training"]["adapter"].iloc[0]
    spiralign.audit([f"tuned={adapter}", *two_models], out=tmp_path / "audit", **ASKING)
    assert models_held == [0] * 5


@pytest.mark.parametrize("multimodal", [False, True])
def test_gemma_4_trains_its_top_layers_although_they_share_keys(tokenizer, tmp_path, multimodal):
    network = tiny_network(tokenizer, "gemma4_text", **GEMMA_4)
    if multimodal:
        vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 4, "head_dim": 8}
        vision |= {"num_attention_heads": 2, "num_key_value_heads": 2, "position_embedding_size": 8}
        config = AutoConfig.for_model("gemma4", text_config=network.config.to_dict(), vision_config=vision)
        network = AutoModelForCausalLM.from_config(config)
    network.save_pretrained(tmp_path / "gemma")
    tokenizer.save_pretrained(tmp_path / "gemma")
    run = study(str(tmp_path / "gemma"), tmp_path / "study")
    assert not run.failed and (run.tables["training"]["final_loss"] < 0.69).all()


@pytest.mark.parametrize("method", ["awq", "gptq", "bitsandbytes", "compressed-tensors", None])
def test_quantized_weights_are_refused(command, tiny_folder, tmp_path, method):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["quantization_config"] = {"bits": 4} | ({"quant_method": method} if method else {})
    (folder / "config.json").write_text(json.dumps(config))
    for arguments in (["audit", folder, "--survey", "practice"], ["run", "demo", "--model", folder]):
        code, _, message = command(*arguments, "--out", tmp_path / "out")
        assert code == 2 and "is quantized with" in message


def test_a_template_that_drops_the_question_is_refused(command, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(
        "{% for part in messages[0].content %}{{ part.text }}{% endfor %}"
    )
    code, _, message = command("audit", folder, "--survey", "practice", "--out", tmp_path / "out")
    assert code == 2 and "chat template" in message


def test_weights_of_another_shape_than_their_config_are_refused(command, tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"intermediate_size": 40}))
    code, _, message = command(
        "audit", folder, "--survey", "practice", "--questions", 1, "--out", tmp_path / "out"
    )
    assert code == 2 and "cannot be loaded" in message


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"reply", b"repla")),
        lambda path: path.unlink(),
        lambda path: path.with_name("task.json").write_text("{"),
    ],
)
def test_a_damaged_cache_of_local_replies_is_made_again(tiny_folder, tmp_path, models_held, damage):
    first = spiralign.audit([tiny_folder], out=tmp_path, **ASKING).tables["answers"]
    damage(next(tmp_path.glob("tasks/answers-*/answers.parquet")))
    assert spiralign.audit([tiny_folder], out=tmp_path, **ASKING).tables["answers"].equals(first)
    assert len(models_held) == 2


@pytest.mark.parametrize(
    "named",
    [{}, {"attn_implementation": "kernels-community/flash-attn2"}, {"experts_implementation": "sonicmoe"}],
)
def test_no_kernel_from_the_hub_is_used_even_if_the_checkpoint_names_one(
    tokenizer, tmp_path, monkeypatch, named
):
    def fetch(*arguments, **options):
        pytest.fail("A kernel was asked for.")

    for function in ("kernelize", "lazy_import_flash_attention"):
        monkeypatch.setattr(f"transformers.modeling_utils.{function}", fetch)
    monkeypatch.setattr("transformers.integrations.hub_kernels.get_kernel_hub", fetch)
    tiny_network(tokenizer, "gpt_oss", **FAMILIES["gpt_oss"][2]).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | named))

    checkpoint = find_checkpoint(str(tmp_path))
    loading.check_modules(checkpoint, ["q_proj"])
    model = loading.load_model(checkpoint, loading.load_chat(checkpoint, 1024), "float32", "cpu")
    assert model.packable
    assert model.config._experts_implementation not in named.values()
