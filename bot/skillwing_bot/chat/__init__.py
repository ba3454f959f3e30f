"""Chats and their turns. Nothing here knows of Telegram."""
