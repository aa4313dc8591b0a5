"""Finds the later calls that may have changed what an old step shows, whatever the tools are called."""

import re

from policies.dialects.fields import as_text, parsed
from policies.schema.tool_results import ToolResultsSettings
from policies.thread.messages import Message, Thread
from policies.thread.steps import calls_answered_by, step_of
from policies.tool_results.names import is_id_key
from policies.tool_results.remarks import aside_in

_FILE = re.compile(r"[\w@~-][\w@~.-]*\.[A-Za-z]\w{0,7}\b")
_READ, _LONGEST_SUBJECT = 20_000, 200


def later_changes(thread: Thread, message: Message, cut: int, rules: ToolResultsSettings) -> tuple[int, ...]:
    """The positions before `cut` of the later calls that name what the message's step is about.

    A call that only reads, by its tool's rule, changes nothing. A refusal stays true whatever happens later.
    """
    if any(result.failed for result in message.content.results) and not aside_in(message):
        return ()
    subjects, found = _subjects(thread, message, rules), []
    for later in thread[step_of(thread, message.position).stop : cut] if subjects else ():
        calls = (call for call in later.calls if not _only_reads(call.name, rules))
        if any(subject in call.arguments for call in calls for subject in subjects):
            found.append(later.position)
            notes = (aside_in(thread[at]) for at in step_of(thread, later.position))
            subjects = subjects.union(*map(_files_in, notes))
    return tuple(found)


def _subjects(thread: Thread, message: Message, rules: ToolResultsSettings) -> set[str]:
    """The files and ids that its calls name, and the files that a note of the client's beside it names."""
    subjects = _files_in(aside_in(message))
    for call in filter(None, calls_answered_by(thread, message)):
        given = parsed(call.arguments)
        rule = rules.keeping(call.name)
        named = [as_text(given[name]) for name in (rule.by if rule else ()) if given.get(name) is not None]
        named = named[:1] or [as_text(value) for value in given.values()] or [call.arguments]
        for value in (value for value in named if len(value) <= _LONGEST_SUBJECT or len(named) == 1):
            subjects |= _files_in(value)
        subjects |= {as_text(value) for name, value in given.items() if is_id_key(name) and len(as_text(value)) > 2}
    return {subject.rpartition("/")[2] or subject for subject in subjects}


def _files_in(text: str) -> set[str]:
    return set(_FILE.findall(text[:_READ]))


def _only_reads(tool: str, rules: ToolResultsSettings) -> bool:
    rule = rules.keeping(tool)
    return rule is not None and rule.refers_back and not rule.writes
