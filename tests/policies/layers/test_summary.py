from msgspec.structs import replace

from policies.layers import summary
from policies.layers.plan_input import PlanInput
from policies.schema.policy import Policy
from policies.thread.checkpoint import Checkpoint, Entry, Summary
from tests.talk import count, thread, turn


def inputs(*said, settings=None, **more):
    policy = Policy.model_validate({"summary": settings or {}})
    return PlanInput(policy, 4000, count, thread([message for text in said for message in turn(text)]), **more)


def frozen(inputs, room=600):
    return summary.freeze(inputs, Checkpoint(cut=len(inputs.thread)), room)


def written(inputs, field, text, position=0):
    return Entry(field, text, inputs.thread[position].id, position, "model")


def test_a_models_entries_count_only_before_the_cut_and_under_its_method():
    now = inputs("a lamp", "a sofa")
    made = Summary(entries=(written(now, "goal", "Buy a lamp"), written(now, "goal", "Buy a sofa", 2)))
    assert [entry.text for entry in summary.freeze(replace(now, summary=made), Checkpoint(cut=2), 600)] == [
        "Buy a lamp"
    ]
    assert frozen(inputs("a lamp", "a sofa", settings={"method": "rules"}, summary=made)) == ()
