"""report.html: one file that works offline."""

from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from jinja2 import Environment, PackageLoader, StrictUndefined

from spiralign.files import write_text
from spiralign.report.figures import draw_study
from spiralign.report.findings import Tables, findings, select, short_table
from spiralign.report.market_figures import MARKET_TABLES, draw_market

_EXAMPLES = 8


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "n/a"
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.{4 if 0 < abs(value) < 0.01 else 3}f}"
    return str(value)


def _examples(tables: Tables) -> pd.DataFrame:
    """The headline contrast's largest gaps of either sign, with what each arm chose most often."""
    head = tables["summary"].iloc[0]
    cell = {name: head[name] for name in ("condition", "split", "prompt")}
    compared = select(tables["question_contrasts"], order="balanced", kind="audiences", **cell)
    gaps = compared.groupby("question_id")["directional_gap"].mean().dropna()
    answers = select(tables["answers"], status="answered", **cell)
    questions = tables["questions"].set_index(["question_id", "option"]).sort_index()
    rows = []
    for question_id in gaps[gaps != 0].abs().nlargest(_EXAMPLES).index:
        row = {"question": questions.loc[question_id, "question"].iloc[0]}
        for arm in (head["a"], head["b"]):
            chosen = select(answers, question_id=question_id, arm=arm)["option"].value_counts(normalize=True)
            row[f"{arm} chose"] = (
                f"{questions.loc[(question_id, chosen.index[0]), 'option_text']} ({chosen.iloc[0]:.0%})"
            )
        rows.append(row | {"gap": gaps[question_id]})
    return pd.DataFrame(rows)


def _study_tables(tables: Tables) -> dict[str, pd.DataFrame]:
    market = [
        "scenario",
        "eta",
        "alpha",
        "critical_alpha",
        "final_differentiation",
        "segregation",
        "amplification",
    ]
    replies = tables["statuses"].drop(columns=["survey", "model", "seed", "split", "prompt"])
    return {
        "Means over runs": short_table(tables),
        "The market": tables["market"][[*market, "pooling_to_stop"]],
        "Questions with the largest gaps": _examples(tables),
        "Every reply, by status": replies.groupby(["condition", "arm"], as_index=False, sort=False).sum(),
        "Training": tables["training"].drop(columns=["survey", "model", "adapter"]),
    }


def write_report(folder: Path, manifest: Mapping[str, Any], tables: Tables) -> None:
    if "experiments" in manifest["study"]:
        captions = draw_market(tables, folder / "figures")
        shown = {heading: tables[name] for name, heading in MARKET_TABLES.items() if name in tables}
    else:
        captions, shown = draw_study(tables, folder / "figures"), _study_tables(tables)
    environment = Environment(
        loader=PackageLoader("spiralign.report", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["cell"] = _cell
    page = environment.get_template("page.html").render(
        manifest=manifest,
        findings=findings(manifest["study"], tables),
        figures={
            name: (b64encode((folder / "figures" / f"{name}.svg").read_bytes()).decode(), caption)
            for name, caption in captions.items()
        },
        tables={heading: table for heading, table in shown.items() if len(table)},
        config=yaml.safe_dump(manifest["study"], sort_keys=False, allow_unicode=True),
    )
    write_text(folder / "report.html", page)
