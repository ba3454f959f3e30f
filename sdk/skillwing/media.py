"""Images, audio, video and PDFs in a prompt."""

import mimetypes
from dataclasses import dataclass, field
from pathlib import Path

from skillwing.errors import UsageError

# Gemini takes 20 MB in a request, and base64 adds a third.
MAX_MEDIA_BYTES = 14 * 2**20
_SUBTYPES = {
    "image": "bmp jpeg png webp gif",
    "audio": "aac flac m4a mp3 mp4 mpeg ogg opus wav webm x-wav",
    "video": "3gpp mp4 mpeg quicktime webm",
    "application": "json pdf",
    "text": "csv html plain xml",
}
MEDIA_TYPES = frozenset(f"{kind}/{sub}" for kind, subs in _SUBTYPES.items() for sub in subs.split())
# The standard library's table lacks these unless the system supplies them.
_SUFFIXES = {".webp": "image/webp", ".ogg": "audio/ogg", ".oga": "audio/ogg", ".md": "text/plain"}


@dataclass(frozen=True, slots=True)
class Media:
    """Bytes that the model takes directly. In a prompt, a `Path` is read into one."""

    data: bytes = field(repr=False)
    mime_type: str

    def __post_init__(self) -> None:
        _check(self.mime_type, len(self.data))

    @classmethod
    def read(cls, path: Path) -> "Media":
        guessed = _SUFFIXES.get(path.suffix.lower()) or mimetypes.guess_type(path)[0]
        mime_type = guessed or f"a file like {path.name}"
        try:
            _check(mime_type, path.stat().st_size)
            return cls(path.read_bytes(), mime_type)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _check(mime_type: str, size: int) -> None:
    if mime_type not in MEDIA_TYPES:
        raise UsageError(
            f"The model cannot take {mime_type}. Send an image, audio, video, a PDF or text."
        )
    if not 0 < size <= MAX_MEDIA_BYTES:
        raise UsageError(
            f"The model takes files of 1 byte to {MAX_MEDIA_BYTES >> 20} MiB, and this one has "
            f"{size:,} bytes. Send another."
        )
