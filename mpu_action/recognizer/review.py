"""The folder that `discover` writes: a page to look at, and a CSV to fill."""

import itertools
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from mpu_action.errors import InputError
from mpu_action.files import set_aside
from mpu_action.recognizer import names_sheet
from mpu_action.recognizer.cache import default_cache
from mpu_action.recognizer.discovery import Discovery, Group, discover
from mpu_action.recognizer.model_folder import check_destination, read_model
from mpu_action.recognizer.names_sheet import Entry
from mpu_action.recognizer.notes import Notes
from mpu_action.recognizer.refit import next_command, read_record
from mpu_action.recognizer.screening import FEWEST_CLIPS
from mpu_action.recognizer.workers import Workers
from mpu_action.report.page import write_page
from mpu_action.report.previews import Preview, preview
from mpu_action.report.tables import printable

PAGE = "report.html"
_HIGHLIGHTS_OF_A_GROUP = 8
_PREVIEWS = 240  # about 20 MB


@dataclass(frozen=True)
class Review:
    discovery: Discovery
    command: str | None  # None if nothing was rejected, in which case there is no CSV


def write_review(
    model_folder: Path, videos: list[Path], out: Path, groups: int | None, cache: Path | None, notes: Notes
) -> Review:
    """By default the features go where the model's `fit` kept its own."""
    sheet = out / names_sheet.NAME
    _check_folder(out)
    names_sheet.check_unfilled(sheet)
    model, record = read_model(model_folder), read_record(model_folder)
    if cache is None and record.cache is not None and os.access(record.cache, os.W_OK):
        cache = Path(record.cache)
    with Workers() as workers:
        discovery = discover(model, videos, groups, cache or default_cache(), workers, notes)
        previews = _previews(discovery, workers, notes)
    command = next_command(model, model_folder, record, sheet, cache, notes) if discovery.groups else None

    def link(video: Path) -> str:
        path = names_sheet.relative_path(video, out)
        return Path(path).as_uri() if Path(path).is_absolute() else quote(os.fsencode(path))

    names_sheet.check_unfilled(sheet)  # again: it may have been filled in the meantime
    set_aside(out, [names_sheet.NAME, PAGE])
    if discovery.groups:
        names_sheet.write_sheet(sheet, _entries(discovery.groups))
    write_page(
        "discovery.html",
        out,
        discovery=discovery,
        previews=previews,
        highlights=_highlights(discovery) & previews.keys(),
        link=link,
        printable=printable,
        model=printable(model_folder.resolve().name),
        class_names=model.class_names,
        keep=model.keep,
        sheet=sheet.resolve(),
        fewest_clips=FEWEST_CLIPS,
        command=command,
        notes=notes.texts,
    )
    return Review(discovery, command)


def _check_folder(out: Path) -> None:
    try:
        check_destination(out)
    except InputError:
        raise InputError(f"{out}: --out must be a folder that can be written") from None


def _highlights(discovery: Discovery) -> set[Path]:
    """The clips that stand for their groups. The least typical one shows how far a group reaches."""
    each = min(_HIGHLIGHTS_OF_A_GROUP, _PREVIEWS // max(1, len(discovery.groups)))
    return {clip.path for group in discovery.groups for clip in (*group.clips[: each - 1], group.clips[-1])}


def _previews(discovery: Discovery, workers: Workers, notes: Notes) -> dict[Path, Preview]:
    """After the highlights, the least typical clips of each group, among which its strays are."""
    from_last = itertools.zip_longest(*(reversed(group.clips) for group in discovery.groups))
    others = (clip.path for clips in from_last for clip in clips if clip)
    paths = list(dict.fromkeys([*sorted(_highlights(discovery)), *others]))[:_PREVIEWS]
    previews = {}
    with notes.bar("previews", len(paths)) as bar:
        for path, (_, result) in zip(paths, workers.map(preview, paths), strict=True):
            if isinstance(result, Preview):
                previews[path] = result
            else:
                notes(f"No preview of {result}")
            bar.update()
    return previews


def _entries(groups: tuple[Group, ...]) -> list[Entry]:
    """The rows of whole groups come first, so that naming them takes no scrolling."""
    whole = [Entry(group.number, group.closest[0][0], len(group.clips)) for group in groups if group.number]
    return whole + [Entry(group.number, clip.closest, clip.path) for group in groups for clip in group.clips]
