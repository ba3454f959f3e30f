"""The assistant in a terminal: the same chat session as Telegram's, with another channel."""
