"""Parts of queries that several readers of the store need."""

from collections.abc import Collection

from sqlalchemy import CTE, ColumnElement, FromClause, ScalarSelect, Select, select, union

from gateway.store.tables import messages, snapshots, texts


def path_to(session: str, leaf: str | None, start: int = 0) -> CTE:
    """The rows of `messages` from position `start` to the one whose form is `leaf`, in no order."""
    ours = messages.c.session == session
    path = select(messages).where(ours, messages.c.form == leaf).cte(recursive=True)
    return path.union_all(select(messages).where(ours, messages.c.form == path.c.parent, path.c.position > start))


def text_with_id(session: str | ColumnElement[str], id: ColumnElement[str]) -> ScalarSelect[str]:
    """As a subquery, it is found by its key whatever the database guesses of the number of rows."""
    return select(texts.c.text).where(texts.c.session == session, texts.c.id == id).scalar_subquery()


def prompts_of(session: str) -> Select[str]:
    """The ids of the system prompts and tool lists that the session's requests had."""
    columns = snapshots.c["system", "tools"]
    used = (select(column.label("id")).where(snapshots.c.session == session, column.is_not(None)) for column in columns)
    return select(union(*used).subquery().c.id)


def moved_chat_on(requests: FromClause = snapshots) -> ColumnElement[bool]:
    """Of a snapshot: it was answered or stopped, and was not a request beside the chat, such as one for a title."""
    return ((requests.c.outcome == "ok") | requests.c.reply.is_not(None)) & ~requests.c.flags.contains("side_request")


def snapshots_among(ids: Collection[str]) -> Select[str]:
    return select(snapshots.c.id).where(snapshots.c.id.in_(ids))


def of_message(which: str, column: str) -> ScalarSelect[str]:
    """A column of a snapshot's `leaf` or `reply` message, for use in a query of snapshots."""
    message = (messages.c.session == snapshots.c.session) & (messages.c.form == snapshots.c[which])
    return select(messages.c[column]).where(message).correlate(snapshots).scalar_subquery()
