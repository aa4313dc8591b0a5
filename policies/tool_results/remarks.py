"""Finds what was said to an agent in the middle of its work, by where it stands and never by its words."""

import re
from collections import Counter
from collections.abc import Sequence

from policies.dialects.content import Text
from policies.schema.tool_results import ToolResultsSettings
from policies.thread.messages import Message, Thread
from policies.tool_results.kinds import is_failed_run
from policies.tool_results.uses import BRIEF, Use, plain_words

_SHORTEST, _LONGEST = 20, 5 * BRIEF
RARE = 3
"""A kind of result that has come no more often than this is not a routine confirmation."""


def aside_in(message: Message) -> str:
    """The text of a system message within the thread, or what the client has sent beside tool results."""
    if message.role == "assistant" or message.opens_turn or message.content.holds_state:
        return ""
    return "\n".join(part.text for part in message.content.parts if isinstance(part, Text)).strip()


def asides(thread: Thread, cut: int) -> list[Message]:
    """The messages before `cut` that have one. One that has been repeated counts once.

    A client's routine notes all open alike, so the rarest openings come first, and of those the newest.
    """
    newest = {text: message for message in thread if (text := aside_in(message))}
    openings = Counter(text[: BRIEF // 8] for text in newest)
    ranked = sorted(newest, key=lambda text: (openings[text[: BRIEF // 8]], -newest[text].position))
    return [newest[text] for text in ranked if newest[text].position < cut]


def later_note(thread: Thread, message: Message) -> tuple[int, ...]:
    """The position of the newest later note that opens with the same tag, which may have replaced this one."""
    tag = re.match(r"<[\w -]+>", aside_in(message))
    later = reversed(thread[message.position + 1 :]) if tag else ()
    return next(((note.position,) for note in later if tag and aside_in(note).startswith(tag[0])), ())


def unusual_results(uses: Sequence[Use], rules: ToolResultsSettings) -> list[Use]:
    """The results that are sentences, and not routine ones. A user's refusal or answer arrives as such a result.

    Those that the client marks as failed come first, and then those whose length is rarest for their tool.
    """

    def size(use: Use) -> tuple[str, int]:
        return use.call.name, len(use.result.text).bit_length()

    kinds, sizes = Counter(use.kind for use in uses), Counter(map(size, uses))
    last = {(use.call.name, use.call.arguments): use for use in uses}
    # What a call has returned is out of date once the same call is made again.
    current = (use for use in uses if use.has_failed or last[use.call.name, use.call.arguments] is use)
    spoken = (use for use in current if _is_speech(use, rules))
    newest = {use.kind if use.outcome and kinds[use.kind] > RARE else use.result.text: use for use in spoken}

    def rank(use: Use) -> tuple[int, int, int]:
        return 0 if use.result.failed else sizes[size(use)], -len(plain_words(use.result.text)), -use.position

    return sorted(newest.values(), key=rank)


def _is_speech(use: Use, rules: ToolResultsSettings) -> bool:
    """It is marked as failed, or opens or ends with a sentence. Files and the output of failed runs do not count."""
    text, rule = use.result.text.strip(), rules.keeping(use.call.name)
    if not _SHORTEST <= len(text.encode(errors="replace")) <= _LONGEST or is_failed_run(text):
        return False
    if use.result.failed:
        return True
    is_ruled = rule is not None and (rule.refers_back or not (rule.by and rule.keep))
    if is_ruled or (use.files and use.looks_like_read and not use.has_failed):
        return False
    return _is_sentence(text[: BRIEF // 4]) or (len(text) <= BRIEF and _is_sentence(text[-BRIEF // 8 :]))


def _is_sentence(text: str) -> bool:
    return 3 * len(" ".join(plain_words(text))) >= 2 * len(text) and not re.search(r"\n[ \t]", text)
