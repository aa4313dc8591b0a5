"""Run by Alembic, inside the transaction that `gateway.store.upgrade` has opened."""

from alembic import context

from gateway.store.upgrade import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
