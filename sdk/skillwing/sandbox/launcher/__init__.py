"""The process between us and a command. It is run by its path, and imports nothing of ours."""
