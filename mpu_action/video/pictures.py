"""Turning decoded frames into upright RGB arrays."""

import numpy as np
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter

# Colour matrices by their numbers in ITU-T H.273. swscale refuses a frame with any but those it knows.
_BT709, _UNSPECIFIED, _BT601, _BT2020 = 1, 2, 6, 9
_KNOWN_MATRICES = (0, _BT709, _UNSPECIFIED, 4, 5, _BT601, 7, _BT2020)
_WIDE_GAMUT_MATRICES = (10, 11, 14, 15)  # BT.2020 with constant luminance, SMPTE 2085, ICtCp and IPT
_MATRICES_FROM_PRIMARIES = (12, 13)
_MATRIX_OF_PRIMARIES = {5: _BT601, 6: _BT601, 9: _BT2020}


class PictureConverter:
    """Converts the frames of one video to the size and orientation that its first frame is shown in."""

    def __init__(self, first: VideoFrame, pixel_aspect: float = 1) -> None:
        matrix = first.side_data.get("DISPLAYMATRIX")
        # A stored pixel (x, y) is shown at (a·x + c·y, b·x + d·y): this covers turns and mirrors alike.
        a, b, _, c, d = (
            (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        )
        self._transposed = abs(b) > abs(a)
        across, down = (c, b) if self._transposed else (a, d)
        self._column_step, self._row_step = (-1 if across < 0 else 1), (-1 if down < 0 else 1)
        width = max(1, round(first.width * pixel_aspect))
        self._shape = (width, first.height) if self._transposed else (first.height, width)
        self._reformatter = VideoReformatter()

    def shape(self, short_side: int | None) -> tuple[int, int]:
        """The upright height and width, scaled so that the smaller is `short_side`."""
        scale = short_side / min(self._shape) if short_side else 1
        return int(self._shape[0] * scale + 0.5), int(self._shape[1] * scale + 0.5)

    def convert(self, frame: VideoFrame, short_side: int | None) -> np.ndarray:
        """Return uint8 RGB of shape (H, W, 3)."""
        height, width = self.shape(short_side)
        if self._transposed:
            height, width = width, height
        frame.colorspace = _nearest_matrix(frame)
        picture = self._reformatter.reformat(frame, width, height, "rgb24", threads=1).to_ndarray()
        if self._transposed:
            picture = picture.swapaxes(0, 1)
        return picture[:: self._row_step, :: self._column_step]


def _nearest_matrix(frame: VideoFrame) -> int:
    if frame.colorspace in _KNOWN_MATRICES:
        return frame.colorspace
    if frame.colorspace in _MATRICES_FROM_PRIMARIES:
        return _MATRIX_OF_PRIMARIES.get(frame.color_primaries, _BT709)
    return _BT2020 if frame.colorspace in _WIDE_GAMUT_MATRICES else _UNSPECIFIED
