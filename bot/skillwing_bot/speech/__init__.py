"""Transcription, voices and pictures, whose large libraries live in a short-lived process."""

from skillwing_bot.speech.client import Speech, SpeechError

__all__ = ["Speech", "SpeechError"]
