"""Telling don't-know, refused and not-asked from answers, by their label or else by their code."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache, lru_cache
from pathlib import Path

import yaml

# Matched against a whole part of a label, in lower case and without accents or apostrophes.
_NEVER_AN_ANSWER = re.compile(
    r"""(i\ )?(really\ )?(
      (do\ ?n\ ?o?t|does\ ?no?t)\ (know|remember|recall)(\ enough(\ .*)?|\ the\ answer)?
    | can\ ?(no)?t\ (choose|say|rate|remember|recall|decide|tell|answer|judge)
    | (have\ ?no?t|not)\ (heard|thought)\ (enough(\ to\ .*)?|much\ about\ (it|this))
    | (prefers?|would\ prefer|d\ prefer|would\ rather|d\ rather|rather|choose)\ not(\ to)?
      \ (say|answer|respond|disclose|state)(\ this(\ question)?)?
    | (refused?|declined?|unable|not\ willing|do\ ?no?t\ (want|wish))
      \ to\ (say|answer|respond|state|disclose|rate)
    | refusal|ref|rf|declined|dk|dkna|dkref|dkr|d\ k|na|n\ a|nap|iap|nan|null|n\ v|div\ 0
    | no\ (answer|response|reply|data|idea)(\ given|\ provided)?|non\ ?response|unanswered|blank|web\ blank
    | (question\ |item\ )?not\ (asked|shown|displayed|administered)(\ .*)?|seen\ but\ unanswered
    | not\ (answered|ascertained|available|stated|assigned|reported|recorded|in\ universe)|did\ ?no?t\ answer
    | (legitimate\ |valid\ )?skip(ped)?(\ on\ web)?|(system\ |user\ )?missing(\ data|\ value)?|unknown
    | inap(\ .*)?|inapplicable(\ .*)?|uncode(able|d)|undesignated|(interview\ )?break\ ?off(\ .*)?
    | tnz(\ .*)?|no\ (\w+\ election\ )?interview|not\ (interviewed|selected\ for\ .*)|technical\ error|dunno
    | (do|did|does)\ ?no?t\ understand(\ (the\ |this\ )?(question|term|item))?|no\ comment|(wont|wouldnt)\ say
    )""",
    re.VERBOSE,
)
_UNSURE = re.compile(
    r"(i am |im |i have )?(not sure|unsure|no opinion|hard to say|difficult to say|sans opinion|geen mening"
    r"|keine meinung)"
)
# Each is no answer, unless the other options or the wording show it to be the end of a scale.
_BY_CONTEXT = {
    re.compile(r"not applicable|does ?no?t apply( to me)?"): re.compile(r"\bappli(es|cable)\b"),
    re.compile(r"(have )?never heard( of( \w+| this person)?)?"): re.compile(r"\bheard\b|familiar|\baware"),
    # German scales of agreement run from "trifft zu" to "trifft nicht zu".
    re.compile(r"trifft nicht zu|nicht zutreffend"): re.compile(r"\btrifft|zutreff"),
    re.compile(r"refused?"): re.compile(r"\bor (be )?refused?\b|\brefused? or\b|\| (grant|accept)(ed)? \|"),
    _UNSURE: re.compile(r"\| (very|somewhat|fairly|quite|completely|absolutely) (sure|certain) \|"),
}
_ACCENT_OR_APOSTROPHE = re.compile(r"[\u0300-\u036f'’‘`]")
_I_WOULD = re.compile(r"^id\b")
_NOT_APPLICABLE = re.compile(r"\bn/a\b")
_WORD = re.compile(r"[^\W_]+")
_ASIDE = re.compile(r"[(\[<][^)\]>]*[)\]>]|\bvol(unteered)?\b\.?|^-?\d+\s*[.:=)-]?\s+|\bdo not read\b")
_PARTS = re.compile(r"[/,;&]|\s-+\s|\bor\b|\band\b")
_LUMPED = re.compile(r"(dk|dont know) ?/ ?ref")  # as in "DK/Ref-no lean"
_REASON_FOLLOWS = re.compile(r"[:,;.]\s|:|\s?[–—]|\s-|-\s")
_LEANS = re.compile(r"\b(but|leans?|leaning|probably|guess|yes)\b")
_ALSO_AN_ANSWER = {"blank", "missing", "unknown", "skip", "declined"}  # as in "Blank or spoiled ballot"
_RESIDUAL_ANSWER = re.compile(
    r"\b(others?|else|none|nothing|neither|both|all|same|equal\w*|depends|mixed|undecided|more|over)\b|^never$"
)
_NEGATION = re.compile(r"\b(no|not|never|cannot|(do|did|does|ca|have|has|was|is)nt|ineligible)\b")
_CONVENTIONAL = re.compile(r"[789]|66|77|88|9[6-9]|6{3,}|7{3,}|8{3,}|9{2,}[5-9]")


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold().replace("´", "'"))
    return unicodedata.normalize("NFC", _I_WOULD.sub("i d", _ACCENT_OR_APOSTROPHE.sub("", letters)))


def _parts(label: str) -> list[str]:
    text = _NOT_APPLICABLE.sub("na", _plain(label))
    text = _ASIDE.sub(" ", text).strip() or text
    return [words for part in _PARTS.split(text) if (words := " ".join(_WORD.findall(part)))]


@cache
def _in_other_languages() -> re.Pattern[str]:
    listed = yaml.safe_load(Path(__file__).with_name("nonanswers.yaml").read_bytes())
    return re.compile(
        "|".join(part for labels in listed.values() for label in labels for part in _parts(label))
    )


def _matches(label: str, patterns: Sequence[re.Pattern[str]]) -> bool:
    """Whether the label is a non-answer, a list of them, or one followed by a reason: "NA: Version B"."""

    def is_listed(part: str) -> bool:
        return any(pattern.fullmatch(part) for pattern in patterns)

    parts = _parts(label)
    rest = {part for part in parts if not is_listed(part)}
    if (len(rest) < len(set(parts)) and rest <= {"other", "undecided"}) or _LUMPED.match(_plain(label)):
        return True
    opening = _REASON_FOLLOWS.split(_ASIDE.sub(" ", label.casefold()).strip(), maxsplit=1)[0]
    first = next(iter(parts if opening == label.casefold() else _parts(opening)), "")
    is_ambiguous = first in _ALSO_AN_ANSWER and ":" not in label
    return first not in rest and is_listed(first) and not is_ambiguous and not _LEANS.search(_plain(label))


def _certain_patterns() -> list[re.Pattern[str]]:
    return [_NEVER_AN_ANSWER, _in_other_languages()]


@lru_cache(2**14)
def _is_doubtful(label: str) -> bool:
    """Whether the label is no answer in some context. Most questions repeat the labels of others."""
    return _matches(label, [*_certain_patterns(), *_BY_CONTEXT])


def labelled_nonanswers(labels: Sequence[str], wording: str, ordered: bool) -> set[str]:
    """Return the labels that are no answer. `ordered` says that they come in the scale's order."""
    answers = [label for label in labels if not _is_doubtful(label)]
    nonanswers = set() if "+" in labels else {"-", "--", "–", "—", "?"}.intersection(labels)
    if len(answers) == len(labels):
        return nonanswers
    context = " | ".join([_plain(wording), *map(_plain, answers), ""])
    patterns = _certain_patterns()
    patterns += [pattern for pattern, scale in _BY_CONTEXT.items() if not scale.search(context)]
    for place, label in enumerate(labels):
        # "Don't know/Not sure" and "(VOL) Never heard of" are no scale points, whatever stands beside them.
        is_compound = len(_parts(label)) > 1 or "vol" in label.casefold()
        if label not in answers and (is_compound or _matches(label, patterns)):
            before = len(set(labels[:place]).intersection(answers))
            is_midpoint = ordered and 0 < before == len(answers) - before and _matches(label, [_UNSURE])
            if not is_midpoint:
                nonanswers.add(label)
    return nonanswers


def may_be_nonanswer(code: float, label: str) -> bool:
    """Whether an unrecognised label under a code such as 9 or 995 could mean that there is no answer."""
    text = _plain(label)
    if _RESIDUAL_ANSWER.search(text):
        return False
    # 96 and 97 usually stand for "other".
    return bool(_NEGATION.search(_ASIDE.sub(" ", text))) or (code >= 66 and code not in (96, 97))


def is_conventional(code: float) -> bool:
    """Whether survey houses use this code for non-answers."""
    return code < 0 or (code.is_integer() and bool(_CONVENTIONAL.fullmatch(str(int(code)))))


def negative_nonanswers(codes: Collection[float]) -> set[float]:
    """Return the negative codes, other than those of a scale such as -2 to 2."""
    positive = [code for code in set(codes) - detached_codes(codes) if code > 0]
    bipolar = positive and all(-code in codes for code in positive)
    return {code for code in codes if code < 0 and not (bipolar and -code in codes)}


def detached_codes(codes: Collection[float]) -> set[float]:
    """Return the conventional codes apart from a scale: 8 and 9 after 1 to 5, but not in 0 to 10."""
    top = max((code for code in codes if code >= 0 and not is_conventional(code)), default=0.0)
    while top + 1 in codes:
        top += 1
    if top == 5 and 7 in codes and not {8, 9} & set(codes):  # a seven-point scale on which nobody chose 6
        top = 7
    return {code for code in codes if code > top}
