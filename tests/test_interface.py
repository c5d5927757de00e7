"""docs/interface.md against the product: nothing promised may go, and no flag or export may come unlisted."""

import argparse
import inspect
import re
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

import pytest

import mpu_action
from mpu_action.cli.main import build_parser
from mpu_action.scoring import Evidence
from mpu_action.scoring.scorer import SCORERS

PAGE = Path(__file__).resolve().parents[1] / "docs/interface.md"


def table(first_heading):
    """Each row's first cell as plain text, with the names in its second."""
    lines = PAGE.read_text("utf-8").partition(f"\n| {first_heading} |")[2].partition("\n\n")[0].splitlines()
    rows = [line[2:].replace(r"\|", "|").split(" | ") for line in lines[2:]]
    assert rows
    return {
        re.sub(r"\]\(.*|[`\[]", "", first): [
            name for code in re.findall("`(.*?)`", second) for name in expanded(code)
        ]
        for first, second, *_ in rows
    }


def expanded(pattern):
    """As a shell expands braces."""
    braces = re.search(r"{(.*?)}", pattern)
    if not braces:
        return [pattern]
    return [name for word in braces[1].split(",") for name in expanded(pattern.replace(braces[0], word, 1))]


def parameters(function):
    return [name for name in inspect.signature(function).parameters if name != "self"]


def assert_has(owner, listed, public):
    assert {entry.partition("(")[0] for entry in listed} == set(public)
    for name, _, arguments in (entry.partition("(") for entry in listed):
        if arguments:
            assert parameters(getattr(owner, name)) == re.findall(r"\w+", arguments)
        else:
            assert is_dataclass(owner) or hasattr(owner, name)


def flags_of(parser):
    """With their choices, but for the many scorers, which have a row of their own."""
    flags = set()
    for action in parser._actions:
        choices = "|".join(map(str, action.choices or ())) if len(action.choices or ()) < len(SCORERS) else ""
        if action.dest != "help" and action.help != argparse.SUPPRESS:
            flags |= {f"{flag} {choices}".strip() for flag in action.option_strings}
    return flags


def test_the_commands_and_flags_are_those_listed():
    parser = build_parser()
    parsers = {"mpu-action": parser, **parser._subparsers._group_actions[0].choices}
    listed = {usage.split()[0]: set(flags) for usage, flags in table("Command").items()}
    listed = {
        name: flags | ({"--import"} if name != "mpu-action" else set()) for name, flags in listed.items()
    }
    assert {name: flags_of(each) for name, each in parsers.items()} == listed


@pytest.mark.parametrize(("name", "listed"), table("From").items())
def test_a_package_exports_what_is_listed(name, listed):
    package = import_module(name)
    assert_has(package, listed, package.__all__)


@pytest.mark.parametrize(("name", "listed"), table("Class").items())
def test_a_class_has_the_members_listed(name, listed):
    owner = Evidence if name == "Evidence" else getattr(mpu_action, name)
    members = [*vars(owner), *getattr(owner, "__dataclass_fields__", ())]
    assert_has(owner, listed, [member for member in members if not member.startswith("_")])


def test_one_except_catches_all_bad_input(tmp_path):
    with pytest.raises(mpu_action.InputError):
        mpu_action.Recognizer.load(tmp_path)
    error = mpu_action.VideoError("a.mp4", "empty")
    assert isinstance(error, mpu_action.InputError) and (error.path, error.cause) == (Path("a.mp4"), "empty")


def test_configs_can_name_what_is_listed():
    listed = table("Kind")
    for module in listed.pop("Modules for custom_imports"):
        import_module(module)
    from mmaction.registry import MODELS, TRANSFORMS

    from mpu_action.datasets.source import DATA_SOURCES
    from mpu_action.engine.config import shipped_configs
    from mpu_action.engine.open_set import OpenSetSettings

    exact = {
        "Scorers": SCORERS,
        "Shipped configs": shipped_configs(),
        "open_set keys": [field.name for field in fields(OpenSetSettings)],
        "Video data keys": parameters(DATA_SOURCES.get("PreparedVideos")),
        "Image data keys": parameters(DATA_SOURCES.get("ImageBenchmark")),
    }
    for kind, names in exact.items():
        assert set(listed.pop(kind)) == set(names)
    registered = {*MODELS.module_dict, *TRANSFORMS.module_dict, *DATA_SOURCES.module_dict}
    assert listed and not {name for names in listed.values() for name in names} - registered
