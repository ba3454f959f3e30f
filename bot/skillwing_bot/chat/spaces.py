"""The limits of a space, which is a private chat or a group with all its topics."""

from skillwing.sandbox import Caps
from skillwing_bot.chat import machine
from skillwing_bot.chat.slots import Slots
from skillwing_bot.settings import Settings


class Spaces:
    def __init__(self, settings: Settings) -> None:
        commands, memory = machine.share_out(machine.memory())
        self.caps = Caps(memory=memory)
        self.slots = Slots(settings.total_commands or commands, settings.chat_commands)
