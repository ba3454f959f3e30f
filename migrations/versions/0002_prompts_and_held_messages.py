"""Prompts for secrets and held messages get tables, and a budget belongs to a whole space."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_prompts()
    _add_held_messages()
    _move_budgets_out_of_topics()


def _add_prompts() -> None:
    op.create_table(
        "prompt",
        sa.Column("chat_id", sa.Integer(), nullable=False),
        sa.Column("skill", sa.String(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("person", sa.Integer(), nullable=False),
        sa.Column("abandoned", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chat.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("chat_id", "skill", "name"),
    )
    # A secret with no value was a prompt, in a private chat, whose peer is its person.
    op.execute(
        "insert into prompt (chat_id, skill, name, person, abandoned) "
        "select chat_id, skill, name, peer, true from secret join chat on chat.id = chat_id "
        "where value is null"
    )
    op.execute("delete from secret where value is null")
    with op.batch_alter_table("secret") as secret:
        secret.alter_column("value", existing_type=sa.String(), nullable=False)


def _add_held_messages() -> None:
    op.create_table(
        "held",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("chat_id", sa.Integer(), nullable=False),
        sa.Column("person", sa.Integer(), nullable=False),
        sa.Column("parts", sa.JSON(), nullable=False),
        sa.Column("at", sa.Float(), nullable=False),
        sa.ForeignKeyConstraint(["chat_id"], ["chat.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_held_chat_id", "held", ["chat_id"], unique=False)


def _move_budgets_out_of_topics() -> None:
    """A space keeps the budget that was set outside its topics, or else its topics' largest."""
    budgets = "from preference join chat on chat.id = chat_id where key = 'budget'"
    op.execute(
        "insert or ignore into chat "
        "(peer, topic, skills, skills_read, weight, seen, summary, summarised) "
        f"select distinct peer, 0, '[]', 0, 0, 0, '', 0 {budgets}"
    )
    op.execute(
        "insert or ignore into preference (chat_id, key, value) "
        "select (select id from chat as main where main.peer = chat.peer and main.topic = 0), "
        f"'budget', max(cast(value as integer)) {budgets} group by peer"
    )
    op.execute(
        "delete from preference where key = 'budget' "
        "and chat_id in (select id from chat where topic != 0)"
    )
