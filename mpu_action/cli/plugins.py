"""`--import MODULE`, by which every command takes scorers, backbones and losses from a user's own file."""

import argparse
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module, util
from pathlib import Path

from mpu_action.errors import InputError
from mpu_action.files import as_path
from mpu_action.formats import sha256


def add_import(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="first run this .py file or module, which registers your own scorer, backbone or loss. "
        "May be repeated",
    )


def import_plugins(argv: Sequence[str] | None) -> None:
    """Import what the command line names. It comes before parsing, whose choices include the plug-ins'."""
    early = argparse.ArgumentParser(prog="mpu-action", add_help=False, allow_abbrev=False)
    add_import(early)
    for name in early.parse_known_args(argv)[0].imports:
        is_file = name.lower().endswith(".py") or len(Path(name).parts) > 1
        try:
            _import_file(as_path(name).resolve()) if is_file else _import_module(name)
        except Exception as error:
            raise InputError(f"--import {name}: {_cause(error)}") from error


def _import_module(name: str) -> None:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError("this is neither a .py file nor the name of a module")
    _search_last(Path.cwd())
    try:
        import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise InputError("no such module is installed or in this folder") from None
        raise


def _import_file(file: Path) -> None:
    """Import it under its own name if that is free, so that a config that names it gets the same module."""
    if not file.is_file() or file.suffix != ".py":
        raise InputError("this is not a .py file" if file.exists() else "no such file")
    _search_last(file.parent)
    name = file.stem
    if not name.isidentifier() or _file_of(name) != file:
        name = f"plugin_{sha256(bytes(file))[:12]}"
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, file)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = module = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise


def _file_of(module: str) -> Path | None:
    loaded = sys.modules.get(module)
    origin = getattr(loaded, "__file__", None) if loaded else getattr(util.find_spec(module), "origin", None)
    return Path(origin).resolve() if origin else None


def _search_last(folder: Path) -> None:
    """Let Python find modules in a folder, without their hiding any that are installed."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _cause(error: Exception) -> str:
    """The error, after the line of the plug-in that led to it."""
    if isinstance(error, SyntaxError):
        return f"{error.filename}, line {error.lineno}: {error.msg}"
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f"{frame.filename}, line {frame.lineno}: " for frame in frames if frame.name == "<module>"]
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{lines[0] if lines else ''}{kind}{error}"
