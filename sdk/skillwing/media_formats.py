"""Telling from its bytes whether a file is media that Gemini takes. Its name proves nothing."""

import re
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class MediaFormat:
    mime_type: str
    pattern: bytes
    """Matches from the file's first byte."""
    landmarks: tuple[bytes, ...] = ()
    """What a whole file holds, in this order."""

    def is_whole(self, data: bytes) -> bool:
        """False for a file that was cut short. It does not find all damage."""
        position = 0
        for landmark in self.landmarks:
            position = data.find(landmark, position)
            if position < 0:
                return False
        return True


_MP4 = rb"\0...ftyp(iso|mp4|avc1|dash|3g|M4V|MSNV)"
_FORMATS = (
    MediaFormat("image/png", rb"\x89PNG\r\n\x1a\n", (b"IHDR", b"IDAT", b"IEND")),
    MediaFormat("image/jpeg", rb"\xff\xd8\xff", (b"\xff\xda", b"\xff\xd9")),
    MediaFormat("image/webp", rb"RIFF....WEBP", (b"VP8",)),
    MediaFormat("image/heic", rb"\0...ftyp(hei[cx]|hev[cx])", (b"mdat",)),
    MediaFormat("image/heif", rb"\0...ftyp(mif1|msf1)", (b"mdat",)),
    MediaFormat("application/pdf", rb"(\xef\xbb\xbf)?\s*%PDF-\d", (b"obj", b"%%EOF")),
    MediaFormat("audio/ogg", rb"OggS\0"),
    MediaFormat("audio/flac", rb"fLaC[\0\x80]"),
    MediaFormat("audio/wav", rb"RIFF....WAVE", (b"fmt ", b"data")),
    MediaFormat("audio/mpeg", rb"ID3[\x02-\x04]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]"),
    MediaFormat("audio/aac", rb"\xff[\xf1\xf9]"),
    MediaFormat("audio/m4a", rb"\0...ftypM4[AB]", (b"moov",)),
    MediaFormat("video/quicktime", rb"\0...ftypqt", (b"moov",)),
    MediaFormat("video/3gpp", rb"\0...ftyp3g.*hdlr.{8}vide", (b"moov",)),
    # These containers hold video or only sound, and the model rejects a video with no frames.
    MediaFormat("video/mp4", _MP4 + rb".*hdlr.{8}vide", (b"moov",)),
    MediaFormat("audio/mp4", _MP4, (b"moov",)),
    MediaFormat("video/webm", rb"\x1aE\xdf\xa3.{,40}webm.*V_(VP8|VP9|AV1|MPEG)"),
    MediaFormat("audio/webm", rb"\x1aE\xdf\xa3.{,40}webm"),
    MediaFormat("video/avi", rb"RIFF....AVI ", (b"movi",)),
    MediaFormat("video/mpeg", rb"\0\0\x01[\xb3\xba]"),
    MediaFormat("video/wmv", rb"0&\xb2u\x8ef\xcf\x11"),
    MediaFormat("video/x-flv", rb"FLV\x01"),
)


def media_format(data: bytes) -> MediaFormat | None:
    """A file's format. Its first kilobytes tell whether it has one, but not always which."""
    return next((each for each in _FORMATS if re.match(each.pattern, data, re.DOTALL)), None)
