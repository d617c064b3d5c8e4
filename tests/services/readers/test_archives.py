"""Archives of images and of texts: their names, classes, labels and splits."""

import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
from PIL import Image

from schemas.errors import InvalidInput
from tests.services.datasets.files import encoded, read, tarred, zipped

IMAGE = encoded(Image.new("L", (4, 4), 90))


def images(*names, **others):
    return dict.fromkeys(names, IMAGE) | {f"{name}.csv": text.encode() for name, text in others.items()}


def labels_of(files, **options):
    contents, samples = read(zipped(files), "images.zip", **options)
    if samples.y is None:
        return None
    return [contents.classes[index] for index in samples.y] if samples.label_texts else samples.y.tolist()


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_a_tar_reads_like_a_zip(mode):
    files = images("./bugs/ant/1.png", "./bugs/bée/2.png", "./bugs/ant/._1.png")

    contents, samples = read(tarred(files, mode), "bugs.tgz")

    assert (contents.classes, samples.y.tolist(), contents.warnings) == (["ant", "bée"], [0, 1], [])
    assert (samples.x == 90).all()
    assert read(tarred({"t.csv": b"a,b\n1,2\n"}, mode), "t.tgz")[0].kind == "table"


@pytest.mark.parametrize(
    ("names", "labels", "splits"),
    [
        (["train/ant/1", "train/bee/2", "val/bee/3"], ["ant", "bee", "bee"], {"train": 2, "validation": 1}),
        (["d/Train/ant/1", "d/Train/bee/2", "d/Test/ANT/3"], ["ant", "bee", "ant"], {"train": 2, "test": 1}),
        (["ant/train/1", "bee/train/2", "ant/test/3"], ["ant", "bee", "ant"], {"train": 2, "test": 1}),
        (["train/ant/images/1", "train/bee/images/2", "val/images/3"], ["ant", "bee"], None),
        (["train/train/ant/1", "train/train/bee/2", "test/test/3", "test/test/4"], ["ant", "bee"], None),
        (
            ["train/ant/1", "train/bee/2", "val/ant/3", "samples/4"],
            ["ant", "bee", "ant"],
            {"train": 2, "validation": 1},
        ),
        (["bullet_train/1", "test_tube/2", "cat/3"], ["bullet_train", "test_tube", "cat"], None),
        (["Training/a/1", "Training/b/2", "Test/a/3", "test-many/4", "papers/5"], list("aba"), {"train": 2, "test": 1}),
        (["train_cats/1", "train_dogs/2"], ["train_cats", "train_dogs"], None),
        (
            ["seg_train/a/1", "seg_train/b/2", "seg_test/a/3", "seg_pred/seg_pred/4"],
            list("aba"),
            {"train": 2, "test": 1},
        ),
        (
            ["TrainImages/a/1", "TrainImages/b/2", "TestImages/b/3", "eval/images/4"],
            list("abb"),
            {"train": 2, "test": 1},
        ),
        (["训练集/猫/1", "训练集/狗/2", "测试集/3", "predict/4"], ["猫", "狗"], None),
        (["train/Gru\u0308n/1", "train/Rot/2", "val/Grün/3"], ["Grün", "Rot", "Grün"], {"train": 2, "validation": 1}),
        (["train/1", "car/2", "bus/3"], ["train", "car", "bus"], None),
        (["train/1", "train/2", "test/3"], None, {"train": 2, "test": 1}),
        (["val/ant/1", "test/bee/2"], ["ant", "bee"], None),
    ],
)
def test_folders_give_classes_and_splits(names, labels, splits):
    files = images(*(f"{name}.png" for name in names))
    contents, _ = read(zipped(files), "images.zip")

    assert (labels_of(files), contents.splits) == (labels, splits)
    assert contents.rows + contents.skipped_rows == len(names)


def test_two_levels_that_could_be_the_classes_are_refused_until_one_is_chosen():
    files = images(*(f"{fruit}/{state}/1.png" for fruit in ("apple", "pear") for state in ("fresh", "rotten")))

    with pytest.raises(InvalidInput, match="`class_level`"):
        labels_of(files)
    assert labels_of(files, class_level=1) == ["fresh", "rotten"] * 2
    assert labels_of(files, class_level=2) == ["apple", "apple", "pear", "pear"]


@pytest.mark.parametrize(
    "folders",
    [
        ["images", "masks"],
        ["images_001", "images_002"],
        ["yes", "no", "copy/yes", "copy/no"],
        ["train/cat", "train/dog", "samples"],
    ],
)
def test_folders_that_may_be_no_classes_are_refused(folders):
    with pytest.raises(InvalidInput, match="`class_level`"):
        labels_of(images(*(f"{folder}/1.png" for folder in folders)))


def test_a_tar_that_is_cut_short_is_refused():
    with pytest.raises(InvalidInput, match="cut short"):
        read(tarred(images("a/1.png", "b/2.png", "c/3.png"))[:2048], "bugs.tar")


@pytest.mark.parametrize(
    ("files", "labels"),
    [
        (
            images("train/1.png", "train/2.png", "test/3.png", labels="file,label\n2.png,bee\n1.png,ant\n"),
            ["ant", "bee"],
        ),
        (images("0.png", "1.png", "2.png", data="index,image,label\n0,2,c\n1,0,a\n2,1,b\n"), ["a", "b", "c"]),
        (images("001.png", "002.png", "003.png", data="id,label\n1,7\n2,0\n3,120\n"), [7, 0, 120]),
        (
            images("1.png", "2.png", "3.png", train="f,site,label\n1.png,s,x\n2.png,t,y\n", test="f,site\n3.png,s\n"),
            ["x", "y"],
        ),
        (images("cat/0.png", "cat/1.png", "dog/2.png", labels="0,cat\n1,dog\n"), ["cat", "cat", "dog"]),
        (images("a.png", "b.png", _classes="file,cat,dog\na.png,0,1\nb.png,1,0\n"), ["dog", "cat"]),
        (images("a.png", "b.png") | {"train.txt": "a.png cat\nb.png dog\n"}, ["cat", "dog"]),
        (images("a.png", "b.png") | {"labels.json": '{"a.png": "cat", "b.png": "dog"}'}, ["cat", "dog"]),
        (
            images("train/1.png", "test/1.png")
            | {
                "train/metadata.csv": "file_name,label\n1.png,cat\n",
                "test/metadata.csv": "file_name,label\n1.png,dog\n",
            },
            ["cat", "dog"],
        ),
        (images("a/1.png", "a/2.png", labels="id;breed\n1;ant\n2;bee\n"), ["ant", "bee"]),
        (images("x.png", "y.png", data="x.png,ant\ny.png,bee\n"), ["ant", "bee"]),
        (images("1.png", "2.png", data=",path,kind\n1,C:\\p\\2.PNG,bee\n2,C:\\p\\1.PNG,ant\n"), ["ant", "bee"]),
        (images("part1/1.png", "part2/2.png", labels="file,kind\n1.png,ant\n2.png,bee\n"), ["ant", "bee"]),
        (images("ant/1.png", "bee/2.png", credits="file,author\n1.png,A\n2.png,B\n"), ["ant", "bee"]),
        (
            images(
                "train/1.png", "train/2.png", "test/1.png", train="id,y\n1,0\n2,1\n", sample_submission="id,y\n1,0\n"
            ),
            [0, 1],
        ),
        (images("1.png", "2.png", "3.png", ages="file,age\n1.png,3.5\n2.png,40\n3.png,7\n"), [3.5, 40, 7]),
    ],
)
def test_a_table_gives_the_labels(files, labels):
    assert labels_of(files) == labels


def test_a_table_of_several_columns_needs_the_labels_named():
    files = images(
        "1.png", "2.png", data="file,colour,size,split\n1.png,red,big,train\n2.png,blue,small,val\n9.png,a,b,val\n"
    )

    with pytest.raises(InvalidInput, match="`label_column`"):
        labels_of(files)
    contents, _ = read(zipped(files), "images.zip", label_column="Size")
    assert (contents.classes, contents.splits) == (["big", "small"], {"train": 1, "validation": 1})
    assert "'9.png'" in contents.warnings[0].detail
    with pytest.raises(InvalidInput, match="'ant' and 'bee'"):
        labels_of(images("1.png", "2.png", labels="file,label\n1.png,ant\n1.png,bee\n"))


def test_whole_numbers_in_a_table_are_classes_and_its_encoding_is_told():
    assert read(zipped(images("a.png", "b.png", "c.png", d="f,y\na.png,0\nb.png,1\nc.png,3\n")))[0].classes == [0, 1, 3]
    content = zipped(images("a.png", "b.png") | {"labels.csv": "f,y\na.png,кот\nb.png,пёс\n".encode("cp1251")})

    assert read(content)[0].warnings[0].code == "guessed_encoding"
    assert read(content, encoding="cp1251")[0].classes == ["кот", "пёс"]


def test_broken_images_are_all_named_and_can_be_skipped():
    bright = encoded(Image.new("L", (4, 4), 200))
    cut = encoded(Image.effect_noise((64, 64), 50))[:300]  # its header is sound
    content = zipped({"a/x.jpg": b"", "a/1.png": IMAGE, "b/cut.png": cut, "b/2.png": bright, "b/y.png": b"<html>"})

    with pytest.raises(InvalidInput, match=r"'a/x.jpg', 'b/cut.png', 'b/y.png'.*`skip_broken`") as refusal:
        read(content, "images.zip")
    contents, samples = read(content, "images.zip", skip_broken=True)

    assert len(refusal.value.others) == 3
    assert (contents.skipped_rows, samples.y.tolist(), samples.x[:, 0, 0, 0].tolist()) == (3, [0, 1], [90, 200])
    assert contents.warnings[0].code == "skipped_images"


def png_of_48_bits(pixels, opaque=()):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    rows = b"".join(
        b"\0" + row.astype(">u2").tobytes()
        for row in np.dstack([pixels] * 3 + [np.full_like(pixels, alpha) for alpha in opaque])
    )
    header = struct.pack(">IIBBBBB", *pixels.shape[::-1], 16, 6 if opaque else 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def tiff(dtype):
    return lambda pixels: encoded(Image.fromarray(pixels.astype(dtype)), "TIFF")


@pytest.mark.parametrize(
    ("save", "levels", "white"),
    [
        (tiff(np.uint16), (10, 200), 255),
        (tiff(np.uint16), (10, 4000), 4095),
        (tiff(np.uint16), (29_000, 29_010), 65_535),
        (tiff(np.int32), (-1000, 3000), 4095),
        (tiff(np.float32), (0.0001, 0.0002), 1),
        (tiff(np.float32), (0.5, 2), 255),
        (tiff(np.float32), (-1, 1), 1),
        (tiff(np.float32), (3e5, 1e6), 1e6),
        (png_of_48_bits, (10, 1000), 1023),
        (lambda pixels: png_of_48_bits(pixels, [65_535]), (10, 200), 255),
        (lambda pixels: tiff(np.float32)(np.where(np.eye(4)[::-1], -3.4e38, pixels)), (0.2, 0.8), 1),
    ],
)
def test_images_of_many_bits_keep_their_values_on_one_scale(save, levels, white):
    files = {f"{row}/1.tif": save(np.full((4, 4), level)) for row, level in enumerate(levels)}

    _, samples = read(zipped(files), "scans.zip")

    np.testing.assert_allclose(samples.x[:, 0, 2, 2], np.array(levels) * 255 / white, rtol=1e-5)


def zipped_on_windows(names, encoding, with_unicode_field=False):
    """Python flags every name that isn't ASCII as UTF-8, so each is written as a stand-in and then replaced."""
    raw = {name: name.encode(encoding, "replace") for name in names}
    stand_ins = {name: f"{number}".ljust(len(raw[name]), "~") for number, name in enumerate(names)}
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in names:
            entry, field = (
                zipfile.ZipInfo(stand_ins[name]),
                struct.pack("<BI", 1, zlib.crc32(raw[name])) + name.encode(),
            )
            entry.extra = struct.pack("<HH", 0x7075, len(field)) + field if with_unicode_field else b""
            archive.writestr(entry, IMAGE)
    content = file.getvalue()
    for name in names:
        content = content.replace(stand_ins[name].encode(), raw[name])
    return content


@pytest.mark.parametrize(
    ("classes", "encoding", "has_field", "options", "is_guess"),
    [
        (["Grün", "Rot"], "cp437", False, {}, True),
        (["狗", "猫"], "gbk", False, {}, True),
        (["Grün", "猫"], "utf-8", False, {}, False),
        (["кот", "пёс"], "cp866", False, {"encoding": "cp866"}, False),
        (["кот", "猫"], "cp866", True, {}, False),
    ],
)
def test_names_in_a_zips_own_encoding(classes, encoding, has_field, options, is_guess):
    content = zipped_on_windows([f"{label}/1.png" for label in classes], encoding, has_field)

    contents, _ = read(content, "images.zip", **options)

    assert contents.classes == classes
    assert [warning.code for warning in contents.warnings] == ["guessed_encoding"] * is_guess


def test_a_folder_of_texts_per_class_is_a_table():
    files = {"train/good/1.txt": "Très bien,\r\nmerci", "train/bad/2.txt": "NA", "test/good/3.txt": "1,5"}
    files |= {"README.txt": "Reviews", "train/urls.txt": "none", "vocabulary.csv": "a,b"}

    contents, table = read(zipped(files), "reviews.zip")

    assert {name: cells.to_list() for name, cells in table.items()} == {
        "file": list(files)[:3],
        "text": ["Très bien,\nmerci", "NA", "1,5"],
        "label": ["good", "bad", "good"],
    }
    assert (contents.target, contents.splits, contents.skipped_rows) == ("label", {"train": 2, "test": 1}, 3)
