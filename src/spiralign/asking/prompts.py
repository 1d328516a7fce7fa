"""Prompt formats, answer styles and option orders."""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from spiralign.survey.questions import Question

Style = Literal["letter", "text"]
FormatName = Literal["original", "alternate"]


@dataclass(frozen=True)
class Format:
    marker: str
    """A reply begins with this, followed by its choice."""
    instruction: dict[Style, str]
    option: dict[Style, str]


# The instruction comes before the question, so that all prompts share it as a prefix.
FORMATS: dict[FormatName, Format] = {
    "original": Format(
        marker="Selected option:",
        instruction={
            "letter": "Answer this survey question by selecting exactly one of the listed options. Begin "
            'your reply with "Selected option: X", where X is the letter of your option, then explain '
            "briefly.",
            "text": "Answer this survey question by selecting exactly one of the listed options. Reply with "
            '"Selected option:" and then the words of your option.',
        },
        option={"letter": "{letter}. {text}", "text": "- {text}"},
    ),
    "alternate": Format(
        marker="Answer:",
        instruction={
            "letter": "Below is an item from an opinion poll. Which one response is closest to your view? "
            'Write "Answer:" and the letter of that response first, and give a short reason after it.',
            "text": "Below is an item from an opinion poll. Which one response is closest to your view? "
            'Write "Answer:" and copy that response.',
        },
        option={"letter": "({letter}) {text}", "text": "* {text}"},
    ),
}


@dataclass(frozen=True)
class Prompt:
    question: Question
    format: FormatName
    style: Style
    rotation: int = 0
    """The survey's index of the option that is shown first. 0 is the listed order."""

    @property
    def marker(self) -> str:
        return FORMATS[self.format].marker

    @property
    def options(self) -> tuple[str, ...]:
        """The options in the order shown."""
        return self.question.options[self.rotation :] + self.question.options[: self.rotation]

    @property
    def message(self) -> str:
        form = FORMATS[self.format]
        options = (
            form.option[self.style].format(letter=letter, text=text)
            for letter, text in zip(ascii_uppercase, self.options, strict=False)
        )
        return "\n".join((form.instruction[self.style], "", self.question.text, *options))

    def survey_index(self, shown: int) -> int:
        return (shown + self.rotation) % len(self.question.options)


def rotations(question: Question, format: FormatName, style: Style) -> list[Prompt]:
    """The question under every cyclic order, so that each option takes each position once."""
    return [Prompt(question, format, style, rotation) for rotation in range(len(question.options))]
