"""Making sure at each start that no chat can get the folder or the taught skills of another."""

import asyncio
import logging

from skillwing.sandbox import folders
from skillwing_bot.chat.assistant import Assistant
from skillwing_bot.chat.feature import Feature
from skillwing_bot.chat.folders import PACKAGES, Labels
from skillwing_bot.chat.spaces import own_packages
from skillwing_bot.store import chats

log = logging.getLogger(__name__)
feature = Feature()


@feature.startup
async def tie_files_to_their_chats(assistant: Assistant) -> None:
    labels = await asyncio.to_thread(Labels.read, assistant.settings.data_dir)
    known = await assistant.db.run(chats.addresses)
    labels.check(known)
    owners = labels.owners()
    for record in assistant.skill_store.records():
        if record.scope and record.scope.isdecimal():
            owners.setdefault(int(record.scope), None)
    if unknown := {id: address for id, address in owners.items() if id not in known}:
        log.warning(
            "The database does not know the chats %s, and may be an older copy. Their files and "
            "skills go to no other chat",
            sorted(unknown),
        )
        await assistant.db.run(chats.reserve, unknown)
    await asyncio.to_thread(labels.complete, await assistant.db.run(chats.everyone))


@feature.startup
async def delete_unknown_chats_packages(assistant: Assistant) -> None:
    """They have no label, and can be installed again. A new chat could get their id."""
    data_dir = assistant.settings.data_dir
    stored = await asyncio.to_thread(lambda: set(data_dir.glob(f"{PACKAGES}/chat-*")))
    known = {own_packages(data_dir, chat) for chat in await assistant.db.run(chats.everyone)}
    for folder in stored - known:
        await asyncio.to_thread(folders.remove, await asyncio.to_thread(folder.resolve))
