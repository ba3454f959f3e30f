"""Images, audio, video and PDFs in a prompt."""

import mimetypes
from dataclasses import dataclass, field
from pathlib import Path

from skillwing.errors import UsageError

# Gemini takes 20 MB in a request, and base64 adds a third.
MAX_MEDIA_BYTES = 14 * 2**20
_SUBTYPES = {
    "image": "bmp gif heic heif jpeg png webp",
    "audio": "aac flac m4a mp3 mp4 mpeg ogg opus vnd.wave wav wave webm x-wav",
    "video": "3gpp avi mp4 mpeg mpg quicktime webm wmv x-flv",
    "application": "json pdf",
    "text": "css csv html javascript plain rtf xml",
}
# Systems and chat apps use the first name, and the harness takes only the second.
_RENAMED = {
    "audio/x-flac": "audio/flac",
    "audio/x-m4a": "audio/m4a",
    "video/x-ms-wmv": "video/wmv",
    "video/x-msvideo": "video/avi",
}
MEDIA_TYPES = frozenset(
    f"{kind}/{sub}" for kind, subs in _SUBTYPES.items() for sub in subs.split()
).union(_RENAMED)
# The standard library's table lacks these unless the system supplies them.
_SUFFIXES = {
    ".flac": "audio/flac",
    ".m4a": "audio/m4a",
    ".md": "text/plain",
    ".oga": "audio/ogg",
    ".ogg": "audio/ogg",
    ".webp": "image/webp",
}


@dataclass(frozen=True, slots=True)
class Media:
    """Bytes that the model takes directly. In a prompt, a `Path` is read into one."""

    data: bytes = field(repr=False)
    mime_type: str

    def __post_init__(self) -> None:
        _check(self.mime_type, len(self.data))
        object.__setattr__(self, "mime_type", _RENAMED.get(self.mime_type, self.mime_type))

    @classmethod
    def read(cls, path: Path) -> Media:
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
