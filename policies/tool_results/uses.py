"""What each tool call was about and how it ended, read from its form alone, so that it holds for a tool of any name."""

import re
from collections.abc import Hashable, Iterable, Iterator

from msgspec import Struct

from policies.dialects.content import ToolCall, ToolResult
from policies.dialects.fields import as_text, parsed
from policies.thread.messages import Message, Thread
from policies.thread.steps import calls_answered_by
from policies.tool_results.kinds import has_failed
from policies.tool_results.mentions import names_of
from policies.tool_results.names import ID, is_id_key, labelled_ids

BRIEF = 400
"""A value or a result of no more characters than this names or confirms something. A longer one shows it."""
_SCANNED = 20_000
_WORD = re.compile(r"\\[nrt]|([\w@~./-]+\(?)")
_FILE = re.compile(r".*\w\.[a-z][a-z0-9]{0,4}")
_NOT_PLAIN = re.compile(r"[\d_/\\=(){}<>;*#|`]|\w\.\w")


class Use(Struct, frozen=True, eq=False):
    """One call, with its result."""

    position: int
    """Of the message that holds the result."""
    nth: int
    call: ToolCall
    result: ToolResult
    has_failed: bool
    files: tuple[str, ...]
    """The files that the call is about, as it names them."""
    subjects: frozenset[str]
    """The names of the files or objects that the call is about."""
    words: frozenset[str]
    """Every word of the call, and the last part of every path."""
    ids: tuple[str, ...]
    """The labelled ids in the result, such as "session ID 48213"."""
    outcome: str
    """The plain words of a brief result. Results of one kind have the same."""

    @property
    def looks_like_read(self) -> bool:
        return len(self.result.text) > max(BRIEF, 2 * len(self.call.arguments))

    @property
    def kind(self) -> Hashable:
        """Calls of one kind have the same tool, and results that differ only in names and numbers."""
        return self.call.name, self.has_failed, self.outcome, *(id.rpartition(" ")[0] for id in self.ids)


def uses_in(thread: Thread, message: Message) -> list[Use]:
    if not message.is_result:
        return []

    def read() -> list[Use]:
        pairs = zip(calls_answered_by(thread, message), message.content.results, strict=True)
        return [_use(message.position, nth, call, result) for nth, (call, result) in enumerate(pairs) if call]

    return message.derived("uses", read)


def uses_of(thread: Thread, messages: Iterable[Message]) -> Iterator[Use]:
    has_calls = bool(thread) and thread[-1].last_call >= 0
    return (use for message in (messages if has_calls else ()) for use in uses_in(thread, message))


def values_of(call: ToolCall) -> dict[str, str]:
    """Its arguments as text, by name. A call that is a script has one argument, with no name."""
    return {name: as_text(value) for name, value in parsed(call.arguments).items()} or {"": call.arguments}


def files_in(text: str) -> list[str]:
    return [word for word in _words(text) if _FILE.fullmatch(word)]


def ids_and_paths_in(text: str) -> set[str]:
    return {last_part(name.rpartition("=")[2]) for name, weight in names_of(text[:_SCANNED]).items() if weight >= ID}


def plain_words(text: str) -> list[str]:
    """Those that are not names, numbers or code."""
    return [word for word in text.split() if not _NOT_PLAIN.search(word)]


def last_part(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _use(position: int, nth: int, call: ToolCall, result: ToolResult) -> Use:
    values = values_of(call)
    single = {name: value for name, value in values.items() if len(value) <= BRIEF and len(value.split()) == 1}
    # An argument that is only a path says what the call is about. Other files may just be mentioned in its text.
    files = files_in(next(filter(files_in, single.values()), "")) or files_in("\n".join(values.values()))
    ids = [value for name, value in single.items() if is_id_key(name)]
    others = [value for value in single.values() if not value.isdigit()] or _words(" ".join(values.values()))[-1:]
    subjects = frozenset(
        map(last_part, _words(" ".join([*(files or ids or [*others, *ids_and_paths_in(call.arguments)]), *ids])))
    ) - {""}
    words = frozenset(map(last_part, _words("\n".join(values.values()))))
    found = tuple(labelled_ids(result.text))
    return Use(position, nth, call, result, has_failed(result), tuple(files), subjects, words, found, _outcome(result))


def _words(text: str) -> list[str]:
    """A name before a bracket is a function's, as in `console.log(`, and is left out."""
    words = (word.rstrip(".") for word in _WORD.findall(text[:_SCANNED]))
    return list(dict.fromkeys(word for word in words if word and not word.endswith("(")))


def _outcome(result: ToolResult) -> str:
    return " ".join(plain_words(result.text)) if len(result.text) <= BRIEF else ""
