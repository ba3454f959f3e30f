"""The Telegram assistant and the command line, built on the public API of `skillwing`."""
