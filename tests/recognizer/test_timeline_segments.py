"""From the windows' answers to segments."""

from itertools import pairwise, product

import numpy as np
import pytest

from mpu_action import Prediction
from mpu_action.timeline import segments
from mpu_action.timeline.segments import Segment, Window, segments_of


def answers(text):
    """A letter for each second's window: a capital if it is accepted. A new shot starts after each |."""
    start_s = 0
    for shot in text.split("|"):
        for number, letter in enumerate(shot):
            known = letter.isupper()
            answer = Prediction(None, letter if known else None, letter.upper(), 1.0 - known, 0.5)
            yield Window(start_s, start_s + 1, number == 0, answer)
            start_s += 1


def smoothed(text):
    """With windows of 8 s: a letter for each second, and ? for unknown."""
    found = segments_of(answers(text), "ABC", 8, 8)
    return "".join((each.label or "?") * round(each.end_s - each.start_s) for each in found)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A", "A"),
        ("A" * 20 + "BBB" + "A" * 20 + "aaaa" + "A" * 20, "A" * 67),
        ("A" * 20 + "B" * 20 + "c" * 20, "A" * 20 + "B" * 20 + "?" * 20),
        ("A" * 20 + "B" * 9 + "A" * 20, "A" * 20 + "B" * 9 + "A" * 20),
        ("BB" + "A" * 20 + "CC", "A" * 24),
        ("AAAAAA|BBBB|AAAAAA", "AAAAAABBBBAAAAAA"),
        ("AAAAAA|BBB|AAAAAA", "A" * 15),
        ("AAAAAA|B|c|AAAAAA", "A" * 14),
        ("AAAAAA|BB|CCCCCC|AA", "AAAAAABBCCCCCCAA"),
    ],
)
def test_brief_changes_go_and_lasting_ones_stay(text, expected):
    assert smoothed(text) == expected


def test_a_label_does_not_outlive_its_windows():
    assert "A" not in smoothed("A" * 20 + "BCb" * 40)[30:]


def test_an_unknown_segment_names_the_action_that_was_closest_longest():
    assert list(segments_of(answers("abbAb" * 4), "ABC", 8, 8)) == [Segment(0, 20, None, "B", 0.8)]


def test_the_path_is_the_cheapest_of_all():
    def cost(text, path):
        said = [letter if letter.isupper() else "?" for letter in text]
        misfits = [
            (one != two) * (1 if "?" in (one, two) else segments._OTHER_ACTION)
            for one, two in zip(said, path, strict=True)
        ]
        return sum(misfits) + 2 * segments._CHANGE_COST * sum(one != two for one, two in pairwise(path))

    rng = np.random.default_rng(0)
    for _ in range(20):
        text = "".join(rng.choice(list("ABa"), 6))
        path = ["AB?"[state] for _, state in segments._smoothed(answers(text), ("A", "B", None), 2)]
        assert cost(text, path) == min(cost(text, other) for other in product("AB?", repeat=6))


def test_noise_gives_whole_segments_of_half_a_window_or_more_and_gives_them_soon():
    rng = np.random.default_rng(0)
    text = "".join(letter * int(rng.integers(1, 12)) for letter in rng.choice(list("ABCab"), 600).tolist())
    read, found = [], []
    for segment in segments_of((read.append(each) or each for each in answers(text)), "ABC", 8, 8):
        assert len(read) - segment.end_s <= 3.5 * 8
        found.append(segment)
    assert len(found) > 100 and (found[0].start_s, found[-1].end_s) == (0, len(text))
    assert all(one.end_s == two.start_s and one.label != two.label for one, two in pairwise(found))
    assert min(each.end_s - each.start_s for each in found) >= 4
