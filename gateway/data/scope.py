"""Whose data an operation is about. A name that fits more than one owner is refused, never guessed at."""

from collections.abc import AsyncIterator

from msgspec import Struct
from sqlalchemy import ColumnElement, Table, false, select, union

from gateway.core.errors import OperatorError
from gateway.core.identity import Identity
from gateway.data.layout import OWNER_COLUMNS
from gateway.snapshots.queries import NotFound
from gateway.store.database import Database
from gateway.store.tables import owners, pins, sessions, tallies

_PAGE, _MOST_LISTED = 500, 10


class Scope(Struct, frozen=True):
    """What is None is not narrowed. A session is all its agents' threads, and its pins."""

    tenant: str | None = None
    user: str | None = None
    session: str | None = None
    key: str | None = None
    """Only for a conversation without a session id, which has no other name."""

    def within(self, table: Table) -> list[ColumnElement[bool]]:
        """Conditions on `sessions` or on `pins`. A user's sessions include those whose bodies named the user."""
        if self.key is not None:
            return [sessions.c.key == self.key if table is sessions else false()]
        given = dict(zip(OWNER_COLUMNS, (self.tenant, self.user, self.session), strict=True))
        found = {name: table.c[name] == value for name, value in given.items() if value is not None}
        if self.user and table is sessions:
            named = owners.c.user_id == self.user, owners.c.session_id == "", owners.c.opening == ""
            found["user_id"] |= sessions.c.key.in_(select(owners.c.session).where(*named))
        return list(found.values())


async def with_copies(database: Database, scope: Scope) -> list[Scope]:
    """The scope, and after it each session that holds a copy of its text, or of a copy."""
    if scope.user is None and scope.session is None and scope.key is None:
        return [scope]
    scopes = [scope]
    holders = select(*sessions.c["key", "user_id", "session_id"]).where(sessions.c.tenant == scope.tenant)
    for source in scopes:
        conditions = [owners.c.user_id == source.user]
        if source.session is not None:
            conditions.append(owners.c.session_id == source.session)
        if source.key is not None:
            name = select(sessions.c.opening).where(sessions.c.key == source.key).correlate(None)
            conditions.append(owners.c.opening.in_(name))
        for row in await database.rows(holders.where(sessions.c.key.in_(select(owners.c.session).where(*conditions)))):
            copy = Scope(scope.tenant, row.user_id, row.session_id, None if row.session_id else row.key)
            if copy not in scopes:
                scopes.append(copy)
    return scopes


async def find_scope(database: Database, *, tenant: str | None, user: str | None, session: str | None) -> Scope:
    """`session` is an id or a key. An empty `user`, beside a session, means the one that was sent without a user."""
    # An unset shell variable must not come to mean everyone who has no name.
    for name, value in {"session": session, "tenant": tenant, "user": None if session else user}.items():
        if value == "":
            raise OperatorError(f"The {name} option is empty. Give it a value, or leave it out.")
    if not (session or user or tenant):
        raise OperatorError("Name a session, a user or a tenant.")
    if not all(name.isprintable() for name in (tenant, user, session) if name):
        raise OperatorError("No session, user or tenant has a name with a character that is not printable.")
    if session:
        query = select(sessions).where(sessions.c.key == session, *Scope(tenant, user).within(sessions))
        for row in await database.rows(query):
            return Scope(row.tenant, row.user_id, row.session_id, None if row.session_id else row.key)

    asked, names = Scope(tenant, user, session), OWNER_COLUMNS[: 2 if session else 1]
    # A tenant whose sessions have all expired is still named by its tallies.
    tables = (sessions, pins) if session or user else (sessions, pins, tallies)
    owning = (select(*table.c[names]).where(*asked.within(table)) for table in tables)
    found = await database.rows(union(*owning).order_by(*names).limit(_MOST_LISTED))
    what = f'session "{session}"' if session else f'user "{user}"' if user else "such tenant"
    if not found:
        raise NotFound(f"No {what} in {database.name}. `ctxmode sessions` lists them.")
    if len(found) > 1:
        listed = "".join("\n  tenant={}".format(" user=".join(owner)) for owner in found)
        raise OperatorError(
            f"There is more than one {what}. Say whose, by tenant{' or user' if session else ''}:{listed}"
        )
    return Scope(found[0].tenant, found[0].user_id if session else user, session)


async def find_user(database: Database, tenant: str | None, user: str) -> Identity:
    return Identity((await find_scope(database, tenant=tenant, user=user, session=None)).tenant or "", user)


async def pages_of_keys(database: Database, *conditions: ColumnElement[bool]) -> AsyncIterator[list[str]]:
    """Each key at most once, so that a walk ends even while sessions are being added."""
    query, after = select(sessions.c.key).where(*conditions).order_by(sessions.c.key).limit(_PAGE), ""
    while keys := [row.key for row in await database.rows(query.where(sessions.c.key > after))]:
        yield keys
        after = keys[-1]
