import io

import numpy as np
import pytest
from PIL import Image

from schemas.errors import InvalidInput, TooLarge
from schemas.limits import Limits
from tests.services.datasets.files import encoded, read, zipped

GREY = np.add.outer(np.arange(12) * 15, np.arange(16) * 4).astype(np.uint8)  # no turn or flip leaves it the same


def turned():
    exif = Image.Exif()
    exif[0x0112] = 6  # a camera held upright
    return encoded(Image.fromarray(np.rot90(GREY)), exif=exif)


def half_transparent():
    return encoded(Image.fromarray(np.dstack([np.zeros((12, 16, 3), np.uint8), 255 - GREY])))


FORMS = {
    "grey": encoded(Image.fromarray(GREY)),
    "colour": encoded(Image.fromarray(GREY).convert("RGB")),
    "palette": encoded(Image.fromarray(GREY).convert("P")),
    "alpha": half_transparent(),
    "16 bits": encoded(Image.fromarray(GREY.astype(np.uint16) * 257)),
    "turned": turned(),
    "larger": encoded(Image.fromarray(GREY).resize((160, 120), Image.Resampling.NEAREST)),
    "CMYK JPEG": encoded(Image.fromarray(GREY).convert("CMYK"), "JPEG", quality=100),
    "BMP": encoded(Image.fromarray(GREY), "BMP"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_kind_of_image_gives_the_same_pixels(form):
    files = {"a/1.png": FORMS["colour"], "a/2.png": FORMS["grey"], "b/3.PNG": FORMS[form]}

    contents, samples = read(zipped(files), "photos.zip")

    assert contents.shape == [3, 12, 16]
    np.testing.assert_allclose(samples.x[2], np.stack([GREY] * 3), atol=3)


def test_what_systems_add_is_left_out_and_other_files_are_counted():
    files = {f"My Photos/{name}": FORMS["grey"] for name in ("猫/1.png", "dog/puppies/2.png", "dog/3.png")}
    files |= {"__MACOSX/My Photos/dog/._3.png": "x", "My Photos/.DS_Store": "x", "My Photos/README.txt": "x"}

    contents, samples = read(zipped(files), "photos.zip")

    assert (contents.rows, contents.skipped_rows, contents.shape) == (3, 1, [1, 12, 16])
    assert [contents.classes[index] for index in samples.y] == ["猫", "dog", "dog"]
    assert "README.txt" in contents.warnings[0].detail


@pytest.mark.parametrize("splits", [("train", "test"), ("training_set", "Test Set"), ("seg_train/a", "seg_val/a")])
def test_folders_of_splits_are_no_classes(splits):
    files = {f"{split}/{label}/1.png": FORMS["grey"] for split in splits for label in ("cat", "dog")}

    contents, _ = read(zipped(files), "photos.zip")

    assert (contents.classes, list(contents.splits.values()), contents.warnings) == (["cat", "dog"], [2, 2], [])
    with pytest.raises(InvalidInput, match=r"9\.png"):
        read(zipped(files | {f"{splits[1]}/9.png": FORMS["grey"]}), "photos.zip")


def test_a_flat_zip_has_no_classes_and_may_be_given_a_size():
    contents, _ = read(zipped({"1.png": FORMS["grey"], "2.png": FORMS["larger"]}), "photos.zip", image_size=[6, 5])

    assert (contents.classes, contents.shape) == (None, [1, 6, 5])


@pytest.mark.parametrize(
    ("name", "content"),
    [("b/cut.png", FORMS["larger"][:100]), ("b/text.jpg", b"hello"), ("stray.png", FORMS["grey"])],
    ids=["cut", "text", "stray"],
)
def test_a_broken_or_misplaced_image_is_named(name, content):
    with pytest.raises(InvalidInput, match=name):
        read(zipped({"a/1.png": FORMS["grey"], "b/2.png": FORMS["grey"], name: content}), "photos.zip")


def test_names_in_a_zip_write_nothing(tmp_path):
    files = {f"{tmp_path}/{label}/1.png": FORMS["grey"] for label in "ab"}

    assert read(zipped(files), "photos.zip")[0].classes == ["a", "b"]
    assert read(zipped({f"../../..{name}": image for name, image in files.items()}), "photos.zip")[0].rows == 2
    assert not list(tmp_path.iterdir())


def test_a_small_file_of_many_pixels_is_refused_before_it_is_decoded():
    Image.new("1", (9000, 9000)).save(file := io.BytesIO(), "PNG")
    cut = file.getvalue()[:200]  # decoding it would be another error

    with pytest.raises(TooLarge, match="MAX_DATASET_BYTES"):
        read(zipped({"a/1.png": cut}), "photos.zip", Limits(max_dataset_bytes=2**24))
