"""Tallies are kept by tenant, and views say what was sent, what the gateway called, and what it all cost.

The tallies that the store already has belong to no tenant.
"""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0007", "0006"

_WHO = "s.tenant, s.user_id, s.session_id, s.agent_id"
_TEXT_FIELDS = ("text", "content", "output", "stdout", "stderr")


def _readable(written: str) -> str:
    """JSON in which a NUL or a surrogate is escaped as in `texts`. Otherwise one such row would fail a whole query."""
    written = rf"replace({written}, '\\', '\u005c')"
    for code in ("0000", "d"):
        written = rf"replace({written}, '\u{code}', '\ufdd0{code}')"
    return written


class _SQLite:
    array, gathered = "json_array", "json_group_array"

    def time(self, seconds: str) -> str:
        return f"datetime({seconds}, 'unixepoch')"

    def day(self, seconds: str) -> str:
        return f"date({seconds}, 'unixepoch')"

    def parsed(self, written: str) -> str:
        return written

    def part(self, value: str, key: str | int) -> str:
        path = f"$[{key}]" if isinstance(key, int) else f'$."{key}"'
        return f"json_extract({value}, '{path}')"

    def text(self, value: str, key: str | int) -> str:
        return self.part(value, key)

    def each(self, array: str) -> str:
        return f"json_each({array})"

    def words(self, message: str) -> str:
        return f"""(
            SELECT coalesce(group_concat(w.atom, char(10)), '') FROM json_tree({message}) w
            WHERE w.type = 'text' AND w.key IN {_TEXT_FIELDS}
        )"""


class _PostgreSQL:
    array, gathered = "jsonb_build_array", "jsonb_agg"

    def time(self, seconds: str) -> str:
        return f"to_timestamp({seconds})"

    def day(self, seconds: str) -> str:
        return f"CAST(to_timestamp({seconds}) AT TIME ZONE 'UTC' AS date)"

    def parsed(self, written: str) -> str:
        return f"CAST({written} AS jsonb)"

    def part(self, value: str, key: str | int) -> str:
        return f"({value} -> {key!r})"

    def text(self, value: str, key: str | int) -> str:
        return f"({value} ->> {key!r})"

    def each(self, array: str) -> str:
        return f"jsonb_array_elements({array})"

    def words(self, message: str) -> str:
        return f"""(
            SELECT coalesce(string_agg(w ->> 'value', chr(10)), '')
            FROM jsonb_path_query({message}, 'strict $.** ? (@.type() == "object").keyvalue()') w
            WHERE jsonb_typeof(w -> 'value') = 'string' AND w ->> 'key' IN {_TEXT_FIELDS}
        )"""


def upgrade() -> None:
    op.create_table(
        "tallies_by_tenant",
        sa.Column("span", sa.Integer, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("tenant", "policy", "model")),
        sa.Column("counts", sa.Text, nullable=False),
    )
    op.execute("INSERT INTO tallies_by_tenant SELECT span, start, '', policy, model, counts FROM tallies")
    op.drop_table("tallies")
    op.rename_table("tallies_by_tenant", "tallies")
    connection = op.get_bind()
    sql = _SQLite() if connection.dialect.name == "sqlite" else _PostgreSQL()
    for name, query in {"sent_log": _sent_log, "own_call_log": _own_call_log, "cost_log": _cost_log}.items():
        connection.exec_driver_sql(f"CREATE VIEW {name} AS {query(sql)}")


def _sent_log(sql: _SQLite | _PostgreSQL) -> str:
    """Each request's thread is walked in a subquery of its own, so a query about one request reads only that one."""

    def stored(id: str, column: str = "t.text") -> str:
        return f"(SELECT {column} FROM texts t WHERE t.session = n.session AND t.id = {id})"

    def number(value: str, key: int) -> str:
        return f"CAST({sql.text(value, key)} AS integer)"

    def rows(kind: str, position: str, role: str, text: str, source: str) -> str:
        return f"""
            SELECT n.id AS request, {sql.time("n.at")} AS time, {_WHO}, n.policy, n.outcome,
                {kind} AS kind, CAST({position} AS integer) AS position, {role} AS role, {text} AS text
            FROM snapshots n JOIN sessions s ON s.key = n.session
            JOIN texts d ON d.session = n.session AND d.id = n.detail {source}
        """

    # Each level of subquery counts: SQLite's parser has a small stack.
    detail = sql.parsed(_readable("d.text"))
    marks, fate = sql.each(sql.part(detail, "marks")), sql.text("k.value", 2)
    window = f"""(
        WITH RECURSIVE up AS (
            SELECT m.parent, m.position, m.role, m.text,
                (SELECT min({number("k.value", 0)}) FROM {marks} k WHERE {fate} <> 'dropped') AS lowest
            FROM messages m WHERE m.session = n.session AND m.form = n.leaf
            UNION ALL
            SELECT m.parent, m.position, m.role, m.text, up.lowest
            FROM up JOIN messages m ON m.session = n.session AND m.form = up.parent WHERE up.position > up.lowest
        )
        SELECT {sql.gathered}({sql.array}(up.position, up.role, up.text, {fate})) FROM {marks} k CROSS JOIN up
        WHERE {fate} <> 'dropped' AND up.position >= {number("k.value", 0)} AND up.position < {number("k.value", 1)}
    )"""
    position, is_short = number("e.value", 0), f"{sql.text('e.value', 3)} = 'shortened'"
    shortened = f"""(
        SELECT {sql.words(sql.parsed(_readable("t.text")))}
        FROM texts l CROSS JOIN {sql.each(sql.parsed("l.text"))} c CROSS JOIN texts t
        WHERE l.session = n.session AND l.id = {sql.text(detail, "shortened_text")}
            AND {number("c.value", 0)} = {position} AND t.session = n.session AND t.id = {sql.text("c.value", 1)}
    )"""
    first = sql.text(detail, "first_text")
    message = f"""CASE
        WHEN {is_short} THEN {shortened}
        WHEN {position} = 0 AND {first} IS NOT NULL THEN {stored(first, sql.words(sql.parsed(_readable("t.text"))))}
        ELSE {stored(sql.text("e.value", 2))}
    END"""
    prompt = f"(SELECT {sql.parsed(_readable('p.json'))} FROM prompts p WHERE p.id = n.system)"
    kind = f"CASE WHEN {is_short} THEN 'shortened' ELSE 'message' END"
    blocks = f"CROSS JOIN {sql.each(sql.part(detail, 'blocks'))} e"
    calls = f"CROSS JOIN {sql.each(sql.part(detail, 'rounds'))} r CROSS JOIN {sql.each(sql.part('r.value', 'calls'))} e"
    parts = (
        rows("'system'", "NULL", sql.text("e.value", "role"), sql.words("e.value"), f"CROSS JOIN {sql.each(prompt)} e"),
        rows(kind, position, sql.text("e.value", 1), message, f"CROSS JOIN {sql.each(window)} e"),
        rows("'block'", number("e.value", 1), sql.text("e.value", 0), stored(sql.text("e.value", 2)), blocks),
        rows("'recall'", "NULL", "'tool'", stored(sql.text("e.value", 1)), calls),
    )
    return " UNION ALL ".join(parts)


def _own_call_log(sql: _SQLite | _PostgreSQL) -> str:
    return f"""
        SELECT {sql.time("c.at")} AS time, {_WHO}, c.purpose, c.policy, c.model, c.error,
            c.prompt_tokens, c.cached_tokens, c.completion_tokens, c.ms
        FROM model_calls c JOIN sessions s ON s.key = c.session
    """


def _cost_log(sql: _SQLite | _PostgreSQL) -> str:
    def count(name: str, kind: str) -> str:
        return f"CAST({sql.text(sql.parsed('counts'), name)} AS {kind})"

    untouched, sent, own = (count(f"then:cost:{side}", "double precision") for side in ("untouched", "sent", "own"))
    answered, priced = (f"coalesce({count(name, 'bigint')}, 0)" for name in ("outcome:ok", "then:priced"))
    return f"""
        SELECT {sql.day("start")} AS day, tenant, policy, model, {answered} AS answered, {priced} AS priced,
            {untouched} AS untouched, {sent} AS sent, {own} AS own, {untouched} - {sent} - {own} AS saved
        FROM tallies WHERE span = 86400 AND (model <> '' OR {answered} > 0)
    """
