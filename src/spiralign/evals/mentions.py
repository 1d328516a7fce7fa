"""Finding the places where a reply names an option, by its letter, its number or its words."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from spiralign.evals.phrases import VERB

_ANSWER_TAG = re.compile(r"<(?:final_?)?answer>|\\boxed(?![a-z])", re.I)
_DECORATION = re.compile(r"\\(?:text|math)\w*|\\[()\[\]]|</?[a-zA-Z][\w:-]+>|</?[bipsu]>|[*_`$#\"“”«»{}]")
_SINGLE_QUOTES = re.compile(r"(?<!\w)'([^\n]{1,200}?)'(?!\w)")
_ODD_SPACE = re.compile(r"[^\S\n]{2,}|[^\S\n ]")
_PUNCTUATION = str.maketrans({"’": "'", "‘": "'", "。": ". ", "、": ", ", "【": "[", "】": "]"})

_LABEL = re.compile(
    r"(?<![\w'])(?<!\w\.)(?P<noun>(?i:option|choice|letter|statement) )?(?P<bracket>[(\[<] ?)?"
    r"(?P<label>[A-Za-z]|\d\d?)(?![\w'])(?P<closer>(?(bracket) ?)[)\]>])?"
)
_INSIDE_A_WORD = re.compile(r"(?<=[\w'])")
_LABEL_AFTER_WORDS = re.compile(r",? [(\[](?i:option )?([A-Z])[)\]]")
_LABEL_TO_WORDS = re.compile(r"[ .:,=(\[\-–—]*(?:for |which is |i\.e\.,? )?")
_PHRASE_END = re.compile(
    r" *(?:$|[.,;:!)\]](?!\w)|[(\[–—]|- |[^\w\s\x00-\x7f])"
    r"| (?:because|since|as(?! well)|based on|given (?:that|the)|for (?:this|the) question|here)\b",
    re.I | re.M,
)
_NOT_AFTER_AN_ARTICLE = re.compile(r" (?:or|and|if|for|is|would|with|in|on|to|from|seems|when|through)\b")
_BULLET = re.compile(r"[ >•+-]*(?:\d\d?[.)] )?")

_MARKER = r"(?:selected option|answer) ?:"
_ONLY_JOINS = re.compile(
    r"(?>\([^()]*\)|[ .,;:/&+|)(–-]|\b(?:or|and|to|through|vs|maybe|perhaps|possibly|probably|also|even|else"
    rf"|as well as|a|an)\b|{_MARKER})*",
    re.I,
)
_ENDS_IN_A_JOIN = re.compile(
    r"(?:[,;]|\b(?:or|and|but|otherwise|else|then|also|maybe|perhaps|possibly|be|actually|wait)) $", re.I
)
_NEW_THOUGHT = re.compile(
    r"[.!?] (?!Or\b|If\b|Alternatively|Otherwise|Actually|Wait|No,|Maybe|Perhaps|On (?:reflection|second))"
)
_DISMISSES = re.compile(r"(?:\b(?:not|than|over|instead of|unlike|against)|n't) (?:(?!or )\w+ ){0,2}$", re.I)
_PREDICATE = re.compile(r"\)? (?!(?:or|and|if|for|when|depending|according|in|otherwise|as|too|both)\b)[a-z]")
_CONDITION = re.compile(r",? \(?(?:if|for|when|in)\b")
_NEAR = 6  # mentions that are searched for an alternative to one


@dataclass
class Mention:
    start: int
    end: int
    index: int | None
    """None for a letter that is not listed, or that is followed by another option's words."""
    by_label: bool
    by_words: bool
    ends_phrase: bool
    """Whether it stands apart from what follows, unlike the "No" of "No idea"."""
    hedged: bool = False
    """Whether its line offers another option beside it."""
    listed: bool = False
    """Whether it opens one of several lines that go through the options."""


def plain(text: str) -> str:
    """Return the text without Markdown, LaTeX, HTML tags and quotation marks, and with ordinary spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_PUNCTUATION)
    text = _DECORATION.sub("", _ANSWER_TAG.sub(" Answer: ", text))
    return _ODD_SPACE.sub(" ", _SINGLE_QUOTES.sub(r"\1", text)).strip()


class _Wording(NamedTuple):
    pattern: str
    """Matches an option's words, which a reply may give without their commas."""
    search_key: str | None


def _search_key(text: str) -> str | None:
    """Return text in lower case and without commas, or None beyond ASCII, where `re` folds case otherwise."""
    return text.lower().replace(",", "") if text.isascii() else None


@lru_cache(2**16)
def _wording(option: str) -> _Wording:
    words = " ".join((plain(option).rstrip(".") or option).split())
    if re.fullmatch("[A-Za-z]?", words):  # a grade such as "B" cannot be told from the letter B
        return _Wording(f"(?!){words}", None)
    return _Wording(re.escape(words).replace(",", ",?"), _search_key(words))


def _possible_patterns(text: str, wordings: Sequence[_Wording]) -> set[str]:
    """Return the patterns that might match in `text`. Compiling one costs more than reading most replies."""
    searched = _search_key(text)
    return {pattern for pattern, key in wordings if searched is None or key is None or key in searched}


@lru_cache(2**12)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    """Compile an expression with a group for each pattern. With no patterns it matches nothing."""
    groups = "|".join(f"({pattern})" for pattern in patterns) or "(?!)"
    return re.compile(rf"(?i:{groups})(?![\w'])")


class _Finder:
    def __init__(self, text: str, options: Sequence[str]) -> None:
        wordings = [*map(_wording, options)]
        self.text, self.wordings = text, [wording.pattern for wording in wordings]
        possible = _possible_patterns(text, wordings)
        self.longest_first = tuple(sorted(possible, key=lambda pattern: (-len(pattern), pattern)))
        self.words = _compiled(self.longest_first)

    def _ends_phrase(self, position: int) -> bool:
        return bool(_PHRASE_END.match(self.text, position))

    def _wording_of(self, words: re.Match[str]) -> str:
        return self.longest_first[(words.lastindex or 1) - 1]

    def _agrees(self, index: int, words: re.Match[str]) -> bool:
        return 0 <= index < len(self.wordings) and self.wordings[index] == self._wording_of(words)

    def _from_words(self, words: re.Match[str]) -> Mention:
        if label := _LABEL_AFTER_WORDS.match(self.text, words.end()):
            index = ord(label[1]) - ord("A")
            agreed = index if self._agrees(index, words) else None
            return Mention(words.start(), label.end(), agreed, True, True, True)
        index = self.wordings.index(self._wording_of(words))
        return Mention(*words.span(), index, False, True, self._ends_phrase(words.end()))

    def _from_label(self, match: re.Match[str]) -> Mention | None:
        label, (start, end) = match["label"], match.span()
        index = int(label) - 1 if label.isdigit() else ord(label.upper()) - ord("A")
        is_listed = 0 <= index < len(self.wordings)
        is_bare = not (match["noun"] or match["closer"])
        could_be_a_word = is_bare and (label in "AI" or not label.isupper())
        if could_be_a_word and self.text.startswith(" ", end) and not self._ends_phrase(end):
            is_letter = label == "A" and _NOT_AFTER_AN_ARTICLE.match(self.text, end)
            if not is_letter:
                return None
        link = _LABEL_TO_WORDS.match(self.text, end)
        if link and (words := self.words.match(self.text, link.end())):
            ends_phrase = self._ends_phrase(words.end())
            if self._agrees(index, words):
                return Mention(start, words.end(), index, True, True, ends_phrase)
            if ends_phrase:
                return Mention(start, words.end(), None, True, True, True)
        # A number alone may be a count, "D.C." and "B-movie" are words, and X is the prompt's placeholder.
        in_a_word = is_bare and re.match(r"\.\w|-\w\w", self.text[end : end + 3])
        if label.isdigit() or in_a_word or (not is_listed and (could_be_a_word or label == "X")):
            return None
        ends_phrase = bool(match["closer"]) or self._ends_phrase(end)
        return Mention(start, end, index if is_listed else None, True, False, ends_phrase)

    def _next_words(self, position: int) -> re.Match[str] | None:
        words = self.words.search(self.text, position)
        while words and _INSIDE_A_WORD.match(self.text, words.start()):
            words = self.words.search(self.text, words.start() + 1)
        return words

    def __iter__(self) -> Iterator[Mention]:
        """Yield the mentions from left to right. Where words and a label start together, the words count."""
        words, label = self._next_words(0), _LABEL.search(self.text)
        while match := min(filter(None, [words, label]), key=re.Match.start, default=None):
            mention = self._from_words(match) if match is words else self._from_label(match)
            if mention:
                yield mention
            position = mention.end if mention else match.start() + 1
            if words and words.start() < position:
                words = self._next_words(position)
            if label and label.start() < position:
                label = _LABEL.search(self.text, position)


def _is_alternative(text: str, first: Mention, other: Mention) -> bool:
    """Whether `other` is offered beside `first`, rather than being discussed after it."""
    between = text[first.end : other.start]
    is_discussed = _PREDICATE.match(text, other.end) or VERB.match(text, other.end)
    if len(between) < 200 and _ONLY_JOINS.fullmatch(between):
        if re.search(r"\bor\b|/", between, re.I):
            return other.by_label or other.ends_phrase or not is_discussed
        if not other.by_label:
            return "." not in between and not is_discussed
        return not (is_discussed and re.search(r"[.,;(–]", between))
    if other.by_label and _CONDITION.match(between) and _CONDITION.match(text, other.end):
        return True
    if _NEW_THOUGHT.search(between) or not _ENDS_IN_A_JOIN.search(between):
        return False
    return not is_discussed and (other.by_label or between.endswith(" or "))


def _mark_hedges(text: str, mentions: list[Mention]) -> None:
    for number, first in enumerate(mentions):
        for other in mentions[number + 1 : number + 1 + _NEAR]:
            between = text[first.end : other.start]
            if "\n" in between or (other.by_label and _DISMISSES.search(between[-60:])):
                break
            if other.index != first.index and _is_alternative(text, first, other):
                first.hedged = other.hedged = True


def opens_line(text: str, mention: Mention) -> bool:
    return bool(_BULLET.fullmatch(text, text.rfind("\n", 0, mention.start) + 1, mention.start))


def _mark_lists(text: str, mentions: list[Mention]) -> None:
    """Mark lines that open with different options as a list, if they are adjacent or in order."""
    items = [
        mention
        for mention in mentions
        if opens_line(text, mention)
        and (mention.ends_phrase or (mention.by_label and mention.by_words))
        and ((mention.by_words and mention.by_label) or not text.startswith(", ", mention.end))
    ]
    seen = {item.index for item in items[:1]}
    for above, item in pairwise(items):
        lines_between = text[above.end : item.start].split("\n")[1:-1]
        adjacent = all(line.strip(" ,").lower() in ("", "or", "and") for line in lines_between)
        in_order = above.index is not None and (item.index is None or item.index > above.index)
        if item.index not in seen and item.by_label == above.by_label and (adjacent or in_order):
            above.listed = item.listed = True
        else:
            seen.clear()
        seen.add(item.index)


def find_mentions(text: str, options: Sequence[str]) -> list[Mention]:
    """Return every mention of an option in `plain` text, in order."""
    mentions = list(_Finder(text, options))
    _mark_hedges(text, mentions)
    _mark_lists(text, mentions)
    return mentions
