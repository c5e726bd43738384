"""Saved runs: one versioned .npz file, with no pickle in it.

The entry "manifest" holds the ASCII bytes of the JSON object {"format": "dpfast", "version": 2, "tree": node}, and
the entries "array_0", "array_1", ... hold the arrays. A node is null, a boolean, a number, a string, or a list that
starts with its type:

    ["int", hexadecimal]        ["float", "inf" | "-inf" | "nan"]        ["text", code points]
    ["array", entry]            ["scalar", entry]                        ["csr", shape, data, indices, indptr]
    ["list", nodes]             ["tuple", nodes]                         ["dict", [[key, value], ...]]
    ["object", tag, fields]     ["distribution", name, args, keywords]   ["values", points, masses, args, keywords]

Reading never imports or evaluates anything that the file names. `tags` lists the objects that a file may hold, and
`migrations` brings older formats up to date.
"""

import dataclasses
import hashlib
import json
import math
import os
import re
import tokenize
import zipfile
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from dpfast._common.saved import Saved
from dpfast._io import files, tags
from dpfast._io.migrations import FORMAT_VERSION, RawObject, map_objects, migrated

_ARRAY_KINDS = "biufcU"
_SURROGATE = re.compile("[\ud800-\udfff]")


def write(path: str | os.PathLike[str], tree: Any) -> None:
    """Save a tree at exactly `path`. A file already there is replaced whole or not at all."""
    encoder = _Encoder()
    manifest = json.dumps({"format": "dpfast", "version": FORMAT_VERSION, "tree": encoder.encode(tree)})
    entries = {"manifest": np.frombuffer(manifest.encode(), np.uint8), **encoder.arrays}
    files.replace(path, lambda file: np.savez(file, **entries))


def digest(tree: Any) -> str:
    """Return a hash that is the same for equal trees, whatever the layout of their arrays in memory."""
    return hashlib.sha256(json.dumps(_Hasher().encode(tree)).encode()).hexdigest()


def read(path: str | os.PathLike[str], build: Callable[[Any], Any] = lambda tree: tree) -> Any:
    """Load a tree, and pass it through `build`. A damaged, foreign or newer file raises a ValueError that names it."""
    with open(os.fspath(path), "rb") as file:
        try:
            return build(map_objects(_built, read_raw(file)))
        except Unsupported as error:
            raise ValueError(f"{path} {error}") from None
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged or was not saved by dpfast: {error}") from error


class Unsupported(Exception):
    """The file is whole, but cannot be read here."""


_DAMAGE = (
    *(zipfile.BadZipFile, EOFError, OSError, RuntimeError),
    *(SyntaxError, tokenize.TokenError),  # from NumPy's parser of array headers
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),
)


def read_raw(file: BinaryIO) -> Any:
    """Return a file's tree in the present format, with none of its objects built."""
    with zipfile.ZipFile(file) as archive:
        decoder = _Decoder(archive, os.fstat(file.fileno()).st_size)
        manifest = json.loads(decoder.array("manifest").tobytes())
        if manifest["format"] != "dpfast" or manifest["version"] < 1:
            raise ValueError("its manifest is of another kind")
        if manifest["version"] > FORMAT_VERSION:
            raise Unsupported(
                f"was saved by a newer dpfast, in format {manifest['version']}; "
                f"this one reads up to format {FORMAT_VERSION}: upgrade dpfast"
            )
        return migrated(decoder.decode(manifest["tree"]), manifest["version"])


def _built(raw: RawObject) -> Any:
    if not dataclasses.is_dataclass(cls := tags.class_of(raw.tag)):
        raise Unsupported(f"holds an object of the unknown class {raw.tag!r}: define or import it first")
    return cls(**raw.fields)


def stored_fields(value: Any) -> dict[str, Any]:
    """Return what a file holds of a dataclass."""
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}


class _Encoder:
    def __init__(self) -> None:
        self.arrays: dict[str, Any] = {}
        self._entries: dict[int, str] = {}  # by id: `arrays` keeps each array alive

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.ndarray):
            return ["array", self._store(value)]
        if isinstance(value, str):  # JSON would join two lone surrogates into one character
            return ["text", list(map(ord, value))] if _SURROGATE.search(value) else str.__str__(value)
        if isinstance(value, np.generic):
            return ["scalar", self._store(np.asarray(value))]
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int):  # Python limits the length of decimals, and other JSON readers round them
            return value if abs(value) <= 2**53 else ["int", hex(value)]
        if isinstance(value, float):
            return value if math.isfinite(value) else ["float", repr(value)]
        if type(value) in (list, tuple):
            return [type(value).__name__, [self.encode(item) for item in value]]
        if isinstance(value, dict):
            return ["dict", [[self.encode(key), self.encode(item)] for key, item in value.items()]]
        if isinstance(value, Saved) and dataclasses.is_dataclass(value):
            fields = {name: self.encode(item) for name, item in stored_fields(value).items()}
            return ["object", tags.tag_of(type(value)), fields]
        if getattr(value, "format", None) == "csr":
            return ["csr", list(map(int, value.shape)), *map(self._store, (value.data, value.indices, value.indptr))]
        if hasattr(value, "dist") or hasattr(value, "xk"):
            return self._distribution(value)
        raise TypeError(
            f"cannot save an object of type {type(value).__qualname__}: a saved file holds numbers, text, arrays, "
            "lists, tuples, dicts, SciPy distributions, and dataclasses derived from dpfast's own classes"
        )

    def _store(self, array: np.ndarray) -> str:
        if array.dtype.kind not in _ARRAY_KINDS or np.ma.is_masked(array):
            raise TypeError(f"cannot save a {type(array).__name__} of {array.dtype}: only plain numbers or text")
        entry = self._entries.setdefault(id(array), f"array_{len(self.arrays)}")
        self.arrays[entry] = array
        return entry

    def _distribution(self, value: Any) -> list[Any]:
        from scipy import stats

        family = getattr(value, "dist", value)
        arguments = [self.encode(value.args), self.encode(value.kwds)] if family is not value else [None, None]
        if type(family) is type(stats.rv_discrete(values=([0], [1]))):
            return ["values", self._store(family.xk), self._store(family.pk), *arguments]
        if type(family) is not type(_scipy_family(family.name)):
            raise TypeError(
                f"cannot save the distribution {type(family).__qualname__}, which is not one of scipy.stats: "
                "tabulate it with scipy.stats.rv_discrete(values=...)"
            )
        return ["distribution", family.name, *arguments]


class _Hasher(_Encoder):
    def encode(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, Saved) and dataclasses.is_dataclass(value):
            # An argument that a later version adds, and that the user leaves out, must not change the hash.
            given = {name: item for name, item in stored_fields(value).items() if item is not None}
            return ["object", tags.tag_of(type(value)), self.encode(dict(sorted(given.items())))]
        return super().encode(int(value) if isinstance(value, float) and value.is_integer() else value)

    def _store(self, array: np.ndarray) -> str:
        hashed = hashlib.sha256(repr(array.shape).encode())
        wide = [np.dtype(float) if array.dtype.kind in "biuf" else array.dtype]
        flags: Any = ["external_loop", "buffered", "zerosize_ok"]
        for part in np.nditer(array, flags, op_dtypes=wide, order="C", casting="same_kind", buffersize=2**16):
            hashed.update(np.asarray(part).tobytes())
        return hashed.hexdigest()


def _scipy_family(name: str) -> Any:
    from scipy import stats

    family = vars(stats).get(name)
    return family if isinstance(family, stats.rv_discrete | stats.rv_continuous) else None


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile, file_size: int) -> None:
        self._archive = archive
        self._file_size = file_size
        self._arrays: dict[str, np.ndarray] = {}

    def array(self, entry: str) -> np.ndarray:
        if entry not in self._arrays:
            member = self._archive.getinfo(f"{entry}.npy")
            if member.compress_type != zipfile.ZIP_STORED or member.file_size > self._file_size:
                raise ValueError(f"{entry} is compressed or cut short")
            with self._archive.open(member) as stream:
                # Check the size that the header claims before allocating it. The last byte read verifies the CRC.
                np.lib.format.read_magic(stream)
                shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
                size = stream.tell() + math.prod(shape) * dtype.itemsize
                if dtype.kind not in _ARRAY_KINDS or size != member.file_size:
                    raise ValueError(f"{entry} is not an array of numbers or text, of the size it claims")
                stream.seek(0)
                array = np.lib.format.read_array(stream, allow_pickle=False)
            self._arrays[entry] = array.astype(dtype.newbyteorder("="), copy=False)
        return self._arrays[entry]

    def decode(self, node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case ["int", digits]:
                return int(digits, 16)
            case ["float", text]:
                return float(text)
            case ["text", code_points]:
                return "".join(map(chr, code_points))
            case ["array", entry]:
                return self.array(entry)
            case ["scalar", entry]:
                return self.array(entry)[()]
            case ["list", items]:
                return list(map(self.decode, items))
            case ["tuple", items]:
                return tuple(map(self.decode, items))
            case ["dict", pairs]:
                return {self.decode(key): self.decode(item) for key, item in pairs}
            case ["object", tag, fields]:
                return RawObject(tag, {name: self.decode(item) for name, item in fields.items()})
            case ["csr", shape, data, indices, indptr]:
                return _csr(tuple(shape), self.array(data), self.array(indices), self.array(indptr))
            case ["distribution", name, args, keywords]:
                if (family := _scipy_family(name)) is None:
                    raise Unsupported(f"holds the distribution {name!r}, which this version of scipy.stats lacks")
                return family(*self.decode(args), **self.decode(keywords))
            case ["values", points, masses, args, keywords]:
                from scipy import stats

                family = stats.rv_discrete(values=(self.array(points), self.array(masses)))
                return family if args is None else family(*self.decode(args), **self.decode(keywords))
        raise ValueError(f"its manifest holds {node!r:.60}")


def _csr(shape: tuple[int, ...], data: np.ndarray, indices: np.ndarray, indptr: np.ndarray) -> Any:
    from scipy.sparse import csr_array

    matrix = csr_array((data, indices, indptr), shape=shape)
    matrix.check_format(full_check=True)
    if indices.dtype.kind == indptr.dtype.kind == "i" and len(indices) == matrix.nnz:
        matrix.indices, matrix.indptr = indices, indptr  # the constructor gave both one type
    return matrix
