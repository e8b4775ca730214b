"""The bytes of a program's file: a header, a manifest in JSON, data, and a checksum. See docs/export.md."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from thor import _thor
from thor._dtypes import Array
from thor._export.schema import FormatError, integer, pair

MAGIC = b"\x89THOR\r\n\x1a"
VERSION = 1

_HEADER = struct.Struct("<8sQQQ")  # The magic, the version, and the lengths of the manifest and of the whole file.
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ALIGNMENT = 64


class Data:
    """The blocks of bytes that a manifest refers to, as they are gathered."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self._length = 0

    def add(self, block: bytes) -> list[int]:
        """Returns its offset and length."""
        span, padding = [self._length, len(block)], bytes(-len(block) % _ALIGNMENT)
        self.pieces += [block, padding]
        self._length += len(block) + len(padding)
        return span

    def joined(self) -> Array:
        return np.frombuffer(b"".join(self.pieces), np.uint8)


def block(data: Array, span: Any) -> Array:
    """The bytes that `Data.add` put at `span`."""
    offset, length = map(integer, pair(span))
    if offset < 0 or length < 0 or offset % _ALIGNMENT or offset + length > data.size:
        raise FormatError(f"the block {span} is not within the data")
    return data[offset : offset + length]


def write(path: str, manifest: dict[str, Any], data: Data) -> None:
    text = json.dumps(manifest, separators=(",", ":"), allow_nan=False).encode()
    body = [text, bytes(-(_HEADER.size + len(text)) % _ALIGNMENT), *data.pieces]
    pieces = [_HEADER.pack(MAGIC, VERSION, len(text), _HEADER.size + sum(map(len, body)) + _CHECKSUM_BYTES), *body]
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    _write_atomically(path, [*pieces, checksum.digest()])


def _write_atomically(path: str, pieces: Iterable[bytes]) -> None:
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".thor-{os.urandom(8).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)


def aligned(contents: bytes | Array) -> Array:
    """A read-only copy, in which constants lie as kernels like them."""
    spare = np.empty(len(contents) + _ALIGNMENT, np.uint8)
    copy = spare[-spare.ctypes.data % _ALIGNMENT :][: len(contents)]
    copy[:] = np.frombuffer(contents, np.uint8)
    copy.flags.writeable = False
    return copy


def parse(contents: Array) -> tuple[Any, Array]:
    """The manifest and the data. The messages complete a sentence about the file."""
    start = contents[: _HEADER.size].tobytes()
    if not MAGIC.startswith(start[: len(MAGIC)]):
        raise ValueError("is not a Thor program. Write one with thor.export.")
    if len(start) < _HEADER.size:
        raise ValueError(f"is truncated: it has only {len(start)} bytes. Copy or export it again.")
    _, version, manifest_length, length = _HEADER.unpack(start)
    if version > VERSION:
        raise ValueError(
            f"has format version {version}, which is newer than Thor {_thor.version} reads (up to {VERSION}). "
            "Upgrade Thor."
        )
    if contents.size < length:
        raise ValueError(f"is truncated: it has {contents.size} of its {length} bytes. Copy or export it again.")
    if hashlib.sha256(contents[:-_CHECKSUM_BYTES].data).digest() != contents[-_CHECKSUM_BYTES:].tobytes():
        raise ValueError("is damaged or was altered: its checksum does not match. Copy or export it again.")
    end = _HEADER.size + manifest_length
    if version == 0 or length != contents.size or end > length - _CHECKSUM_BYTES:
        raise ValueError("is not a valid program: its header does not describe it.")
    try:
        manifest = json.loads(contents[_HEADER.size : end].tobytes())
    except RecursionError:
        raise ValueError("is not a valid program: it is nested too deeply.") from None
    except ValueError as error:
        raise ValueError(f"is not a valid program: its manifest is not JSON ({error}).") from None
    return manifest, contents[end + -end % _ALIGNMENT : -_CHECKSUM_BYTES]
