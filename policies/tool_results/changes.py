"""Finds the later calls that may have changed what an old step shows, whatever the tools are called."""

from functools import partial

from policies.schema.tool_results import ToolResultsSettings
from policies.thread.messages import Message, Thread
from policies.thread.steps import step_of
from policies.tool_results.remarks import aside_in
from policies.tool_results.uses import Use, files_in, ids_and_paths_in, last_part, uses_in, uses_of


def later_changes(
    thread: Thread, position: int, cut: int, rules: ToolResultsSettings, *, as_stub: bool = False
) -> tuple[int, ...]:
    """The positions before `cut` of the later steps that name what the step at `position` shows.

    Each of those is shown too, so what it is about counts from there on.
    """
    subjects, found = _subjects(thread, position, rules, as_stub=as_stub), []
    for later in thread[step_of(thread, position).stop : cut] if subjects else ():
        if any(subjects & use.words and not _only_reads(use, rules) for use in uses_in(thread, later)):
            found.append(later.position)
            subjects |= _subjects(thread, later.position, rules, as_stub=True)
    return tuple(found)


def _only_reads(use: Use, rules: ToolResultsSettings) -> bool:
    """Only a tool's rule can make that certain. A brief result may say that the file has gone, which is a change."""
    rule = rules.keeping(use.call.name)
    return rule is not None and rule.refers_back and not rule.writes and use.looks_like_read


def files_in_aside(message: Message) -> set[str]:
    return set(map(last_part, files_in(aside_in(message))))


def _subjects(thread: Thread, position: int, rules: ToolResultsSettings, *, as_stub: bool) -> set[str]:
    """What the step's calls name, and what a note beside them names. If a call names no file, its result may."""
    step = [thread[at] for at in step_of(thread, position)]
    subjects = set().union(*map(files_in_aside, step))
    for use in uses_of(thread, step):
        is_stub = as_stub or use.position != position
        if not (is_stub and _only_reads(use, rules)):
            subjects |= use.subjects
        if not (use.files or (is_stub and use.looks_like_read)):
            subjects |= thread[use.position].derived(("named", use.nth), partial(ids_and_paths_in, use.result.text))
    return subjects
