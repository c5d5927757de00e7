"""torchvision's own readers, on tiny files in the official layouts, with checksums and the network off."""

import json
import pickle
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from torchvision import transforms

from mpu_action.errors import InputError
from mpu_action.image.catalogue import OFFICIAL_SETS, find_set

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), dtype=np.uint8)
PHOTO = Image.fromarray(np.random.default_rng(1).integers(0, 256, (50, 70, 3), dtype=np.uint8))
LABELS = [1, 0, 1]


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents.encode() if isinstance(contents, str) else pickle.dumps(contents))


def photos(paths):
    """Returns them as the published code would have resized them."""
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        PHOTO.save(path)
    with Image.open(paths[0]) as photo:
        return np.stack([transforms.Resize((32, 32))(photo)] * len(paths))


def cifar(folder, train, test, meta, kind):
    for name in (*train, test):
        images = IMAGES if name == test else 255 - IMAGES
        write(folder / name, {"data": images.transpose(0, 3, 1, 2).reshape(3, -1), f"{kind}labels": LABELS})
    write(folder / meta, {f"{kind}label_names": ["ant", "bee"]})
    return IMAGES


def cifar10(root):
    batches = [f"data_batch_{number}" for number in range(1, 6)]
    return cifar(root / "cifar-10-batches-py", batches, "test_batch", "batches.meta", "")


def cifar100(root):
    return cifar(root / "cifar-100-python", ["train"], "test", "meta", "fine_")


def svhn(root):
    savemat(root / "test_32x32.mat", {"X": IMAGES.transpose(1, 2, 3, 0), "y": [[1], [10], [1]]})
    return IMAGES


def gtsrb(root):
    write(root / "gtsrb/GT-final_test.csv", "Filename;ClassId\n0.ppm;1\n1.ppm;0\n2.ppm;1\n")
    return photos([root / f"gtsrb/GTSRB/Final_Test/Images/{number}.ppm" for number in range(3)])


def places365(root):
    write(root / "categories_places365.txt", "/a/airfield 0\n/b/barn 1\n")
    write(root / "places365_val.txt", "0.jpg 1\n1.jpg 0\n2.jpg 1\n")
    return photos([root / f"val_256/{number}.jpg" for number in range(3)])


def food101(root):
    write(root / "food-101/meta/test.json", json.dumps({"pie": ["pie/0", "pie/1"], "cake": ["cake/2"]}))
    return photos([root / f"food-101/images/{name}.jpg" for name in ("pie/0", "pie/1", "cake/2")])


@pytest.fixture(autouse=True)
def no_checksums(monkeypatch):
    monkeypatch.setattr("torchvision.datasets.utils.check_md5", lambda *args, **kwargs: True)


@pytest.mark.parametrize("download", [False, True])
@pytest.mark.parametrize("stem", [stem for stem in OFFICIAL_SETS if not stem.endswith("train")])
def test_the_test_images_are_read_and_kept_as_arrays(tmp_path, stem, download):
    expected = globals()[stem.partition("_")[0]](tmp_path)
    found = find_set(tmp_path, stem, download)
    np.testing.assert_array_equal(found.images, expected)
    assert found.labels.tolist() == ([1, 1, 0] if stem == "food101_test" else LABELS)
    np.testing.assert_array_equal(np.load(tmp_path / f"{stem}.npz")["images"], expected)


@pytest.mark.parametrize(("layout", "files"), [(cifar10, 5), (cifar100, 1)])
def test_the_training_images(tmp_path, layout, files):
    layout(tmp_path)
    found = find_set(tmp_path, f"{layout.__name__}_train", download=False)
    np.testing.assert_array_equal(found.images, np.concatenate([255 - IMAGES] * files))
    assert found.class_names == ("ant", "bee")


@pytest.mark.parametrize("stem", OFFICIAL_SETS)
def test_only_download_asks_for_a_download_and_its_failure_is_plain(tmp_path, stem, capsys):
    title = OFFICIAL_SETS[stem].title
    with pytest.raises(InputError, match=f"{title} is missing"):
        find_set(tmp_path, stem, download=False)
    with pytest.raises(InputError, match=rf"cannot get {title} \(the network is off\).*{stem}\.npz"):
        find_set(tmp_path, stem, download=True)
    assert ("5 GB" in capsys.readouterr().err) == (stem == "food101_test")


@pytest.mark.parametrize("last_picture", ["absent", "cut short"])
@pytest.mark.parametrize(
    ("stem", "archive", "folder", "kind"),
    [
        ("food101_test", "food-101", "food-101", "gztar"),
        ("places365_val", "val_256", "val_256", "tar"),
        ("gtsrb_test", "gtsrb/GTSRB_Final_Test_Images", "GTSRB", "zip"),
    ],
)
def test_an_interrupted_extraction_is_repaired(tmp_path, stem, archive, folder, kind, last_picture):
    expected = globals()[stem.partition("_")[0]](tmp_path)
    archive = tmp_path / archive
    shutil.make_archive(archive, kind, archive.parent, folder)
    if stem == "gtsrb_test":
        shutil.make_archive(
            archive.with_name("GTSRB_Final_Test_GT"), kind, archive.parent, "GT-final_test.csv"
        )
    (picture,) = tmp_path.rglob("2.*")
    if last_picture == "absent":
        picture.unlink()
    else:
        picture.write_bytes(picture.read_bytes()[:700])
    with pytest.raises(InputError, match="is not whole, remove it"):
        find_set(tmp_path, stem, download=False)
    np.testing.assert_array_equal(find_set(tmp_path, stem, download=True).images, expected)
