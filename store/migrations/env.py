"""Runs migrations on the connection that the store hands over, inside its transaction."""

from alembic import context

context.configure(
    connection=context.config.attributes["connection"],
    transactional_ddl=True,
    version_table="wakeful_version",
)
with context.begin_transaction():
    context.run_migrations()
