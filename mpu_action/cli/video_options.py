"""The flags of every command that reads a user's videos."""

import argparse


def add_fps_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fps", type=float, help="the frame rate of raw frames and of streams that state none (default: 25)"
    )
