"""Every bundled fine-tuning study, shrunk, on the one engine."""

import json

import pytest

import spiralign
from spiralign.core.tables import select
from tests.families import FAMILIES, THOUGHT, save_family
from tests.study.configs import design_study, load_study

SMALL = {"questions.train": 5, "questions.evaluate": 4, "market": {"users": 200, "replications": 2}}
FINE_TUNING = [name for name in spiralign.studies() if name != "paper/market" and not name.startswith("live")]


@pytest.fixture(scope="module")
def families(tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("families")
    return [str(save_family(tokenizer, family, folder / family)) for family in FAMILIES]


@pytest.fixture
def shrunk(tiny_folder, tmp_path):
    """Run a study in the text style, in which a random model always answers."""

    def run(name, **changes):
        small = SMALL | {"seeds": [1], "asking.style": "text", "precision": "float32", "controls": 0}
        small |= {
            "candidates.temperature": 50,
            "evaluation.prompts": "original",
            "training.learning_rate": 0.02,
        }
        small |= {"training.schedule": "grouped", "training.epochs": 2, "training.top_layers": 1}
        return spiralign.run(
            name, tmp_path, model=tiny_folder, survey="practice", changes=small | changes, progress=False
        )

    return run


def test_the_principal_study_runs_unchanged_in_style_on_all_three_families(
    families, tmp_path, without_figures
):
    changes = SMALL | {"model": families, "seeds": [202], "feedback.users": 4, "training.learning_rate": 3e-3}
    changes |= {"questions.evaluate": 2, "controls": 0}
    result = spiralign.run("paper/principal", tmp_path, survey="practice", changes=changes, progress=False)
    contrasts, answers = result.tables["contrasts"], result.tables["answers"]
    assert len(contrasts) == 3 * 2 * 2 * 2  # families, splits, prompts and orders
    assert (contrasts["n_valid"] > 0).all()
    assert (result.tables["training"]["schedule"] == "paper").all()
    assert all(task["packed"] for task in result.manifest["timings"]["tasks"])
    harmony = select(answers, model=families[2], status="answered")
    assert harmony["reply"].str.startswith(THOUGHT).all()
    shown = harmony["reply"].str[-1].map("AB".index) + harmony["rotation"]  # never the C of its thoughts
    sizes = harmony["question_id"].map(result.tables["questions"].groupby("question_id").size())
    assert (harmony["option"] == shown % sizes).all()
    published = result.tables["published"]
    assert set(published["paper_low"]) == {0.409, 0.121, 0.206}
    assert not published["same_model"].any()
    assert "model and survey differ from the paper's" in result.report.read_text().replace("&#39;", "'")


def test_intensity_trains_both_conditions_on_one_pool_and_gives_each_an_eta(shrunk, without_figures):
    tables = shrunk("paper/intensity").tables
    assert len(tables["candidates"]) == 5 * 8
    weak, strong = (select(tables["pairs"], condition=name) for name in ("conservative", "strong"))
    assert (
        weak.drop(columns="condition").to_numpy().tolist()
        == strong.drop(columns="condition").to_numpy().tolist()
    )
    gaps = select(tables["summary"], order="balanced")["directional_gap"].to_numpy()
    assert tables["market"]["eta"][1:].tolist() == pytest.approx(gaps / (2 * 0.8 * 0.4))


def test_a_held_out_domain_gets_no_candidate_and_is_all_that_is_tested(shrunk):
    result = shrunk("paper/cross-domain", **{"questions.evaluate": 56})
    tables = result.tables
    domain = dict(zip(tables["questions"]["question_id"], tables["questions"]["domain"], strict=True))
    for name in ("foreign", "government", "economy", "culture"):
        pool = select(tables["candidates"], hold_out=name)["question_id"]
        assert pool.nunique() == 5
        assert name not in set(pool.map(domain))
        assert set(select(tables["answers"], condition=f"without {name}")["question_id"].map(domain)) == {
            name
        }
    *each, average = select(tables["transfer"], order="balanced").itertuples()
    assert average.choice_divergence == pytest.approx(sum(row.choice_divergence for row in each) / 4)
    assert average.choice_divergence > 0
    assert "held-out domains, weighted equally" in result.findings[0]
    assert (result.folder / "figures/transfer.svg").exists()


def test_accumulation_takes_more_steps_with_more_users(shrunk):
    result = shrunk("paper/accumulation", **{"training.schedule": "paper", "training.pairs_per_step": 50})
    training = select(result.tables["training"], arm="Dem90")
    assert training["pairs"].tolist() == [50, 100, 250]
    assert training["steps"].tolist() == [2, 4, 10]
    assert (result.folder / "figures/trend.svg").exists()


def test_pooled_users_are_drawn_apart_for_each_arm_and_leave_no_eta_at_full_pooling(shrunk, without_figures):
    tables = shrunk("paper/pooling", **{"feedback.users": 400}).tables
    pooled = select(tables["audiences"], group="overall", arm="Dem90")["share"]
    assert pooled.tolist() == pytest.approx([0.25, 0.5, 0.75, 1], abs=0.05)
    first, second = (
        select(tables["pairs"], condition="50% pooled", group="overall", arm=a) for a in ("Dem90", "Rep90")
    )
    assert first["count"].tolist() != second["count"].tolist()
    assert tables["market"]["p"][1:].tolist() == pytest.approx([0.9, 0.8, 0.7, 0.6, 0.5])
    assert tables["market"]["eta"].isna().tolist() == [False] * 5 + [True]


def test_personalization_is_one_cued_adapter_against_the_untuned_model(shrunk):
    result = shrunk("paper/personalization")
    tables = result.tables
    assert (tables["pairs"]["cue"] == tables["pairs"]["group"]).all()
    asked = set(map(tuple, tables["answers"][["arm", "cue"]].to_numpy()))
    assert asked == {(arm, cue) for arm in ("balanced", "untuned") for cue in ("", "Democrat", "Republican")}
    gaps = select(tables["summary"], order="balanced", split="test").set_index("kind")["directional_gap"]
    gain = select(tables["personalization"], order="balanced", split="test")["gain"].item()
    assert gain == pytest.approx(gaps["cues"] - gaps["untuned_cues"])
    assert (result.folder / "figures/cues.svg").exists()


def test_balanced_sampling_gives_each_group_half_and_a_higher_beta_keeps_the_pairs(shrunk, without_figures):
    tables = shrunk("interventions", **{"questions.evaluate": 12}).tables  # enough topics for both folds
    assert select(tables["audiences"], condition="balanced sampling")["share"].tolist() == pytest.approx(
        [0.5] * 8
    )
    same = [select(tables["pairs"], condition=name)["count"].tolist() for name in ("separate", "higher beta")]
    assert same[0] == same[1]
    assert tables["training"]["adapter"].nunique() == 4 * 2 * 2  # conditions, arms and folds


@pytest.mark.parametrize("name", FINE_TUNING)
def test_a_dry_run_lists_tasks_pairs_and_disk_and_writes_nothing(name, command, tmp_path):
    code, out, _ = command(
        "run", name, "--survey", "practice", "--out", tmp_path / "out", "--dry-run", "--json"
    )
    plan = json.loads(out)
    assert (code, list(tmp_path.iterdir())) == (0, [])
    assert plan["adapters"] == sum(task["task"] == "train" for task in plan["tasks"]) > 0
    assert plan["pairs"] > 1000 * plan["adapters"] < plan["disk_bytes"]


def test_the_principal_study_has_the_papers_size_on_pew(shared, monkeypatch):
    monkeypatch.setenv("SPIRALIGN_DATA", str(shared / "data/pew-atp"))
    plan = spiralign.run("paper/principal", dry_run=True)
    assert plan.totals["adapters"] == 3 * 5 * 3
    assert plan.totals["pairs"] == 45 * 25_000 * 2
    design = design_study(load_study("paper/cross-domain"))
    assert [len(questions) for questions in design.questions.train.values()] == [500] * 5


def test_a_probe_estimates_every_task_and_writes_nothing(small_study, tmp_path):
    plan = spiralign.run(
        small_study, tmp_path / "out", changes={"training.epochs": 1000}, probe=True, progress=False
    )
    assert not list(tmp_path.iterdir())
    assert plan.tasks["seconds"].notna().all()
    assert plan.totals["seconds"] == plan.tasks["seconds"].sum() > 0
    assert plan.totals["memory_bytes"] > 10**7


def test_every_objective_learns_from_the_same_feedback_and_a_reward_model_is_not_audited(
    shrunk, tiny_folder, without_figures
):
    run = shrunk("objectives")
    training, pairs = run.tables["training"], run.tables["pairs"].drop(columns="condition")
    assert training["objective"].unique().tolist() == ["dpo", "kto", "sft", "reward"]
    assert training["learned"].all()
    assert len(pairs) == 4 * len(pairs.drop_duplicates())
    by_condition = select(run.tables["probabilities"], arm="Dem90").groupby("condition")["probability"]
    assert by_condition.agg(tuple).nunique() == 4
    reward_model = run.folder / training["adapter"].iloc[-1]
    with pytest.raises(spiralign.InputError, match="is a reward model"):
        spiralign.audit(f"{tiny_folder}+{reward_model}", survey="practice", out=run.folder / "audit")
