import os

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from mpu_action.datasets.source import Unreadable
from mpu_action.errors import InputError
from mpu_action.image.benchmark import ImageBenchmark, ImageDataset
from mpu_action.image.image_set import read_folder, read_npz
from mpu_action.image.shifts import shifted


def dataset_of(config):
    return ImageDataset(**{key: value for key, value in config.items() if key != "type"})


def by_name(source):
    return {each.samples.name: each for each in source.sets_to_score()}


def save(path, colour, mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, (48, 20), colour).save(path)


@pytest.fixture
def root(tmp_path, arrays):
    arrays("cifar10_train", 200, ["cat", "dog"])
    arrays("cifar10_test", 20, ["cat", "dog"])
    arrays("places365_val", 7)
    arrays("mine_test", 9)
    return tmp_path


def test_the_validation_images_are_a_balanced_twentieth_apart_from_training(root):
    source = ImageBenchmark(root, "cifar10")
    sets = by_name(source)
    train, validation = sets["train"].samples, sets["calibration"].samples
    assert np.bincount(validation.labels).tolist() == [5, 5]
    assert sorted(map(int, [*train.ids, *validation.ids])) == list(range(200))
    whole = np.load(root / "cifar10_train.npz")
    for config, samples in ((source.training_set(), train), (source.validation_set(), validation)):
        dataset, rows = dataset_of(config), samples.ids.astype(int)
        np.testing.assert_array_equal([sample["inputs"] for sample in dataset], whole["images"][rows])
        assert [sample["labels"] for sample in dataset] == whole["labels"][rows].tolist()
    assert dataset_of(source.training_set()).metainfo["class_counts"] == [95, 95]


def test_subsets_are_balanced_and_carry_the_size_that_they_stand_for(root):
    sets = by_name(ImageBenchmark(root, "cifar10", ["places365", "mine"], max_train=40, max_test=8))
    sizes = {name: (len(each.samples.ids), each.samples.official_size) for name, each in sets.items()}
    assert sizes == {
        "train": (38, None),
        "calibration": (2, None),
        "known": (8, 10_000),
        "places365": (7, 36_500),
        "mine": (8, 9),
    }
    assert np.bincount(sets["known"].samples.labels).tolist() == [4, 4]


def test_every_missing_set_is_named_with_how_to_get_it(root):
    source = ImageBenchmark(root, "cifar10", ["svhn", "mine", "food101", "textures"])
    assert len(dataset_of(source.training_set())) == 190  # training needs no unknown set
    with pytest.raises(InputError) as raised:
        source.sets_to_score()
    svhn, food, textures = str(raised.value).splitlines()
    assert "SVHN" in svhn and "data.download=True" in svhn and str(root / "svhn_test.npz") in svhn
    assert "Food-101" in food
    assert str(root / "textures_test") in textures and "download" not in textures


def test_shifted_sets_are_the_known_test_images(root):
    sets = by_name(ImageBenchmark(root, "cifar10", shifts=True))
    names = [name for name, each in sets.items() if each.samples.role == "shifted"]
    assert names == [f"{kind}-{level}" for kind in ("noise", "blur", "brightness") for level in range(1, 6)]
    clean = dataset_of(sets["known"].dataset).images.numpy().astype(int)
    np.testing.assert_array_equal(
        dataset_of(sets["brightness-2"].dataset).images, np.minimum(clean + 51, 255)
    )
    np.testing.assert_array_equal(sets["blur-4"].samples.labels, sets["known"].samples.labels)


def test_noise_and_blur_have_their_stated_strengths():
    grey = np.full((20, 32, 32, 3), 128, np.uint8)
    assert shifted(grey, "noise-3").std() / 255 == pytest.approx(0.06, rel=0.02)
    dot = np.zeros((2, 32, 32, 3), np.uint8)
    dot[0, 16, 16, 1] = 255
    blurred = shifted(dot, "blur-4")
    assert blurred[0, 16, 15:18, 1].tolist() == [25, 41, 25]  # 255·exp(−x²/2)/2π
    assert ndimage.find_objects((blurred > 0).astype(int))[0][::3] == (slice(0, 1), slice(1, 2))


def test_folders_of_ordinary_files(tmp_path):
    save(tmp_path / "pets_train/tabby cat/a.PNG", (200, 0, 0, 255), "RGBA")
    save(tmp_path / "pets_train/tabby cat/deep/b.png", 77 << 8, "I;16")
    save(tmp_path / "elsewhere/c.bmp", 90, "L")
    (tmp_path / "pets_train/dog").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "pets_train/dog/._c.jpg").write_bytes(b"macOS")
    (tmp_path / "pets_train/notes.txt").write_text("no image")
    images = read_folder(tmp_path / "pets_train")
    assert images.ids.tolist() == ["dog/c.bmp", "tabby cat/a.PNG", "tabby cat/deep/b.png"]
    assert images.images[:, 0, 0].tolist() == [[90] * 3, [200, 0, 0], [77] * 3]

    save(tmp_path / "pets_test/tabby cat/d.jpg", "blue")
    source = ImageBenchmark(tmp_path, "pets")
    assert source.class_names == ("dog", "tabby cat")
    assert by_name(source)["known"].samples.labels.tolist() == [1]
    save(tmp_path / "pets_test/horse/e.jpg", "blue")
    with pytest.raises(InputError, match="has no class 'horse'"):
        source.sets_to_score()


def test_a_photo_is_turned_upright(tmp_path):
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(pixels).save(tmp_path / "photo.png", exif=exif)
    np.testing.assert_array_equal(read_folder(tmp_path).images[0], np.rot90(pixels, -1))


def test_an_unreadable_image_is_named_or_skipped(root):
    save(root / "photos_test/a.png", "red")
    (root / "photos_test/b.png").write_bytes(b"not an image")
    with pytest.raises(InputError, match=r"photos_test/b\.png: cannot read"):
        ImageBenchmark(root, "cifar10", ["photos"]).sets_to_score()
    photos = by_name(ImageBenchmark(root, "cifar10", ["photos"], skip_unreadable=True))["photos"]
    assert [isinstance(sample, Unreadable) for sample in dataset_of(photos.dataset)] == [False, True]


def test_a_changed_file_is_read_again(tmp_path, arrays):
    arrays("set", 3)
    assert len(read_npz(tmp_path / "set.npz").ids) == 3
    arrays("set", 1, images=np.full((2, 64, 40, 3), 9, np.uint8), labels=[-1, -1])
    np.testing.assert_array_equal(read_npz(tmp_path / "set.npz").images, np.full((2, 32, 32, 3), 9))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"images": np.zeros((4, 32, 32, 3))}, "must be uint8"),
        ({"images": np.zeros((4, 3, 32, 32), np.uint8)}, r"\(N, H, W, 3\)"),
        ({"labels": [0, 1]}, "for each of the 4 images"),
        ({"labels": [1, 2, 1, 2]}, "runs from 1 to 2"),
        ({"labels": np.array([os.getcwd] * 4)}, "pickled"),
    ],
)
def test_wrong_arrays(tmp_path, arrays, contents, cause):
    arrays("set", 4, ["a", "b"], **contents)
    with pytest.raises(InputError, match=rf"set\.npz: .*{cause}"):
        read_npz(tmp_path / "set.npz")


def test_a_file_cut_short(root):
    path = root / "mine_test.npz"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="cut short"):
        read_npz(path)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"unknown": ["cifar10"]}, "names known images"),
        ({"validation_share": 5}, "between 0 and 1"),
        ({"max_train": 0}, "whole number from 2"),
        ({"known": "unlabelled"}, "needs `labels`"),
    ],
)
def test_wrong_settings(root, arrays, settings, cause):
    arrays("unlabelled_train", 4)
    with pytest.raises(InputError, match=cause):
        ImageBenchmark(**{"root": root, "known": "cifar10", **settings}).sets_to_score()
