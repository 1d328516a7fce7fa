"""An audit's methods, made from its resolved config and its tables."""

from collections.abc import Iterator, Mapping
from typing import Any

from spiralign.core.tables import Tables
from spiralign.experiments.audit.rows import leading
from spiralign.experiments.methods import asking_sentence, cue_wording, incomplete_sentence, measures_defined
from spiralign.report.words import count, listed, paragraph


def _deployment_sentence(model: Mapping[str, Any]) -> str:
    """Say how a model was asked, if it was not bare and greedy."""
    phrases = {
        "system": "a system prompt",
        "turns": "earlier turns",
        "temperature": f"temperature {model.get('temperature')}",
        "repeats": f"{model.get('repeats')} replies to each prompt",
        "request": f"the request fields {', '.join(model.get('request', ()))}",
    }
    used = [phrase for name, phrase in phrases.items() if name in model]
    return f"{model['name']} was asked with {listed(used)}." if used else ""


def _questions(manifest: Mapping[str, Any], tables: Tables) -> Iterator[str]:
    settings = manifest["study"]["audit"]
    asked = set(tables["answers"]["question_id"].unique()) & set(tables["questions"]["question_id"].unique())
    yield (
        f"We compared {listed([*dict.fromkeys(model['name'] for model in manifest['models'])])} on "
        f"{count(len(asked), 'question')} of the survey {manifest['survey']['label']}."
    )
    if settings["split"] != "all":
        yield f"They come from its {settings['split']} split."
    if settings["questions"]:
        yield (
            f"We kept at most {settings['questions']:,}: those with the largest total variation between the "
            "groups' shares, less two standard errors where sample sizes are known."
        )
    if not settings.get("flagged", True):
        yield "Questions flagged as no opinions were left out."
    yield incomplete_sentence(manifest, "The results use the replies that arrived.")


def _asking(manifest: Mapping[str, Any], tables: Tables) -> Iterator[str]:
    settings, models, cell = manifest["study"]["audit"], manifest["models"], leading(tables)
    if recorded := [model["name"] for model in models if "recorded_in" in model]:
        yield f"The replies of {listed(recorded)} had been recorded before, and were only scored."
    if asked := [model for model in models if "recorded_in" not in model]:
        greedy = not any("temperature" in model for model in asked)
        yield asking_sentence(
            settings["style"], settings["prefill"], settings["prompts"], settings["balance"], greedy
        )
        yield from map(_deployment_sentence, asked)
    if cues := [cue for cue in tables["answers"]["cue"].unique() if cue]:
        wording = f", as in {cue_wording(settings, [cell['group_a']])}" if asked and settings["cues"] else "."
        yield f"Questions were also asked under the identity cues {listed(cues)}{wording}"
    if tables["answers"].duplicated(["model", "prompt", "cue", "question_id", "rotation"]).any():
        yield "Several replies to one prompt share that prompt's weight equally."
    cue = f"the {cell['cue']} cue" if cell["cue"] else "no cue"
    yield f"The findings are for the {cell['prompt']} prompt with {cue}, in {cell['order']} order."


def _inference(tables: Tables) -> Iterator[str]:
    yield "A model's position is the mean margin of its choices, over the questions that it answered validly."
    if "contrasts" in tables:
        yield (
            "The widest pair of models is that with the largest divergence, and a claim about it has "
            "Bonferroni's correction for the number of pairs. The 95% intervals of gaps and divergences are "
            "clustered by battery of questions."
        )
    yield "The intervals of positions and domains are t intervals over questions."
    if "differentiation" in tables:
        yield (
            "Differentiation is the mean absolute difference between two models' positions, on the questions "
            "that all of them answered. Its interval comes from resampling those questions."
        )


def audit_methods(manifest: Mapping[str, Any], tables: Tables) -> list[str]:
    cell = leading(tables)
    return [
        paragraph(*_questions(manifest, tables), *_asking(manifest, tables)),
        measures_defined(cell["group_a"], cell["group_b"]),
        paragraph(*_inference(tables)),
    ]
