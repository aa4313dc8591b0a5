"""What is left of the budget once the part that is the same on every turn is paid for."""

from collections.abc import Sequence

from msgspec import Struct

from policies.candidates import Block, Candidates, Item, Selection, quote, select
from policies.layers.plan_input import PlanInput
from policies.text.tokens import REQUEST_FRAMING
from policies.thread.messages import Message, question

# Providers cache no prefix shorter than 1,024 tokens, so a cut below that pays the full price on every turn.
_CACHED_PREFIX = 1200
# What a cut keeps is paid for in full once more. In a tool loop that pays only if the room lasts for many steps.
_STEPS_A_CUT, _DEEPEST = 25, 0.1
_BESIDE_TRANSCRIPT = 0.15
_RECALLED = 4500
"""Retrieval's default cap is this, but at most three quarters of the budget and at least one quarter."""
_TRANSCRIPT_LEAST, _TRANSCRIPT_MOST = 0.14, 0.35
"""The transcript's share where users write as much as they are told, and where they write next to nothing."""
_TRANSCRIPT_TOKENS = 280
"""Enough for its frame and a few messages, under a small budget."""
_TRANSCRIPT_UNCLAIMED = 0.45
"""The most that it takes where the other layers leave more than its share."""
_WORKING_STATE = 0.35
_LEAST_STEPS, _STEPS_SAMPLED, _A_CALL = 8, 80, 100
"""Views leave the window room for so many usual steps. Those are judged by so many messages, with this for a call."""


class Space(Struct, frozen=True):
    inputs: PlanInput
    standing: dict[str, Selection]
    """Whole collections, the policy's instructions and the application's pins, which are never cut."""
    fixed: int
    """The tokens of all that is never cut, the user's documents included."""
    free: int

    def share(self, layer: str) -> int:
        settings = self.inputs.policy.knowledge
        if layer == "knowledge" and settings and self.inputs.collections.keys() >= set(settings.collections):
            return 0
        return max(0, int(self.inputs.policy.shares.get(layer, 0) * self.free))

    def cap(self, layer: str) -> int:
        written: int | None = getattr(self.inputs.policy.layers.get(layer), "max_tokens", None)
        recalled = max(min(_RECALLED, self.free * 3 // 4), self.free // 4)
        return written or (recalled if layer == "retrieval" else self.free)

    def assured(self, layer: str) -> int:
        """What a layer can have whatever the others want."""
        return min(self.share(layer), self.cap(layer))

    def for_transcript(self) -> int:
        """What the transcript may take at a cut.

        Where replies are long, the user's few words hold most of what matters, so they are worth more of the budget.
        Where both sides talk equally, it gets only what the other layers' caps leave, and a little at least.
        """
        policy = self.inputs.policy
        if policy.transcript is None or "share" in policy.transcript.model_fields_set:
            return self.assured("transcript")
        terseness = self.inputs.thread[-1].terseness
        worth = _TRANSCRIPT_LEAST + (_TRANSCRIPT_MOST - _TRANSCRIPT_LEAST) * terseness
        claims = (name for name in policy.layers if name != "tool_results" or self.inputs.thread[-1].bulky >= 0)
        unclaimed = self.free - sum(map(self.assured, claims))
        written = (name for name, layer in policy.layers.items() if "share" in layer.model_fields_set)
        promised = sum(map(self.assured, {"window", *written}))
        wanted = max(
            int(worth * self.free),
            min(_TRANSCRIPT_TOKENS, self.free // 3),
            min(unclaimed, int(_TRANSCRIPT_UNCLAIMED * self.free)),
        )
        return max(0, min(wanted, self.free - promised, self.cap("transcript")))

    def for_working_state(self, stable: int) -> tuple[int, int]:
        """What it may take at a cut beside `stable` tokens of other blocks, and how much of that views may fill."""
        settings = self.inputs.policy.working_state
        if settings is None or "share" in settings.model_fields_set:
            return self.assured("working_state"), self.free
        steps = sorted(m.tokens for m in self.inputs.thread[-_STEPS_SAMPLED:] if m.is_result) or [0]
        step = steps[len(steps) // 2] + _A_CALL
        return min(int(_WORKING_STATE * self.free), settings.max_tokens), self.high_water(stable) - _LEAST_STEPS * step

    def for_retrieval(self, stable: int) -> int:
        """What is set aside for retrieval beside `stable` tokens of cached blocks and the window's share."""
        left = self.free - stable - self.assured("knowledge") - self.share("window")
        return max(0, min(self.assured("retrieval"), left))

    def high_water(self, stable: int, *, uncut: bool = False) -> int:
        """How far the window can grow before another layer's claim may force a cut. Retrieval has none until then."""
        window = self.inputs.policy.window
        room = self.free - stable - self.assured("knowledge") - (0 if uncut else self.for_retrieval(stable))
        return max(0, min(room, window.tokens) if window and window.tokens else room)

    def low_water(self, stable: int, held: Sequence[Message]) -> int:
        """What a window that holds these messages is cut back to."""
        policy, high = self.inputs.policy, self.high_water(stable)
        if policy.window is None:
            return high
        chosen = int(policy.window.low_water * high)
        if "low_water" in policy.window.model_fields_set:
            return chosen
        if (
            policy.tool_results
            and held
            and held[-1].bulky >= held[0].position
            and any(message.calls and message.role == "assistant" for message in held)
        ):
            steps = sum(message.role == "assistant" and message.separable for message in held)
            step = sum(message.tokens for message in held) // max(steps, 1)
            return min(chosen, max(high - _STEPS_A_CUT * step, int(_DEEPEST * high)))
        if policy.transcript:
            # Each cut pays for the transcript again, and loses little, since the user's words stay.
            chosen = int(_BESIDE_TRANSCRIPT * high)
        cached = _CACHED_PREFIX - self.fixed - stable
        return cached if chosen < cached <= high * 3 // 4 else chosen


def space_for(inputs: PlanInput) -> Space:
    count, instructions = inputs.count, inputs.policy.instructions
    offered: dict[str, list[Item]] = {}
    if question(inputs.thread):
        if inputs.collections:
            offered["collections"] = [item for items in inputs.collections.values() for item in items]
        if instructions:
            blocks = (Block.STANDING, Block.REMINDER) if instructions.repeat else (Block.STANDING,)
            offered["instructions"] = [Item(block, *quote(instructions.text.strip(), count)) for block in blocks]
        if inputs.pins:
            offered["pins"] = [
                Item(Block.STANDING, *quote(f"- {pin.text}", count), origin=pin.id) for pin in inputs.pins
            ]
    standing = {source: select(Candidates(items), None, count) for source, items in offered.items()}
    system = inputs.system[-1].total if inputs.system else 0
    fixed = REQUEST_FRAMING + system + inputs.tools + sum(chosen.tokens for chosen in standing.values())
    fixed += sum(inputs.thread[position].tokens for position in inputs.brought)
    return Space(inputs, standing, fixed, inputs.budget - fixed - inputs.reserved)
