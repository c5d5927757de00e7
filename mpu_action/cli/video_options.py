"""The flags of every command that reads a user's videos."""

import argparse


def add_fps_argument(parser: argparse.ArgumentParser, default: str = "25") -> None:
    parser.add_argument(
        "--fps",
        type=float,
        help=f"the frame rate of raw frames and of streams that state none (default: {default})",
    )
