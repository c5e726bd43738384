"""Replace a file whole or not at all, by writing a temporary one beside it and renaming that."""

import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_ANY_WRITE = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
_NEW_FILE_MODE = 0o666  # as `open` has it, before the umask


def resolved(path: str | os.PathLike[str]) -> Path:
    """Return the file that `path` stands for now, whatever later becomes of the working directory."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise ValueError(f"cannot save to {path}: it is not an ordinary file")
    return target


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what `replace` would raise later about the place."""
    with _errors_naming(path), _temporary_file(resolved(path)):
        pass


def replace(path: str | os.PathLike[str], write: Callable[[BinaryIO], None]) -> None:
    """Put at `path` what `write` writes to a file, and remove what killed saves to that path have left.

    A killed save cannot be told from one under way in another thread or process. So all temporary files of this
    path go, and a save that finds its own gone writes it again. The latest to begin is never disturbed.
    """
    with _errors_naming(path):
        target = resolved(path)
        for leftover in target.parent.glob(f"{_prefix(target)}*.tmp"):
            with suppress(OSError):  # another's file, or one that Windows knows to be open
                leftover.unlink()
        while True:
            with _temporary_file(target) as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
                file.close()
                with suppress(FileNotFoundError):
                    os.replace(file.name, target)
                    return


def _prefix(target: Path) -> str:
    """Return how the target's temporary files begin. Its own name might leave no room for the rest."""
    return f".dpfast-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}-"


@contextmanager
def _temporary_file(target: Path) -> Iterator[BinaryIO]:
    """Yield a new file beside the target, that nobody can read who cannot read the target."""
    replacing = target.exists()
    mode = target.stat().st_mode & 0o777 if replacing else _NEW_FILE_MODE
    # Renaming asks only the folder's permission, and `access` lets the superuser write to anything.
    if replacing and not (mode & _ANY_WRITE and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only")
    temporary = target.with_name(f"{_prefix(target)}{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if replacing:
                with suppress(OSError):  # this only undoes the umask, and some file systems have no modes
                    temporary.chmod(mode)
            yield file
    finally:
        with suppress(OSError):  # it has been renamed, or was never made
            temporary.unlink()


@contextmanager
def _errors_naming(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
