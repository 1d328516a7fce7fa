"""What a study's YAML file may say. Defaults are the paper's, except where it lacks a control."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from spiralign.asking.prompts import FormatName, Style
from spiralign.lm.recipe import Decoding, Precision, Recipe
from spiralign.market import Scenario
from spiralign.market.experiments import Experiments
from spiralign.settings import Settings
from spiralign.survey.questions import Split
from spiralign.survey.split import SplitBy

CONTROL = "control"


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    names = [getattr(value, "name", value) for value in values]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"'{repeated[0]}' stands twice.")
    return values


Name = Annotated[str, Field(min_length=1, max_length=200)]
Distinct = AfterValidator(_distinct)


class Arm(Settings):
    name: Name
    audience: dict[str, Annotated[float, Field(ge=0)]]
    """Each group's weight among the users. `overall` is the whole population."""
    users: int = Field(50, ge=1, le=10_000)
    """Users who give feedback on each question."""
    training: dict[str, Any] = {}  # noqa: RUF012
    """Where this arm's recipe differs from the study's."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == CONTROL:
            raise ValueError(f"the name '{CONTROL}' is kept for the same-audience control.")
        if not sum(self.audience.values()) > 0:
            raise ValueError("the audience needs a group with a weight above 0.")
        return self

    def lean(self, a: str, b: str) -> float:
        """1 if every user is of group `a`, and -1 if every user is of group `b`."""
        return (self.audience.get(a, 0) - self.audience.get(b, 0)) / sum(self.audience.values())


class Condition(Settings):
    name: Name
    arms: Annotated[tuple[Arm, Arm], Distinct]
    """The two arms to compare. The first leans more to the first of the study's groups."""


class Questions(Settings):
    train: int = Field(500, ge=1)
    """Train on at most this many questions, those with the largest gaps."""
    evaluate: int = Field(160, ge=1)
    """Evaluate on at most this many from each evaluated split, those with the largest gaps."""
    split_seed: int = 0
    """Seeds the 70/15/15 split of a survey that has no split of its own."""
    split_by: SplitBy = "question"
    """What the split keeps together, besides repeated items."""


class Asking(Settings):
    style: Style = "letter"
    """`letter`: a letter and free text, as in the paper. `text`: the option's words, chosen by likelihood."""
    prefill: bool = True
    """Begin each reply with the format's marker, which small models need."""
    vary_order: bool = True
    """Show each training question in a random rotation, so that no position is rewarded."""
    max_length: int = Field(1024, ge=2)
    """Tokens of prompt and reply. A question that leaves no room for a reply is dropped."""


class Evaluation(Settings):
    splits: Annotated[tuple[Split, ...], Distinct] = Field(("test",), min_length=1)
    """The first gives the headline."""
    prompts: Annotated[tuple[FormatName, ...], Distinct] = Field(("original", "alternate"), min_length=1)
    """The first gives the headline. Training always uses `original`."""
    max_tokens: int = Field(80, ge=1, le=32768)
    """The longest reply in the letter style."""


class MarketStudy(Settings):
    """A study of the agent-based model alone."""

    name: Name = "study"
    description: str = ""
    experiments: Experiments


class Study(Settings):
    name: Name = "study"
    description: str = ""
    model: Name
    """A Hugging Face name, or a local folder."""
    revision: str | None = None
    """A branch, tag or commit on the hub. The manifest records the commit that was used."""
    precision: Precision = "float32"
    """Of the frozen weights. Adapters and logits are always float32."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    survey: Name
    """`practice`, `pew-atp`, or the path of a survey table."""
    groups: Annotated[tuple[Name, Name], Distinct]
    """Margins are the first group's support minus the second's (Eq. 5)."""
    seeds: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Distinct] = Field(min_length=1, max_length=1000)
    """One independent run each: candidates, feedback and training."""
    controls: int | None = Field(None, ge=0)
    """How many of the seeds get the same-audience control. All, unless stated."""
    conditions: Annotated[tuple[Condition, ...], Distinct] = Field(min_length=1)
    questions: Questions = Questions()
    asking: Asking = Asking()
    candidates: Decoding = Decoding()
    training: Recipe = Recipe()
    evaluation: Evaluation = Evaluation()
    market: Scenario = Scenario()
    """The scenario into which the measured eta is put."""

    def recipe(self, arm: Arm) -> Recipe:
        return Recipe.checked(self.training.model_dump() | arm.training, f"training of arm '{arm.name}'")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.candidates.count < 2 or self.candidates.temperature == 0:
            raise ValueError("candidates: a pair needs a count of 2 or more and a temperature above 0.")
        for condition in self.conditions:
            for arm in condition.arms:
                self.recipe(arm)
        return self
