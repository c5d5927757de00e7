import json
import pickle
from dataclasses import asdict, replace

import numpy as np
import pytest
from synthetic_scores import synthetic_scores

from mpu_action.errors import InputError
from mpu_action.evaluation.evaluate import evaluate
from mpu_action.evaluation.score_file import load_scores, save_scores
from mpu_action.scoring.evidence import Evidence

SCORES = synthetic_scores(size=16)
DEAR = {
    "ind_conf": [0.9, 0.6, 0.5],
    "ind_unctt": [0.1, 0.3, 0.6],
    "ind_pred": [0, 1, 1],
    "ind_label": [0, 1, 2],
    "ood_conf": [0.4, 0.5],
    "ood_unctt": [0.8, 0.5],
    "ood_pred": [2, 0],
    "ood_label": [0, 1],
}


@pytest.fixture
def saved(tmp_path):
    save_scores(tmp_path / "scores.npz", SCORES)
    return tmp_path / "scores.npz"


def rewrite(path, header=(), **arrays):
    """Change a saved file. An array of None is removed."""
    with np.load(path) as archive:
        members = dict(archive)
    text = json.dumps(json.loads(members["header"].tobytes()) | dict(header))
    members |= {"header": np.frombuffer(text.encode(), np.uint8), **arrays}
    np.savez(path, **{name: array for name, array in members.items() if array is not None})


def test_every_field_survives(tmp_path):
    odd = replace(
        SCORES.sets[-1],
        name="a/b ünknown",
        ids=np.array([f"caf\udce9 {row}.avi" for row in range(16)], dtype=object),
        root="/videos",
        official_size=99,
        skipped={"x.avi": "empty"},
    )
    scores = replace(
        SCORES,
        sets=(*SCORES.sets[:-1], odd),
        evidence=Evidence("softplus", None, 0.1),
        threshold_from="calibration",
        keep=0.9,
        protocol="image",
    )
    save_scores(tmp_path / "new" / "scores.npz", scores)
    loaded = load_scores(tmp_path / "new")
    np.testing.assert_equal(asdict(loaded), asdict(scores))
    assert list(loaded.methods) == list(scores.methods)
    assert [path.name for path in (tmp_path / "new").iterdir()] == ["scores.npz"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"header": {"version": 3}}, "newer mpu-action.*upgrade"),
        ({"header": {"format": "other"}}, "not a score file"),
        ({"header": {"sets": 3}}, "header is damaged"),
        ({"header": {"sets": []}}, "one known test set"),
        ({"header": {"evidence": {"function": "cosh"}}}, "cosh"),
        ({"sets/0/labels": None}, "lacks 'sets/0/labels'"),
        ({"sets/2/labels": np.full(16, 4)}, "labels from 4 to 4, for 4 classes"),
        ({"sets/2/labels": np.zeros(15, int)}, "15 labels"),
        ({"sets/2/outputs/logits": np.zeros((16, 5))}, r"logits of shape \(16, 5\)"),
        ({"sets/2/outputs/logits": np.full((16, 4), np.nan)}, "not finite"),
        ({"sets/2/outputs/features": np.zeros((16, 3))}, "differ in width"),
        ({"last_layer/weight": np.zeros((2, 12))}, "last layer"),
        ({"sets/2/ids": np.array([{}] * 16)}, "pickled"),
    ],
)
def test_a_file_that_does_not_hang_together_is_named(saved, change, cause):
    rewrite(saved, **change)
    with pytest.raises(InputError, match=f"scores.npz: .*{cause}"):
        load_scores(saved)


def test_cut_or_corrupted_bytes_give_a_clear_error_or_the_right_scores(saved):
    intact, random = saved.read_bytes(), np.random.default_rng(0)
    damaged = [b"", b"text", pickle.dumps({}), intact[:100], intact[:-30]]
    for place in random.integers(len(intact), size=60):
        damaged.append(intact[:place] + bytes([intact[place] ^ 0x5A]) + intact[place + 1 :])
    for content in damaged:
        saved.write_bytes(content)
        try:
            loaded = load_scores(saved)
        except InputError as error:
            assert str(saved) in str(error)
        else:
            np.testing.assert_equal(asdict(loaded), asdict(SCORES))


def test_missing_paths(tmp_path):
    with pytest.raises(InputError, match="holds no scores"):
        load_scores(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        load_scores(tmp_path / "absent.npz")


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_dears_file(tmp_path, shape):
    np.savez_compressed(
        tmp_path / "I3D_result.npz", **{key: np.reshape(each, shape) for key, each in DEAR.items()}
    )
    scores = load_scores(tmp_path / "I3D_result.npz")
    assert scores.methods == {"I3D": "stored"} and len(scores.class_names) == 3
    # The first has S = 30 and max α = 27, so its MPU is 3·27 − 30.
    assert evaluate(scores, ["mpu"]).main.answers["known"].uncertainty[0] == pytest.approx(-np.log(52))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": [1]}, "neither our score file nor DEAR's"),
        ({"ind_conf": [1]}, "lacks ind_unctt"),
        ({"ind_openmax": [[1]], "ind_label": [0]}, "DEAR's OpenMax script"),
        (DEAR | {"ood_unctt": [0.1]}, "uncertainty of shape"),
        (DEAR | {"ood_unctt": [0.1, np.inf]}, "not finite"),
        (DEAR | {"ind_pred": [0, -1, 1]}, "ind_pred"),
        (DEAR | {"ood_label": []}, "ood_label"),
    ],
)
def test_other_archives_are_refused(tmp_path, arrays, cause):
    np.savez(tmp_path / "other.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        load_scores(tmp_path / "other.npz")
