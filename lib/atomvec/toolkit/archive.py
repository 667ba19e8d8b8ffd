"""The container of shipped weights and saved models: arrays and a JSON manifest in one npz file.

Nothing is pickled, so reading a file runs no code. The zip format's checksums detect damage.
"""

import json
import zipfile
import zlib
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from atomvec import files

MAX_BYTES = 4_000_000_000
"""The largest total size of the unpacked arrays."""
MAX_MANIFEST_BYTES = 100_000_000  # parsed JSON takes up to 30 times the memory of its text
_ARRAY_KEY = "$array"
_DAMAGE_ERRORS = (
    zipfile.BadZipFile, zlib.error, EOFError, KeyError, MemoryError, OSError, RuntimeError,
    TypeError, ValueError,
)  # fmt: skip


def write_archive(path: str | Path, kind: str, content: Any, version: int = 1) -> None:
    """Store `content`: nested dictionaries and lists of JSON values and numeric arrays."""
    arrays: dict[str, Any] = {}

    def encode_array(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        arrays[name := f"array_{len(arrays)}"] = value
        return {_ARRAY_KEY: name}

    manifest = {"format": f"atomvec {kind}", "version": version, "content": content}
    text = json.dumps(manifest, default=encode_array)
    with files.open_atomic(path) as stream:
        manifest_bytes = np.frombuffer(text.encode(), np.uint8)
        np.savez_compressed(stream, allow_pickle=False, manifest=manifest_bytes, **arrays)


@cache
def load_embedded(name: str, kind: str) -> Any:
    """Return the content of an archive that ships with the package. Callers share it."""
    return read_archive(files.get_data_path(name), kind)[1]


def read_archive(path: str | Path, kind: str, max_version: int = 1) -> tuple[int, Any]:
    """Return the version and the content that `write_archive` stored with this `kind`."""
    with Path(path).open("rb") as stream:
        try:
            archive = np.lib.npyio.NpzFile(stream, allow_pickle=False)
            members = zipfile.ZipFile(stream).infolist()
            sizes = {member.filename: member.file_size for member in members}
            if sum(sizes.values()) > MAX_BYTES or sizes["manifest.npy"] > MAX_MANIFEST_BYTES:
                raise ValueError(
                    f"it unpacks to more than the limit of {MAX_BYTES // 10**9} GB, "
                    f"or {MAX_MANIFEST_BYTES // 10**6} MB for the manifest"
                )
            text = archive["manifest"].tobytes()
            manifest = json.loads(text)
            if manifest["format"] != f"atomvec {kind}":
                raise ValueError(f"its format is {manifest['format']!r}")

            def decode_array(node: dict) -> Any:
                if _ARRAY_KEY not in node:
                    return node
                # Reading each member once keeps the memory within the sum of their sizes.
                if sizes.pop(name := f"{node[_ARRAY_KEY]}.npy", None) is None:
                    raise ValueError(f"{name} is missing, or is referenced twice")
                return archive[name]

            if (version := manifest["version"]) <= max_version:
                return version, json.loads(text, object_hook=decode_array)["content"]
        except _DAMAGE_ERRORS as error:
            raise ValueError(f"{path} is damaged, or is no atomvec {kind} file: {error}") from None
    raise ValueError(
        f"{path} has format version {version}, and this atomvec reads versions up to "
        f"{max_version}. Upgrade atomvec."
    )
