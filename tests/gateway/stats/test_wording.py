from gateway.cli.stats_view import nothing_to_report, say_report
from gateway.stats.report import Selection, report
from tests.rig import eventually
from tests.talk import user


async def test_one_of_anything_is_singular(serve, capsys):
    gateway = await serve()
    await gateway.chat([user("Hello")])

    async def figures():
        return await report(gateway.runtime.store.database, gateway.runtime.config.current.settings, Selection())

    async def counted():
        return (await figures())["policies"]

    await eventually(counted)
    say_report(await figures() | {"refused": 1}, Selection())
    printed = capsys.readouterr().out
    assert "of 1 turn asked" in printed and "refused 1 request." in printed and "1 requests" not in printed


def test_a_longer_period_is_suggested_only_for_a_policy_that_exists():
    empty = {"refused": 0, "unrecorded": 0, "relayed": {}}
    assert "--since all" in nothing_to_report(empty, Selection("7d", policy="small"), ["small"])
    assert nothing_to_report(empty, Selection("7d", policy="smal"), ["small"]).endswith("There are: small.")
