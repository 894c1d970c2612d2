"""Keys, agents, token revocation, shared instructions, deletions, files and the outbox."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    _add_destinations()
    _key_deliveries_by_message()
    op.add_column("sent", sa.Column("file", sa.Text(), nullable=True))
    op.add_column("keys", sa.Column("name", sa.Text(), nullable=True))
    op.create_table(
        "agents",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("removed_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.execute(
        "INSERT INTO agents (name) "
        "SELECT agent FROM conversations UNION SELECT agent FROM keys WHERE agent <> ''"
    )
    op.create_table(
        "token_generations",
        sa.Column("user_digest", sa.Text(), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("user_digest"),
    )
    op.create_table(
        "instructions",
        sa.Column(
            "conversation",
            sa.Text(),
            sa.ForeignKey("conversations.id", ondelete="CASCADE"),
            nullable=False,
        ),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("conversation", "digest"),
    )
    op.create_table(
        "reasoning_first_models",
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("fingerprint"),
    )
    op.create_table(
        "pending_deletions",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("conversation"),
    )


def _add_destinations() -> None:
    """Derive the destinations of conversations and unfinished turns from chats and deliveries."""
    op.add_column("conversations", sa.Column("channel", sa.Text(), nullable=True))
    op.add_column("conversations", sa.Column("address", sa.Text(), nullable=True))
    execute = op.get_bind().execute
    set_destination = sa.text(
        "UPDATE conversations SET channel = :channel, address = :address "
        "WHERE id = :id AND (channel IS NULL OR channel = :channel)"
    )
    for id_, channel, chat in execute(
        sa.text("SELECT conversation, channel, chat FROM chats")
    ).all():
        execute(set_destination, {"id": id_, "channel": channel, "address": json.dumps([chat])})
    pending_rows = sa.text(
        "SELECT conversation AS id, turn, channel, address FROM deliveries "
        "WHERE address <> '' ORDER BY turn"
    )
    for row in map(dict, execute(pending_rows).mappings().all()):
        execute(set_destination, row)
        # An open turn had a row. It now has a destination, and gets its row with its reply.
        # So does a failed turn, because a retry deletes its reply and that reply's row.
        state = json.loads(
            execute(sa.text("SELECT state FROM conversations WHERE id = :id"), row).scalar_one()
        )
        for turn in (*state.get("turns", ()), state.get("failed")):
            if turn and turn["number"] == row["turn"]:
                turn["destination"] = {"channel": row["channel"], "address": row["address"]}
        execute(
            sa.text("UPDATE conversations SET state = :state WHERE id = :id"),
            {"id": row["id"], "state": json.dumps(state)},
        )


def _key_deliveries_by_message() -> None:
    op.execute(
        "CREATE TABLE migrated_deliveries AS "
        "SELECT conversation, turn, position, channel, address, sent, failures, due_at, error "
        "FROM deliveries JOIN messages USING (conversation, turn) WHERE role = 'assistant'"
    )
    op.drop_table("deliveries")
    key = ["conversation", "turn", "position"]
    op.create_table(
        "deliveries",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("turn", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("address", sa.Text(), nullable=False),
        sa.Column("sent", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint(*key),
        sa.ForeignKeyConstraint(key, [f"messages.{name}" for name in key], ondelete="CASCADE"),
    )
    op.create_index("deliveries_by_channel", "deliveries", ["channel", "error"])
    op.execute("INSERT INTO deliveries SELECT * FROM migrated_deliveries")
    op.drop_table("migrated_deliveries")
