"""The process between us and a command. It is run by its path, and of ours imports `folders`."""
