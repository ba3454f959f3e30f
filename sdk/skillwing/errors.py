"""The exception tree. Every message names the cause and the next step."""


class SkillwingError(Exception):
    """The base of every error this library raises. Its message is fit to show to a person."""
