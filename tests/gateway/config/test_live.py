import pytest

from tests.rig import eventually
from tests.talk import chatter, user

HISTORY = [*chatter(30), user("now")]


async def test_a_saved_edit_applies_and_a_larger_budget_undoes_a_cut(serve):
    gateway = await serve(budget=1000)
    config, first = gateway.runtime.config, await gateway.chat(HISTORY)
    assert len(first.messages) < 20
    gateway.configure(budget=20_000)
    await eventually(lambda: config.current.router.policies["test"].budget == 20_000)
    second = await gateway.chat(HISTORY)
    assert second.messages == HISTORY
    assert (await gateway.snapshot(first))["config"] != (await gateway.snapshot(second))["config"]


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda gateway: gateway.config.write_text("store: sqlite:///x\npolicies: {a: {budgt: 1}}"), "config.yaml:2:"),
        (lambda gateway: gateway.config.write_text(""), "the file is empty"),
        (lambda gateway: gateway.config.unlink(), "No such file"),
        (lambda gateway: gateway.configure(), "removing all keys takes a restart"),
        (lambda gateway: gateway.configure({"keys": {"a": "key-a"}, "store": "sqlite:///x"}), "takes a restart"),
    ],
    ids=["typo", "emptied", "removed", "no keys", "another store"],
)
async def test_a_broken_edit_is_reported_and_the_last_good_config_stays(serve, caplog, spoil, problem):
    gateway = await serve({"keys": {"a": "key-a"}}, budget=1000)
    config, good = gateway.runtime.config, gateway.config.read_bytes()
    spoil(gateway)
    await eventually(lambda: config.error)
    assert [problem in record.problem for record in caplog.records] == [True]
    assert len((await gateway.chat(HISTORY)).messages) < 20
    assert (await gateway.send(HISTORY, key="other")).status == 401
    gateway.config.write_bytes(good)
    await eventually(lambda: config.error is None)
