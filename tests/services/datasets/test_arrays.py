import gzip
import io
import struct
import tempfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.datasets import UploadOptions
from schemas.errors import ModelmathError
from schemas.limits import Limits
from services.jobs.stores import Stores
from tests.live import npz
from tests.services.datasets.files import saved, zipped

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 4, 5), dtype=np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2], dtype=np.uint8)


def idx(array):
    code = {"uint8": 0x08, "int8": 0x09, "int16": 0x0B, "int32": 0x0C, "float32": 0x0D, "float64": 0x0E}
    header = struct.pack(f">HBB{array.ndim}I", 0, code[array.dtype.name], array.ndim, *array.shape)
    return header + array.astype(array.dtype.newbyteorder(">")).tobytes()


def compressed_npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    stores = Stores(tmp_path_factory.mktemp("data") / "odd [name] *?%")
    stores.set_up()
    yield stores
    stores.database.close()


def upload(stores, file, labels=None):
    with tempfile.TemporaryDirectory() as folder:
        files = saved(folder, "name", file), None if labels is None else saved(folder, "labels", labels)
        return stores.datasets.add(*files, UploadOptions(), Limits())


CLEAN = IMAGES[:, None]
SAME_DATA = {
    "idx": (idx(IMAGES), idx(LABELS)),
    "idx, gzipped": (gzip.compress(idx(IMAGES)), gzip.compress(idx(LABELS))),
    "idx, half gzipped": (gzip.compress(idx(IMAGES)), idx(LABELS)),
    "idx, wide types": (idx(IMAGES.astype(np.float32)), idx(LABELS.astype(np.int16))),
    "npz": (npz(x=CLEAN, y=LABELS),),
    "npz, compressed": (compressed_npz(x=CLEAN, y=LABELS),),
    "upper-case names": (npz(X=CLEAN, Y=LABELS),),
    "extra arrays": (npz(x=CLEAN, y=LABELS, names=np.array(["a"], dtype=object)),),
    "Fortran order": (npz(x=np.asfortranarray(CLEAN), y=LABELS),),
    "big-endian": (npz(x=CLEAN.astype(">f8"), y=LABELS.astype(">i4")),),
    "16-bit": (npz(x=CLEAN.astype(np.uint16), y=LABELS.astype(np.uint64)),),
    "labels as floats": (npz(x=CLEAN, y=LABELS.astype(np.float32)),),
    "labels as a column": (npz(x=CLEAN, y=LABELS[:, None]),),
    "one-hot labels": (npz(x=CLEAN, y=np.eye(3)[LABELS]),),
}


@pytest.mark.parametrize("form", SAME_DATA)
def test_every_way_of_saving_gives_the_same_data(stores, form):
    dataset = upload(stores, *SAME_DATA[form])

    samples = stores.datasets.source(dataset.id).samples
    assert (dataset.kind, dataset.rows, dataset.shape, dataset.classes) == ("array", 6, [1, 4, 5], [0, 1, 2])
    np.testing.assert_array_equal(samples.x, CLEAN)
    np.testing.assert_array_equal(samples.y, LABELS)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (np.array(["cat", " dog", "dog "]), ["cat", "dog"]),
        (np.array(["猫".encode(), b"dog", b"dog"]), ["dog", "猫"]),
        (np.array([True, False, True]), [False, True]),
        (np.array([-1.0, 1.0, 1.0]), [-1, 1]),
        (np.array([10, 30, 20]), [10, 20, 30]),
        (np.array([10.0, 30.0, 20.0]), None),
        (np.array([0.1, 0.2, 0.3]), None),
        (np.array([[1, 2], [3, 4], [5, 6]]), None),
    ],
)
def test_labels_are_told_from_quantities(stores, y, classes):
    assert upload(stores, npz(x=np.arange(3), y=y)).classes == classes


BAD_FILES = {
    "is empty": (b"",),
    "neither IDX": (b"\0\0a,b\n1,2\n",),
    "only 119 follow": (idx(IMAGES)[:-1],),
    "more follow": (idx(IMAGES) + b"\0",),
    "cut short": (gzip.compress(idx(IMAGES))[:-9],),
    "6 samples but 5 targets": (idx(IMAGES), idx(LABELS[:5])),
    "swap the two": (idx(LABELS), idx(IMAGES)),
    "file holds labels": (idx(LABELS), idx(IMAGES.reshape(6, -1))),
    "in place of `labels`": (idx(IMAGES), npz(x=LABELS)),
    "more than 4,096": (npz(x=np.ones(5000), y=np.arange(5000).astype(str)),),
    "leave `labels` out": (npz(x=IMAGES), idx(LABELS)),
    "x_train": (npz(x_train=IMAGES, y_train=LABELS),),
    "'labels'": (npz(x=IMAGES, labels=LABELS),),
    "photo.png": (zipped({"photo.png": b""}),),
    "dtype 'object'": (npz(x=np.array([{}, {}], dtype=object)),),
    "dtype 'complex128'": (npz(x=np.ones(2, complex)),),
    "holds text": (npz(x=np.array(["a"])),),
    "none of them empty": (npz(x=np.zeros((0, 3))),),
    "row 1 of `x` holds nan": (npz(x=np.array([[1, 2], [3, np.nan]])),),
    "row 0 of `y` holds inf": (npz(x=np.ones(2), y=np.array([np.inf, 1], np.float16)),),
    "row 1 of `y` has an empty label": (npz(x=np.ones(2), y=np.array(["a", " "])),),
    "aren't UTF-8": (npz(x=np.ones(1), y=np.array([b"\xff"])),),
    "damaged": (npz(x=IMAGES)[:-30],),
}


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_is_explained_and_leaves_nothing_behind(stores, words):
    before = sorted(stores.data_dir.glob("datasets/*"))

    with pytest.raises(ModelmathError, match=words) as refusal:
        upload(stores, *BAD_FILES[words])

    assert refusal.value.pointer in ("/file", "/labels")
    assert sorted(stores.data_dir.glob("datasets/*")) == before


@settings(max_examples=settings().max_examples * 10)
@given(files=st.sampled_from(list(SAME_DATA.values())), data=st.data())
def test_a_corrupted_file_is_read_or_refused_but_never_crashes(stores, files, data):
    content = bytearray(files[0])
    for _ in range(data.draw(st.integers(1, 3))):
        content[data.draw(st.integers(0, len(content) - 1))] = data.draw(st.integers(0, 255))

    try:
        dataset = upload(stores, content, *files[1:])
    except ModelmathError as refusal:
        detail = refusal.detail
    else:
        detail = dataset.model_dump_json()
    assert len(detail) < 1000


def test_text_labels_come_back_row_for_row(stores, monkeypatch):
    monkeypatch.setattr("services.readers.samples.BLOCK_VALUES", 2)
    y = np.array(["pear", "fig ", "pear", "apple", " fig"], dtype="U1000")

    samples = stores.datasets.source(upload(stores, npz(x=np.ones(5), y=y)).id).samples

    assert samples.y.tolist() == ["pear", "fig", "pear", "apple", "fig"]


@pytest.mark.parametrize(
    ("form", "pointer", "words"),
    [
        ({"files": {"file": idx(IMAGES), "label": idx(LABELS)}}, "/label", "Did you mean 'labels'"),
        ({"data": {"file": "data.npz"}}, "/file", "file=@path"),
    ],
)
def test_a_mistake_in_the_form_is_not_an_upload(service, form, pointer, words):
    (error,) = service.post("/v1/datasets", **form).json()["errors"]

    assert error["pointer"] == pointer
    assert words in error["detail"]


def test_a_deleted_upload_leaves_nothing_behind(stores):
    dataset = upload(stores, idx(IMAGES))

    stores.datasets.delete(dataset.id)

    assert not (stores.data_dir / "datasets" / dataset.id).exists()


def test_uploads_are_listed_read_and_deleted(service):
    response = service.post("/v1/datasets", files={"file": ("../<b>.GZ", idx(IMAGES)), "labels": idx(LABELS)})
    dataset, location = response.json(), response.headers["location"]

    assert (response.status_code, dataset["name"]) == (201, "../<b>.GZ")
    assert service.get(location).json() == dataset == service.get("/v1/datasets").json()["items"][0]
    assert service.delete(location).status_code == 204
    assert service.get(location).status_code == 404


def test_the_builtins_are_always_there_and_pages_reach_them_all(service):
    found, page = {}, {"next": None}
    while not found or page["next"]:
        page = service.get("/v1/datasets", params={"limit": 3} | ({"after": page["next"]} if found else {})).json()
        assert not found.keys() & {dataset["id"] for dataset in page["items"]}
        found |= {dataset["id"]: dataset for dataset in page["items"]}

    rows = {"digits": 1797, "iris": 150, "wine": 178, "breast_cancer": 569, "diabetes": 442, "moons": 1000}
    assert {name: found[name]["rows"] for name in rows} == rows
    assert found["iris"]["columns"][-1] == {"name": "species", "type": "category", "missing": 0, "distinct": 3}
    assert service.delete("/v1/datasets/circles").status_code == 409
