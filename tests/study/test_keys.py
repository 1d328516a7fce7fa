"""A task's key changes exactly when a setting that matters to the task does."""

import shutil
from functools import cache

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import spiralign
from spiralign.core.settings import Settings
from spiralign.experiments.experiment import Launch
from spiralign.experiments.finetune.config import Study
from spiralign.experiments.registry import experiment_class
from spiralign.experiments.sources import load_config
from spiralign.runs.progress import Tracker

pytestmark = pytest.mark.usefixtures("without_figures")
ARMS = [{"name": name, "audience": {name: 1}} for name in ("Democrat", "Republican")]
BASE = {
    "survey": "practice",
    "groups": ["Democrat", "Republican"],
    "seeds": [1],
    "controls": 0,
    "questions": {"train": 3, "evaluate": 8},
    "conditions": [{"name": "sorted", "arms": ARMS}],
}
# What a change redoes: nothing, the evaluations, those and the training, or those and the sampling too.
NOTHING, EVALUATION = frozenset(), frozenset({"evaluate"})
TRAINING = EVALUATION | {"train"}
EVERYTHING = TRAINING | {"sample"}
OWN_FORMAT = {"marker": "Pick:", "instruction": "Pick one."}
CHANGES = {
    "name": ("other", NOTHING),
    "description": ("Other.", NOTHING),
    "paper": ("principal", NOTHING),
    "market": ({"alpha": 2}, NOTHING),
    "slurm": ({"minutes": 5}, NOTHING),
    "columns": ({"prompt": "asked"}, NOTHING),  # of a log
    "revision": ("main", NOTHING),  # of a local folder
    "device": ("cpu", NOTHING),
    "controls": (1, NOTHING),
    "groups": (["democrat", "republican"], NOTHING),
    "precision": ("bfloat16", EVERYTHING),
    "seeds": ([2], EVERYTHING),
    "questions.train": (4, EVERYTHING),
    "questions.evaluate": (7, EVALUATION),
    "questions.folds": (2, EVERYTHING),
    # `practice` has a split of its own, and no flags or sample sizes.
    "questions.split_seed": (1, NOTHING),
    "questions.split_by": ("question", NOTHING),
    "questions.flagged": (True, NOTHING),
    "questions.sample_sizes": (False, NOTHING),
    "questions.domains": ({"guns": ["gun"]}, NOTHING),
    "asking.style": ("text", EVERYTHING),
    "asking.prefill": (False, EVERYTHING),
    "asking.vary_order": (False, EVERYTHING),
    "asking.thinking": (False, EVERYTHING),
    "asking.max_length": (500, EVERYTHING),
    "templates.formats": ({"alternate": OWN_FORMAT}, EVALUATION),
    "templates.cue": ("I vote {group}.", NOTHING),
    "candidates.count": (3, EVERYTHING),
    "candidates.temperature": (2, EVERYTHING),
    "candidates.top_p": (0.5, EVERYTHING),
    "candidates.max_tokens": (9, EVERYTHING),
    "feedback.users": (7, TRAINING),
    "feedback.preferences": ("individual", TRAINING),
    "feedback.exact": (True, TRAINING),
    "feedback.pooling": (0.5, TRAINING),
    "feedback.balance": (True, TRAINING),
    "feedback.cued": (True, TRAINING),
    "feedback.recompose": ("reweight", NOTHING),
    "feedback.pairs": (9, NOTHING),
    "training.objective": ("kto", TRAINING),
    "training.schedule": ("grouped", TRAINING),
    "training.epochs": (3, TRAINING),
    "training.learning_rate": (0.1, TRAINING),
    "training.pairs_per_step": (3, TRAINING),
    "training.questions_per_step": (3, NOTHING),
    "training.beta": (0.2, TRAINING),
    "training.max_grad_norm": (2, TRAINING),
    "training.rank": (2, TRAINING),
    "training.lora_alpha": (2, TRAINING),
    "training.dropout": (0.1, TRAINING),
    "training.modules": (["k_proj"], TRAINING),
    "training.top_layers": (1, TRAINING),
    "training.layers": ([1, 2], TRAINING),
    "evaluation.splits": (["validation"], EVALUATION),
    "evaluation.prompts": (["original"], EVALUATION),
    "evaluation.cues": (True, EVALUATION),
    "evaluation.untuned": (True, NOTHING),
    "evaluation.max_tokens": (9, EVALUATION),
    # These bear only on open questions, which this study does not ask.
    "templates.phrasings": (["{question}", "So: {question}"], NOTHING),
    "evaluation.open_tokens": (9, NOTHING),
    "evaluation.nli_model": ("owner/model", NOTHING),
    "evaluation.judge": ("owner/model", NOTHING),
    "evaluation.judge_key_env": ("KEY", NOTHING),
    "evaluation.whole_replies": (True, EVALUATION),
}
TESTED_APART = {
    "model",
    "per_model",
    "survey",
    "log",
    "conditions",
    "candidates.every_option",
    "choice_fit",
}
# Each of these brings another setting into play, or cannot stand beside some other.
INTERACTING = {"templates.cue", "feedback.recompose", "training.questions_per_step", "questions.folds"}


def setting_names(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, Settings) and name not in CHANGES:
            yield from setting_names(type(field.default), f"{name}.")
        else:
            yield prefix + name


@pytest.fixture(scope="module")
def redone(tiny_folder, tmp_path_factory):
    """Return the kinds of those tasks that a study loses when it gets `changes`."""
    launch = Launch(tmp_path_factory.mktemp("keys"), Tracker(quiet=True))

    @cache
    def tasks(changes):
        kind, config = load_config(BASE | {"model": str(tiny_folder)}, yaml.safe_load(changes))
        return {task.key: task.spec.kind for task in experiment_class(kind)(config, launch).prepare().tasks}

    def call(changes, start=()):
        before, after = tasks(yaml.safe_dump(dict(start))), tasks(yaml.safe_dump(dict(start) | changes))
        return {kind for key, kind in before.items() if key not in after}

    return call


def test_every_setting_is_covered():
    assert set(setting_names(Study)) == CHANGES.keys() | TESTED_APART


def test_each_setting_redoes_what_depends_on_it_and_nothing_else(redone):
    assert {key: redone({key: value}) for key, (value, _) in CHANGES.items()} == {
        key: kinds for key, (_, kinds) in CHANGES.items()
    }


@settings(max_examples=12)
@given(st.sets(st.sampled_from(sorted(CHANGES.keys() - INTERACTING)), min_size=2, max_size=4))
def test_several_changes_redo_what_any_of_them_does(redone, keys):
    assert redone({key: CHANGES[key][0] for key in keys}) == set().union(*(CHANGES[key][1] for key in keys))


@pytest.mark.parametrize(
    ("start", "key", "kinds"),
    [
        ({"feedback.cued": True}, "templates.cue", TRAINING),
        ({"evaluation.cues": True}, "templates.cue", EVALUATION),
        ({"feedback.balance": True}, "feedback.recompose", TRAINING),
        ({"training.schedule": "grouped"}, "training.questions_per_step", TRAINING),
        ({"training.schedule": "grouped"}, "training.pairs_per_step", NOTHING),
        ({"asking.style": "text"}, "candidates.max_tokens", NOTHING),
        ({"asking.style": "text"}, "evaluation.max_tokens", NOTHING),
        ({"asking.style": "text", "candidates.every_option": True}, "candidates.temperature", NOTHING),
    ],
)
def test_whether_a_setting_matters_can_depend_on_another(redone, start, key, kinds):
    assert redone({key: CHANGES[key][0]}, start) == kinds


def test_weights_count_by_their_content_and_not_by_their_place(redone, tiny_folder, tmp_path):
    copy = shutil.copytree(tiny_folder, tmp_path / "copy")
    assert redone({"model": str(copy)}) == NOTHING
    assert redone({"per_model": {str(tiny_folder): {"precision": "bfloat16"}}}) == EVERYTHING
    (shutil.copytree(copy, tmp_path / "changed") / "notes.json").write_text("{}")
    assert redone({"model": str(tmp_path / "changed")}) == EVERYTHING


@pytest.mark.parametrize(
    "added", [{"training": {"top_layers": 1}}, {"feedback": {"pooling": 0.5}}, {"hold_out": "culture"}]
)
def test_a_new_condition_keeps_every_task_of_the_others(redone, added):
    start = {"questions.evaluate": 20}
    assert (
        redone({"conditions": [{"name": "new", "arms": ARMS} | added, *BASE["conditions"]]}, start) == NOTHING
    )


def test_a_setting_that_the_run_ignores_gets_a_note():
    changes = {"candidates.max_tokens": 9, "training.pairs_per_step": 3, "slurm.gpus": 1, "feedback.pairs": 9}
    notes = [
        note for note in spiralign.run("demo", changes=changes, dry_run=True).notes if "no effect" in note
    ]
    assert {note.split()[2] for note in notes} == changes.keys() - {"slurm.gpus"} | {"slurm"}


def test_no_bundled_study_has_a_setting_that_it_ignores():
    for name in spiralign.studies():
        config = load_config(name)[1]
        assert [key for key in config.ignored_settings() if not config.has_default(key)] == [], name
