"""Run by Alembic, on the connection that `schema.prepare_schema` has locked."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], render_as_batch=True)
context.run_migrations()
