"""Files for the readers' tests, and reading one without a server."""

import io
import tarfile
import tempfile
import zipfile
from pathlib import Path

from schemas.datasets import UploadOptions
from schemas.limits import Limits
from services.datasets.uploads import read_upload
from services.readers.archives import File


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(files, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


def encoded(image, form="PNG", **options):
    image.save(file := io.BytesIO(), form, **options)
    return file.getvalue()


def saved(folder, name, content):
    path = Path(tempfile.mkdtemp(dir=folder), "upload")
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return File.at(path, name)


def read(content, name="data.csv", limits=None, **options):
    with tempfile.TemporaryDirectory() as folder:
        upload = read_upload(saved(folder, name, content), None, UploadOptions(**options), limits or Limits())
    return upload.contents, upload.data
