"""Telling a cut-off file from a short one.

Decoders stop quietly where the data ends, and frame counts in headers are often wrong in sound files.
The byte length that a container declares for its media data is the reliable sign.
"""

from pathlib import Path
from typing import BinaryIO

_UNKNOWN_RIFF_LENGTH = 0xFFFFFFFF  # left by writers that cannot seek back
_MP4_MEDIA_BOXES = (b"mdat", b"moof", b"moov")
_MP4_FIRST_BOXES = (b"ftyp", b"styp", b"wide", b"free", b"skip", *_MP4_MEDIA_BOXES)
_EBML_HEADER = b"\x1a\x45\xdf\xa3"


def declared_length(path: Path) -> int:
    """The bytes that an AVI, MP4, MOV, MKV or WebM file must have to hold its frames; 0 if it does not say."""
    with path.open("rb") as file:
        start = file.read(12)
        file.seek(0)
        if start[:4] == b"RIFF" and start[8:] == b"AVI ":
            return _avi_length(file)
        if start[4:8] in _MP4_FIRST_BOXES:
            return _mp4_length(file, path.stat().st_size)
        if start[:4] == _EBML_HEADER:
            return _matroska_length(file)
    return 0


def _avi_length(file: BinaryIO) -> int:
    position = end = 0
    while len(header := file.read(12)) == 12 and header[:4].isalnum():
        length = int.from_bytes(header[4:8], "little")
        if header[:4] == b"RIFF":  # large files have several
            position += 12
        elif length == _UNKNOWN_RIFF_LENGTH:
            break
        else:
            if header[:4] == b"LIST" and header[8:] == b"movi":
                end = position + 8 + length
            position += 8 + length + length % 2
        file.seek(position)
    return end


def _mp4_length(file: BinaryIO, file_length: int) -> int:
    position = end = 0
    while position + 8 <= file_length:
        file.seek(position)
        header = file.read(16)
        length = int.from_bytes(header[:4], "big")
        if length == 1:
            length = int.from_bytes(header[8:], "big")
        if length < 8:  # 0 means "to the end of the file"
            break
        position += length
        if header[4:8] in _MP4_MEDIA_BOXES:
            end = position
    return end


def _matroska_length(file: BinaryIO) -> int:
    end = 0
    for _element in ("EBML header", "segment"):
        file.seek(end + 4)
        field = file.read(8)
        if not field or not field[0]:
            return 0
        width = 9 - field[0].bit_length()
        unknown = (1 << 7 * width) - 1  # left by live recorders
        length = int.from_bytes(field[:width], "big") & unknown
        if length == unknown:
            return 0
        end += 4 + width + length
    return end
