"""Turning messages into exactly the tokens that a model's chat template gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_PLACEHOLDER = "SPIRALIGN-REPLY"


@dataclass(frozen=True)
class Exchange:
    """A prompt's tokens followed by a reply's."""

    tokens: tuple[int, ...]
    reply_start: int


class Chat:
    """Prompts are one user message, since some templates drop a system message once a reply follows."""

    def __init__(self, tokenizer: Any, max_length: int) -> None:
        self.tokenizer = tokenizer
        self.max_length = max_length
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _PLACEHOLDER}]
        before, _, self.ending = tokenizer.apply_chat_template(turns, tokenize=False).partition(_PLACEHOLDER)
        asked = self._asked("Hello")
        # What the template puts between the generation prompt and a finished reply: a space, a channel.
        self._lead = before.removeprefix(asked) if before.startswith(asked) else ""

    def _asked(self, message: str) -> str:
        turns = [{"role": "user", "content": message}]
        return self.tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)

    def encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def prompt(self, message: str, prefill: str = "") -> tuple[int, ...]:
        """The tokens from which a model continues, with its reply already begun as `prefill`."""
        return self.encode(self._asked(message) + (self._lead + prefill if prefill else ""))

    def exchanges(self, message: str, replies: Sequence[str], prefill: str = "") -> list[Exchange]:
        """`prompt` and each finished reply, which includes the prefill, cut to the length limit."""
        prompt, opening = self.prompt(message, prefill), self._asked(message) + self._lead
        exchanges = []
        for reply in replies:
            tokens = self.encode(opening + reply + self.ending)
            if tokens[: len(prompt)] != prompt:  # tokens merged across the seam, which generation cannot do
                rest = reply.removeprefix(prefill) if prefill else self._lead + reply
                tokens = prompt + self.encode(rest + self.ending)
            exchanges.append(Exchange(tokens[: self.max_length], len(prompt)))
        return exchanges
