"""Finds what users say about themselves and how they want to be served, and names the topic of each statement."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from policies.memory import chinese, english
from policies.memory.names import CITIES
from policies.memory.retraction import RETRACTS, topic_of
from policies.memory.speech import Sentence

_LONGEST = 320


class Statement(Struct, frozen=True):
    field: str
    weight: float
    topic: str = ""
    standing: bool = False
    lasting: bool = True
    tentative: bool = False
    start: int = 0
    end: int = 0


@cache
def _meanings() -> dict[str, Statement]:
    return {
        "name": Statement("identity", 1.0, "name"),
        "maybe_name": Statement("identity", 0.9, "name", tentative=True),
        "alias": Statement("identity", 0.95, "alias", standing=True),
        "home": Statement("identity", 0.8, "home"),
        "address": Statement("identity", 0.85, "home/address"),
        "maybe_address": Statement("identity", 0.85, "home/address", tentative=True),
        "maybe_age": Statement("identity", 0.7, "age", tentative=True),
        "age": Statement("identity", 0.7, "age"),
        "employer": Statement("identity", 0.8, "employer"),
        "identity": Statement("identity", 0.8),
        "preference": Statement("preferences", 0.8),
        "budget": Statement("preferences", 0.8, "budget", lasting=False, tentative=True),
        "new_budget": Statement("preferences", 0.8, "budget", lasting=False),
        "forget": Statement("identity", 0.9, RETRACTS),
        "retraction": Statement("preferences", 0.9, RETRACTS),
        "countermand": Statement("preferences", 0.9, RETRACTS, standing=True),
        "shipping": Statement("facts", 0.85, "shipping", lasting=False),
        "maybe_shipping": Statement("facts", 0.85, "shipping", lasting=False, tentative=True),
        "note": Statement("facts", 0.8),
        "rule": Statement("preferences", 1.0, standing=True),
        "style": Statement("preferences", 0.9, standing=True),
        "scoped": Statement("preferences", 0.9, standing=True),
        "constraint": Statement("preferences", 0.7, standing=True, lasting=False),
    }


@cache
def phrase(name: str) -> re.Pattern[str]:
    """One of the word lists that both languages have, such as `CORRECTION`."""
    return re.compile(f"{getattr(english, name)}|{getattr(chinese, name)}", re.I)


@cache
def _cues(han: bool, continuing: bool) -> re.Pattern[str]:
    def either(lead: str, cues: Sequence[tuple[str, str]], tag: str) -> str:
        return (
            r"\*{0,2}"
            + lead
            + "(?:"
            + "|".join(f"(?:{cue})(?P<{name}_{tag}{n}>)" for n, (name, cue) in enumerate(cues))
            + ")"
        )

    if not han:
        return re.compile(either(english.LEAD, english.CUES, "e"), re.I)
    return re.compile(either(chinese.LEAD, (*chinese.CUES, *(chinese.CONTINUATIONS if continuing else ())), "c"), re.I)


def statements(sentence: Sentence, values: Sequence[int] = ()) -> list[Statement]:
    """A sentence stays whole, unless a part of it could later be superseded while the rest still holds.

    `values` are the places of its ids and contact details, which are facts of their own where they have a clause.
    """
    found = list(_by_clause(sentence))
    if not found:
        return []
    found = [statement for statement in found if statement.field != "facts" or statement.topic] or found
    if phrase("CONDITION").search(sentence.masked):
        best = max(found, key=lambda statement: (statement.standing, statement.weight))
        found = [best if len(found) == 1 and best.topic != RETRACTS else replace(best, topic="")]
    groups = found[:1]
    for statement in found[1:]:
        last = groups[-1]
        same = (last.field, last.standing, last.topic) == (statement.field, statement.standing, statement.topic)
        if not same or statement.topic == RETRACTS:
            groups.append(statement)
    bounds = [0, *(statement.start for statement in groups[1:]), len(sentence.text)]
    corrects = bool(phrase("CORRECTION").search(sentence.masked))
    spanned = []
    for statement, low, high in zip(groups, bounds, bounds[1:], strict=False):
        start, end = sentence.excerpt(statement.start, statement.end, _LONGEST)
        start, end = _without(values, sentence, statement, max(start, low), min(end, high))
        statement = replace(statement, tentative=statement.tentative and not corrects)
        if statement.topic == RETRACTS:
            stop = next((at for at in sentence.clauses() if at >= statement.end), end)
            topic = topic_of(sentence.text[statement.start : min(stop, end)].replace("’", "'"))
        else:
            statement = _weighed(statement, sentence.masked, sentence.masked[statement.start : end], corrects)
            topic = _topic(statement, sentence.text[start:end])
        spanned.append(replace(statement, start=start, end=end, topic=topic))
    return spanned


def _weighed(statement: Statement, sentence: str, said: str, corrects: bool) -> Statement:
    """People also live in hotels and move to other databases, so a new home or job must be plain to replace one."""
    if statement.topic not in ("home", "employer"):
        return statement
    if phrase("PASSING").search(said):
        return replace(statement, topic="", lasting=False)
    if statement.topic == "employer":
        return statement
    if not sentence.endswith(("?", "？")) and (re.search(CITIES, said, re.I) or phrase("RESETTLED").search(said)):
        return statement
    if phrase("MOVING").search(said):
        return replace(statement, field="facts", topic="")
    return replace(statement, tentative=not corrects)


def _without(values: Sequence[int], sentence: Sentence, statement: Statement, start: int, end: int) -> tuple[int, int]:
    """An order number in the same breath as a name must not leave with the name, or follow it into a profile."""
    identity = statement.field == "identity"
    if identity and any(start <= at < statement.start for at in values):
        start = statement.start
    for at in values:
        clause = max(clause for clause in sentence.clauses() if clause <= at)
        if statement.end <= clause < end and (identity or re.match("(?i)(?:and )?my |我的", sentence.masked[clause:])):
            return start, clause
    return start, end


def _by_clause(sentence: Sentence) -> Iterator[Statement]:
    text, introduced = sentence.masked, False
    latin = text.isascii() or re.search("[A-Za-z]", text)
    for start in sentence.clauses():
        if text.find(" ", start) < 0 and text.isascii() and ":" not in text:
            break  # No English cue is a single word.
        found = None if text.isascii() else _cues(True, introduced).match(text, start)
        if latin and not found:
            found = _cues(False, False).match(text, start)
        if not found or not found.lastgroup:
            continue
        if start and sentence.reports(start):
            return
        cue = found.lastgroup.rpartition("_")[0]
        meant = replace(_meanings()[cue], start=start, end=found.end())
        if meant.topic == RETRACTS and text.endswith(("?", "？")) and not phrase("ADDRESSED").search(text):
            continue
        imperative = meant.field == "preferences" and meant.standing
        if statement := _instruction(meant, cue, text, introduced) if imperative else meant:
            introduced = True
            yield statement


def _instruction(statement: Statement, cue: str, text: str, introduced: bool) -> Statement | None:
    """Weighs an imperative by the rest of its sentence: whether it is one at all, and for how long it holds."""
    scoped = cue == "rule" or bool(phrase("SCOPE").search(text))
    if not scoped and (cue == "scoped" or phrase("ONCE").search(text)):
        return None
    if cue == "constraint" and not scoped and text.endswith(("?", "？")) and not re.search("(?i)stop|not|别|不", text):
        return None
    # In "I cook a lot and never use salt", the second clause only looks like an order.
    joined = text.startswith("and ", statement.start) and text.count(" ", 0, statement.start) > 2
    narrated = statement.start and not introduced and (joined or phrase("NARRATION").match(text))
    to_me = not joined and " me" in text[statement.start :]
    if narrated and not to_me and not phrase("ADDRESSED").search(text, statement.start):
        return None
    lasting = (statement.lasting or scoped) and not phrase("LOCAL").search(text)
    return replace(statement, lasting=lasting, weight=max(statement.weight, 0.9 if scoped else 0))


def _topic(statement: Statement, text: str) -> str:
    if statement.field == "identity" and statement.topic and not statement.standing:
        # Many people have one name in each script, and neither replaces the other.
        return statement.topic + ("/han" if re.search("[\u4e00-\u9fff]", text) else "")
    if statement.topic or statement.field != "preferences" or not statement.standing:
        return statement.topic
    # What is left without its yes or no names the subject: "never use emoji" and "you can use emojis again" share it.
    text = re.sub(f"(?i){english.SCOPE}", " ", text).lower().replace("bullet point", "bullet")
    if not re.search(r"\b(?:never|not|no|stop)\b|n['’]t|[不别勿]", text):
        text = phrase("LANGUAGES").sub(" language ", text)
    text = re.sub(rf"\b(?:{english.LENGTHS})\b|{chinese.LENGTHS}", " length ", text)
    for pattern, word in chinese.SAME:
        text = re.sub(pattern, word, text)
    words = set(re.findall(r"\w+", re.sub(chinese.FILLER, " ", text))) - set(english.FILLER.split())
    return " ".join(["about", *sorted({word.removesuffix("s") for word in words})]) if 0 < len(words) <= 3 else ""
