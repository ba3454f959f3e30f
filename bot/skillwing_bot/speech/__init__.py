"""Transcription and voices. Their large libraries live in a process that comes and goes."""

from skillwing_bot.speech.client import Speech, SpeechError

__all__ = ["Speech", "SpeechError"]
