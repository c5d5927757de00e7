"""`mpu-action train`, under the name that MMAction2's users know."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # In place of this folder, where test.py would hide Python's own `test` package.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    from mpu_action.cli.main import main

    sys.exit(main(["train", *sys.argv[1:]]))
