"""Open maF1 on synthetic decisions, against a plain loop over scikit-learn's `f1_score`."""

import argparse
import statistics
import time

import numpy as np
from sklearn.metrics import f1_score

from mpu_action.evaluation import open_f1

Decisions = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]  # the arguments of `OpenF1`


def synthetic_decisions(known: int, classes: int, unknown: int, unknown_classes: int) -> Decisions:
    """About 80% of the known videos are right, and 60% of the unknown ones are rejected."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=known)
    decisions = np.where(random.random(known) < 0.8, labels, random.integers(classes + 1, size=known))
    rejected = np.where(random.random(unknown) < 0.6, classes, random.integers(classes, size=unknown))
    return labels, decisions, random.integers(unknown_classes, size=unknown), rejected, classes


def plain_loop(given: Decisions) -> float:
    labels, decisions, unknown_labels, unknown_decisions, classes = given
    random, present = np.random.RandomState(123), np.unique(unknown_labels)
    means, openness = [], []
    for size in range(1, len(present) + 1):
        scores = []
        for _ in range(open_f1.DRAWS):
            drawn = unknown_decisions[np.isin(unknown_labels, random.choice(present, size, replace=False))]
            truth = np.append(labels, np.full(len(drawn), classes))
            scores.append(f1_score(truth, np.append(decisions, drawn), average="macro"))
        means.append(np.mean(scores))
        openness.append(1 - np.sqrt(2 * classes / (2 * classes + size)))
    return float(np.average(means, weights=openness))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unknown", type=int, default=30_000, help="videos")
    parser.add_argument("--unknown-classes", type=int, default=305, help="default: as Moments in Time v2")
    parser.add_argument("--known", type=int, default=3783, help="videos; default: as UCF-101's test list")
    parser.add_argument("--known-classes", type=int, default=101)
    args = parser.parse_args()
    given = synthetic_decisions(args.known, args.known_classes, args.unknown, args.unknown_classes)
    print(
        f"{args.unknown} unknown videos of {args.unknown_classes} classes, "
        f"{args.known} known videos of {args.known_classes} classes"
    )
    start = time.perf_counter()
    expected = plain_loop(given)
    plain_s = time.perf_counter() - start
    print(f"Plain loop: {expected:.12f} in {plain_s:.1f} s")
    for case, keep_draws in (("first call", False), ("later calls, which reuse the draws", True)):
        times = []
        for _ in range(7):
            if not keep_draws:
                open_f1._drawn_classes.cache_clear()
            start = time.perf_counter()
            found = open_f1.OpenF1(*given).curve().open_maf1
            times.append(time.perf_counter() - start)
        if abs(found - expected) > 1e-12:
            raise SystemExit(f"The results differ: {found} and {expected}")
        ours_s = statistics.median(times)
        print(f"Ours, {case}: {found:.12f} in {1000 * ours_s:.1f} ms, {plain_s / ours_s:.0f}× faster")


if __name__ == "__main__":
    main()
