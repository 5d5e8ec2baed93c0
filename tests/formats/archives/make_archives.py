"""Writes the archives beside this file. They are from NumPy 2."""

import io
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np

HERE = Path(__file__).parent
ARRAYS = {
    "past.0.key": np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)),
    "/scope/ids:0": np.array([7, 8], np.int64),
    "größe": np.array(["a", "bé"]),
    "empty": np.zeros((0, 4), np.float32),
}


class Pipe(io.BytesIO):
    """It cannot seek, so the sizes come after each member."""

    def seek(self, *_):
        raise OSError


np.savez(HERE / "plain.npz", **ARRAYS)
np.savez_compressed(HERE / "compressed.npz", **ARRAYS)
np.savez_compressed(HERE / "long.npz", np.arange(100_000, dtype=np.int32) // 1000)

pipe = Pipe()
np.savez(pipe, **ARRAYS)
(HERE / "streamed.npz").write_bytes(pipe.getvalue())

# The records of an archive of more than 2 GiB.
with mock.patch.object(zipfile, "ZIP64_LIMIT", 1):
    np.savez_compressed(HERE / "zip64.npz", **ARRAYS)

for name, method in [("by_hand", zipfile.ZIP_DEFLATED), ("bzip2", zipfile.ZIP_BZIP2)]:
    with (
        zipfile.ZipFile(HERE / "plain.npz") as source,
        zipfile.ZipFile(HERE / f"{name}.npz", "w", method) as archive,
    ):
        archive.comment = b"A comment."
        archive.writestr("README.txt", "Not an array.")
        archive.writestr("__MACOSX/._empty.npy", "Nor is this.")
        for member in source.namelist():
            archive.writestr(member, source.read(member))
