"""`prepare`, from any source to data sets that are checked and ready to write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mpu_action.errors import InputError, some
from mpu_action.labels.examples import Example, gather, note_shared_groups, with_named_groups, without_missing
from mpu_action.labels.holding_out import with_calibration
from mpu_action.labels.official import Part
from mpu_action.labels.overlap import overlaps, without_overlap
from mpu_action.labels.own_task import Pool, unknown_examples, without_copies
from mpu_action.labels.prepared import DEFAULT_TEST_SHARE, UNKNOWN, PreparedDataset, load_prepared
from mpu_action.labels.tasks import Task, build_task
from mpu_action.text import Note

_OVERLAP_REMEDY = "Leave them out with --overlap drop, or accept them with --overlap keep"
_ALLOW_MISSING = "Complete the copy, or add --allow-missing to go on without them."


@dataclass(frozen=True)
class Preparation:
    """The choices that apply to every source."""

    unknown_sets: Sequence[tuple[str, Path]]  # further ones, each after its name
    hold_out: float | None
    overlap: str  # "refuse", "drop" or "keep"
    allow_missing: bool
    encoding: str | None
    note: Note

    def official(
        self, task: Task, split: int, root: Path | None, folders: Mapping[Part, Path | None], out: Path
    ) -> PreparedDataset:
        dataset, missing = build_task(task, split, root, folders, out, self.encoding)
        if any(missing.values()):
            counts = ", ".join(
                f"{len(paths):,} of {len(paths) + len(dataset.lists[name].clips):,} {name}"
                for name, paths in missing.items()
            )
            first = next(path for paths in missing.values() for path in paths)
            shortfall = f"Listed videos are missing: {counts}. The first is {first}"
            if not self.allow_missing:
                raise InputError(f"{shortfall}\n{_ALLOW_MISSING}")
            self.note(f"{shortfall}. Results on a partial copy do not compare with published ones.")
        return self._completed(dataset, "HMDB-51" if task.unknown_from_hmdb51 else "UCF-101")

    def extended(self, folder: Path) -> PreparedDataset:
        """A prepared folder with the further unknown sets. Its checkpoints can be tested on the result."""
        return self._completed(load_prepared(folder, self.encoding, self.note), UNKNOWN)

    def pool(self, sources: Sequence[Path], group_pattern: str | None, test_share: float | None) -> Pool:
        """A user's clips, parted into those to train and to test on."""
        examples = self._present(gather(sources, None, None, None, self.note, self.encoding))
        examples = self._with_one_class_each(with_named_groups(examples, group_pattern, self.note))
        pool, test = Pool.of(examples, sources[0]), [each for each in examples if each.split == "test"]
        if not test:
            pool = pool.with_test_clips(test_share or DEFAULT_TEST_SHARE, self.note)
        elif test_share:
            raise InputError("--test-share does not apply: these clips have a split of their own")
        note_shared_groups((each for each in examples if each.split == "train"), test, self.note)
        if untested := sorted({*pool.classes_in("train")} - {*pool.classes_in("test")}):
            cause = "" if test else ", since groups stay whole"
            self.note(f"These classes have no test clips{cause}: {some(untested)}.")
        if untrained := sorted({*pool.classes_in("test")} - {*pool.classes_in("train")}):
            self.note(f"These classes have no training clips, so they are unknown: {some(untrained)}.")
        return pool

    def named(self, pool: Pool, unknown_classes: Sequence[str]) -> PreparedDataset:
        dataset = self._completed(pool.task(pool.classes_named(unknown_classes)), "left-out")
        if not dataset.unknown_classes:
            self.note(
                "There is no unknown set, so a test gives closed-set figures only. For one, give "
                "--draw-unknown N, --unknown-classes or --unknown."
            )
        return dataset

    def drawn(self, pool: Pool, count: int, seeds: Sequence[int]) -> dict[int, PreparedDataset]:
        """A task for each seed."""
        further = [(name, [clip.path for clip in each.listed.clips]) for name, each in self._further_sets]
        settings = [count, self.hold_out, self.overlap, further]
        datasets: dict[int, PreparedDataset] = {}
        for seed in dict.fromkeys(seeds):
            dataset = replace(pool.drawn_task(count, seed), class_split=pool.class_split(seed, settings))
            if same := [other for other, each in datasets.items() if each.class_names == dataset.class_names]:
                self.note(
                    f"The seeds {same[0]} and {seed} draw the same classes, so that split counts twice."
                )
            datasets[seed] = self._completed(dataset, "left-out")
        return datasets

    @cached_property
    def _further_sets(self) -> list[tuple[str, Pool]]:
        return [
            (name, Pool.of(self._present(unknown_examples(source, self.encoding, self.note)), source))
            for name, source in self.unknown_sets
        ]

    def _completed(self, dataset: PreparedDataset, title: str) -> PreparedDataset:
        """The data set with further sets and held-out clips. Beside those sets, its own is named `title`."""
        if self.unknown_sets:
            dataset = replace(
                dataset,
                unknown_classes={
                    title if key == UNKNOWN else key: each for key, each in dataset.unknown_classes.items()
                },
                lists={title if key == UNKNOWN else key: each for key, each in dataset.lists.items()},
            )
        for name, pool in self._further_sets:
            dataset = dataset.with_unknown_set(name, pool.class_names, pool.listed)
        for overlap in overlaps(dataset):
            if self.overlap == "refuse":
                raise InputError(f"{overlap} {_OVERLAP_REMEDY}")
            if self.overlap == "drop":
                dataset = without_overlap(dataset, overlap)
            self.note(f"{overlap} They are {'left out' if self.overlap == 'drop' else 'kept'}.")
        return with_calibration(dataset, self.hold_out) if self.hold_out else dataset

    def _present(self, examples: list[Example]) -> list[Example]:
        present, shortfall = without_missing(examples)
        if shortfall and not self.allow_missing:
            raise InputError(f"{shortfall}\n{_ALLOW_MISSING}")
        if shortfall:
            self.note(f"{shortfall}. They are left out.")
        return present

    def _with_one_class_each(self, examples: list[Example]) -> list[Example]:
        """A clip in two classes is both known and unknown as soon as one of them is."""
        examples, disputed = without_copies(examples, self.note)
        if not disputed:
            return examples
        places = " and ".join(f"{example.name} ({example.label})" for example in disputed[0][:3])
        fault = f"Clips in two classes can be both known and unknown: {len(disputed):,}, such as {places}."
        if self.overlap == "refuse":
            raise InputError(f"{fault} {_OVERLAP_REMEDY}")
        self.note(f"{fault} They are {'left out' if self.overlap == 'drop' else 'kept'}.")
        dropped = {id(example) for same in disputed for example in same} if self.overlap == "drop" else set()
        if not (kept := [example for example in examples if id(example) not in dropped]):
            raise InputError(f"{fault} No other clips remain")
        return kept
