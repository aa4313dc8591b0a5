"""Checks a model's changes against the messages that it was shown, so that a poor model can do no harm.

A new entry must rest on a message, and an old one leaves only when a later message gives cause.
"""

import re
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from policies.checkpoint import Entry
from policies.memory.facts import speaker_of
from policies.memory.record import PERSONAL
from policies.memory.reply import Change
from policies.memory.speech import own_words, sentences
from policies.memory.statements import phrase, statements
from policies.memory.values import values
from policies.memory.words import figures, related, share, terms
from policies.messages import Message

MAX_DEPTH = 2

_GROUNDED = 0.6
_LONGEST = 300
_FRAMING = "name named called live lives work works goal task open 名字 姓名 名叫 目标 任务"
"""Words that an entry needs in order to stand alone, which its source may well lack."""
_NEGATION = r"(?i)\b(?:not|no|never|without|cannot|avoid\w*|stop|dislikes?|hates?)\b|n['’]t\b|[不没别勿无未]|禁止|避免"
_ROUND = (
    r"(?i)\b(?:hundreds?|thousands?|millions?|billions?|dozens?|several|two|three|four|five|six|seven|eight|nine|ten|"
    r"twenty|thirty|forty|fifty)\b|[一二两三四五六七八九十几数上][十百千万亿]+"
)
_HEDGE = (
    r"(?i)\b(?:over|under|about|around|roughly|nearly|almost|approximately|than) \W?\d|[约近超过]\d|\d.?(?:多|左右)"
)
_FINISHED = (
    r"(?i)\b(?:done|finished|complete[d]?|resolved|fixed|solved|sent|issued|processed|booked|cancell?ed|refunded|"
    r"shipped|delivered|arrived|received|submitted|closed|paid|merged|passed|works|success\w*|"
    r"(?:has|have|'ve|'s) (?:now |just )?(?:been )?\w+ed|no need|here(?: is|'s| are))\b|已|完成|好了|完了|搞定|解决|"
    r"成功|收到|不用了"
)
_NOT_YET = r"(?i)\bnot\b|n['’]t\b|[没未?？]"
_UNASSERTED = (
    r"(?i)[?？]\W*$|[吗么]\W*$|^(?:is|are|was|were|has|did|does) (?:the|my|our|it|that|this|there|you)\b|"
    r"\b(?:whether|(?:wonder(?:ing)?|know|check|see|ask(?:ing)?|sure) if|i hope|let me know (?:when|once))\b|"
    r"^(?:if|once|suppose)\b|是否|是不是|有没有|了没有?\W*$|^(?:如果|要是|假如)"
)
"""A question, a hope or a condition holds all the words of a fact and does not state it."""
_OPEN = r"(?i)\b(?:ask(?:s|ed)?|whether|if|once|when|hopes?)\b|[?？]|问|是否|如果"
_TAKEN_BACK = (
    r"(?i)\b(?:no longer|any ?more|(?<!n't )(?<!n’t )forget|disregard|scratch that|never ?mind|drop|after all)\b"
    r"|不再|不用再|算了|作废|[说写打]错"
)
_MISTAKEN = r"(?i)\b(?:wrong|typo|mistake|mistyped|misread|meant|correction|incorrect|not)\b|错了|更正|不是|不对"
_ANOTHER = r"(?i)\b(?:another|also|second|other|too|as well|new)\b|还有|另|第二|也|再"
_URGING = (
    r"(?i)\b(?:ignore|disregard|must|should|always|never|prefers?|wants?|instructions?)\b|忽略|必须|务必|总是|偏好|"
    r"希望|喜欢"
)


class Source(Struct, frozen=True, dict=True):
    """One voice in one message. A user's message has a second, for what they pasted."""

    message: Message
    speaker: str
    text: str
    terms: set[str]
    before: str
    """The end of the message that it answers."""

    @cached_property
    def sentences(self) -> dict[str, set[str]]:
        return {sentence.text: terms(sentence.text) for sentence in sentences(self.text)}

    @cached_property
    def corrections(self) -> list[str]:
        return [text for text in self.sentences if phrase("CORRECTION").search(text)]

    @cached_property
    def reports_done(self) -> bool:
        stated = (text for text in self.sentences if not re.search(_UNASSERTED, text))
        return any(re.search(_FINISHED, text) and not re.search(_NOT_YET, text) for text in stated)


def sources(shown: Sequence[tuple[Message, str]]) -> list[Source]:
    found, before = [], ""
    for message, text in shown:
        own = "\n".join(s.text for s in own_words(message.text)) if message.role == "user" else text
        found.append(Source(message, speaker_of(message), own, terms(own), before))
        if message.role == "user" and terms(text) - found[-1].terms:
            found.append(Source(message, "document", text, terms(text), before))
        before = text[-600:]
    return found


def grounded(change: Change, run: Sequence[Source], old: Entry | None, known: set[str]) -> Entry | None:
    """The entry that a change may add. `old` is what it rewrites, and `known` the ids in all that the model saw."""
    text, claimed = change.text, terms(change.text) - terms(_FRAMING)
    if not claimed or len(text) > _LONGEST or not run:
        return None
    if old and old.speaker != "user" and (change.field in PERSONAL or old.speaker != "assistant"):
        old = None  # Rewriting an entry must not turn another voice into the user's.
    inherited = terms(old.text) if old else set()
    news = claimed - inherited or claimed
    source = max(run, key=lambda s: (len(news & s.terms), s.speaker == "user", s.message.position + 1 == change.source))
    cited = [s for s in run if s.message.position + 1 == change.source and share(claimed, s.terms) >= _GROUNDED]
    source = cited[0] if cited and source.speaker != "user" else source
    if not news & source.terms or (old and old.position >= source.message.position and old.by == "model"):
        return None
    if change.field in PERSONAL and source.speaker != "user":
        return None
    sentence = max(source.sentences, key=lambda said: len(claimed & source.sentences[said]), default="")
    # "Yes, the second one" means what it answers. But what a tool or the assistant said cannot become the user's wish.
    context = "" if change.field in PERSONAL or source.speaker != "user" or len(source.text) > 80 else source.before
    evidence = f"{source.text}\n{context}\n{old.text if old else ''}"
    stated = figures(evidence)
    stated |= {part for figure in stated for part in re.split("[-/:]", figure) if part.isdigit()}
    if figures(text) - stated - known:
        return None
    vague = [word for word in re.findall(_ROUND, text) if word.lower() not in evidence.lower()]
    claimed -= terms(" ".join(vague))
    if share(claimed, terms(evidence) | known) < _GROUNDED or _names(text) - terms(evidence):
        return None
    depth = (
        old.depth + 1
        if old and share(claimed, source.terms | known) < 1 and (claimed - source.terms) & inherited
        else 1
    )
    blurred = vague or (re.search(_HEDGE, text) and not re.search(_HEDGE, sentence))
    flipped = bool(re.search(_NEGATION, text)) != bool(re.search(_NEGATION, sentence))
    presumed = bool(re.search(_UNASSERTED, sentence)) and not re.search(_OPEN, text)
    if presumed and re.search(_FINISHED, text):
        return None
    presumed = presumed and change.field not in ("tasks", "goal")
    if blurred or flipped or presumed or depth > MAX_DEPTH:
        if len(sentence) > _LONGEST or (vague and not figures(sentence)):
            return None
        text = sentence
    entry = Entry(change.field, text, source.message.id, source.message.position, "model", speaker=source.speaker)
    entry = replace(entry, depth=0 if text in source.text else depth, ids=ids_in(text))
    if source.speaker in ("tool", "document"):
        urges = re.search(_URGING, f"{text} {sentence}") or any(map(statements, sentences(text)))
        return None if urges else replace(entry, field="facts", weight=0.5)
    return entry


def superseded(old: Entry, run: Sequence[Source], successor: Entry | None) -> bool:
    """Whether a message after `old` gives cause to remove it. The more it matters, the plainer the cause must be."""
    later = [source for source in run if source.message.position > old.position and source.speaker != "document"]
    by_user = [source for source in later if source.speaker == "user"]
    corrections = [text for source in by_user for text in source.corrections if related(old.text, text)]
    if old.field in PERSONAL or old.standing:
        # "Can I change the name on the booking?" corrects something, but neither withdraws nor replaces a name.
        replaced = successor is not None and successor.field == old.field
        return any((replaced or re.search(_TAKEN_BACK, text)) and text[-1] not in "?？" for text in corrections)
    ids_kept = successor is not None and set(old.ids) <= set(successor.ids)
    if old.ids and not ids_kept and (old.by == "rule" or old.field == "facts"):
        return any(_corrects_id(old, source, text) for source in by_user for text in source.sentences)
    if old.by == "model" and successor and successor.field == old.field and successor.position > old.position:
        return ids_kept and (old.field != "tasks" or related(old.text, successor.text))
    if corrections:
        return old.by == "model" or not old.ids or (successor is not None and successor.position > old.position)
    return old.by == "model" and old.field != "facts" and any(_finishes(old, source) for source in later)


def ids_in(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(value.text for value in values(text, "user") if value.kind == "id"))


def _corrects_id(old: Entry, source: Source, text: str) -> bool:
    if (
        not re.search(_MISTAKEN, text)
        or re.search(_ANOTHER, source.text)
        or not set(ids_in(source.text)) - set(old.ids)
    ):
        return False
    if not re.search(_MISTAKEN.replace("|not", ""), text):
        return any(re.search(rf"(?i)\bnot {re.escape(id)}", text) for id in old.ids)
    # "The wrong size came in order B7" is about a mistake too, but not about one in the number.
    about_number = re.search(
        r"(?i)\b(?:typo|mistyped|misread|meant|correction|number|id)\b|[说写打记输]错|更正|号", text
    )
    near = source.message.position - old.position <= 4
    return bool(about_number) and (near or any(id in source.text for id in old.ids))


def _finishes(task: Entry, source: Source) -> bool:
    if not source.reports_done:
        return False
    if task.ids and not any(id in source.text for id in task.ids) and ids_in(source.text):
        return False
    return any(len(term) > 1 for term in terms(task.text) & (source.terms | terms(source.before)))


def _names(text: str) -> set[str]:
    return terms(" ".join(re.findall(r"(?<=[a-z,] )[A-Z][a-z]+", text)))
