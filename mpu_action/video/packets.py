"""What a video's packets tell about its frames, without decoding any."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import av
from av.container import InputContainer
from av.video.stream import VideoStream

# DivX and Xvid write packets this small where a frame repeats or was packed into an earlier packet.
PLACEHOLDER_BYTES = 19

_INTRA_CODECS = {"dnxhd", "ffv1", "huffyuv", "mjpeg", "png", "prores", "rawvideo", "utvideo"}
# Codecs with one shown frame in each packet. VP8 is not one: it has packets that are never shown.
_ONE_FRAME_A_PACKET = {"av1", "h264", "hevc", "mpeg4", "vp9", *_INTRA_CODECS}


class PacketMark(NamedTuple):
    """What is needed to seek to a packet and recognise it. Times are in the stream's time base."""

    pts: int
    seek_time: int
    position: int
    size: int


@dataclass
class PacketIndex:
    """What one pass over the packets of a video stream found."""

    timestamps: "array[int]" = field(default_factory=lambda: array("q"))  # of shown packets, in file order
    durations: "array[int]" = field(default_factory=lambda: array("q"))  # of those, or 0
    first: PacketMark | None = None  # the first packet, if it can be recognised after a seek
    keys: list[PacketMark] = field(default_factory=list)  # the shown packets that claim to be key frames
    stores_times: bool = False  # the container holds each frame's true time, which identifies the frame
    one_frame_each: bool = False  # every timestamp stands for one frame
    trimmed: bool = False  # some packets are decoded but not shown, as after a cut without re-encoding
    ends_mid_packet: bool = False  # the file ends inside its last packet


def index_packets(container: InputContainer, stream: VideoStream) -> PacketIndex:
    """Index the packets of a freshly opened container, reading it to its end."""
    codec = stream.codec_context.codec.canonical_name
    kind = container.format.name.split(",")[0]
    # AVI stores the order of decoding only, which is the order of display if no frames are reordered.
    plain_avi = kind == "avi" and codec in {"mpeg4", *_INTRA_CODECS} and not stream.codec_context.has_b_frames
    index = PacketIndex(stores_times=plain_avi or kind in ("mov", "matroska", "mpegts", "flv"))
    index.one_frame_each = index.stores_times and kind != "mpegts" and codec in _ONE_FRAME_A_PACKET
    for number, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
        index.ends_mid_packet = packet.is_corrupt
        if number == 0:
            index.first = _mark(packet)
        if codec == "mpeg4" and packet.size <= PLACEHOLDER_BYTES:
            index.one_frame_each = False
        if packet.pts is None:
            index.stores_times = index.one_frame_each = False
        elif packet.is_discard:
            index.trimmed = True
        else:
            index.timestamps.append(packet.pts)
            index.durations.append(packet.duration or 0)
            if packet.is_keyframe and (mark := _mark(packet)):
                index.keys.append(mark)
    return index


def _mark(packet: av.Packet) -> PacketMark | None:
    if packet.pts is None or packet.pos is None:
        return None
    seek_time = packet.pts if packet.dts is None else min(packet.pts, packet.dts)
    return PacketMark(packet.pts, seek_time, packet.pos, packet.size)
