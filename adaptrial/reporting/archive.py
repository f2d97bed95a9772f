"""Zip files whose bytes depend on their contents alone."""

import io
from collections.abc import Mapping
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo


def zipped(members: Mapping[str, bytes]) -> bytes:
    with ZipFile(output := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            entry = ZipInfo(name)
            entry.create_system, entry.external_attr = 3, 0o100600 << 16
            archive.writestr(entry, content, ZIP_DEFLATED)
    return output.getvalue()


def repacked(file: io.BytesIO) -> bytes:
    with ZipFile(file) as archive:
        return zipped({name: archive.read(name) for name in archive.namelist()})
