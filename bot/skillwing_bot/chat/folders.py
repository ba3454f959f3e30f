"""Each chat's folder."""

from pathlib import Path

from skillwing_bot.store.tables import Chat


def of_chat(data_dir: Path, chat: Chat) -> Path:
    return data_dir / "chats" / str(chat.id)


def make(data_dir: Path, chat: Chat) -> None:
    """Blocks."""
    folder = of_chat(data_dir, chat)
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.mkdir(mode=0o700, exist_ok=True)
