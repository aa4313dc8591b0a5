"""What follows a user, or a project, into new sessions."""

from collections.abc import Mapping

from policies.checkpoint import Checkpoint, Entry, Summary
from policies.items import Block, Item, Offer, quote
from policies.memory.facts import lift
from policies.messages import Thread
from policies.schema.summary import ProfileSettings
from policies.situation import Situation
from policies.tokens import Count


def learned(
    settings: ProfileSettings, thread: Thread, summary: Summary, dates: Mapping[str, float], count: Count
) -> tuple[Entry, ...]:
    return (*(e for m in thread for e in lift(m, settings, count) if e.field != "facts"), *summary.entries)


def offer(situation: Situation, checkpoint: Checkpoint) -> Offer:
    shown = {message.id for message in situation.thread[checkpoint.cut :]}
    return Offer(
        [
            Item(Block.STANDING if e.standing else Block.PROFILE, quote(e.text, len)[0], e.tokens, (n,))
            for n, e in enumerate(situation.profile)
            if e.key not in situation.struck and e.origin not in shown
        ]
    )
