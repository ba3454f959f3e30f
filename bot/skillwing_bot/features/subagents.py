"""Subagents, which have the turn's tools and its sender's rights."""

from skillwing import Capability
from skillwing_bot.chat.feature import Feature

feature = Feature()
feature.capabilities(lambda chat: [Capability.SUBAGENTS])
