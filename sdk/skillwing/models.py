"""Which model answers, and where it is served."""

import os
from dataclasses import dataclass, field

DEFAULT_MODEL = "gemini-3.8-flash"
DEFAULT_IMAGE_MODEL = "gemini-3.1-flash-lite-image"


@dataclass(frozen=True, slots=True)
class Gemini:
    """The Gemini API. What is left out comes from the environment."""

    name: str = field(default_factory=lambda: os.getenv("GEMINI_MODEL") or DEFAULT_MODEL)
    api_key: str = field(default_factory=lambda: os.getenv("GEMINI_API_KEY", ""), repr=False)
    base_url: str | None = field(default_factory=lambda: os.getenv("GOOGLE_GEMINI_BASE_URL"))
    image_model: str = DEFAULT_IMAGE_MODEL


@dataclass(frozen=True, slots=True)
class Vertex:
    """Vertex AI, with application default credentials or an express-mode key."""

    name: str = DEFAULT_MODEL
    project: str = ""
    location: str = "global"
    api_key: str = field(default="", repr=False)
    base_url: str | None = None
    image_model: str = DEFAULT_IMAGE_MODEL


@dataclass(frozen=True, slots=True)
class LocalModel:
    """An OpenAI-compatible server that needs no key, such as Ollama."""

    name: str
    base_url: str = "http://localhost:11434"


Model = Gemini | Vertex | LocalModel
