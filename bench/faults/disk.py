"""A file system of the run's own that can really be filled: a tmpfs, in a mount namespace that ends with the run."""

import contextlib
import ctypes
import errno
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000
_REMOUNT, _RECURSIVE, _PRIVATE = 0x20, 0x4000, 0x40000
_DETACH = 2
_MEGABYTE = 1 << 20


def _call(function: str, *arguments: bytes | int | None) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(f"{function}: {os.strerror(ctypes.get_errno())}")


def enter_private_namespace() -> None:
    """Mounts are from now on seen only by this process and its children. Call it before any thread is started."""
    user, group = os.geteuid(), os.getegid()
    _call("unshare", _NEW_MOUNTS | (_NEW_USERS if user else 0))
    if user:
        for name, text in ("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1"):
            Path("/proc/self", name).write_text(text)
    _call("mount", b"none", b"/", None, _RECURSIVE | _PRIVATE, None)


def why_no_disk() -> str | None:
    """Tried in another process, since a namespace cannot be left again."""
    done = subprocess.run([sys.executable, __file__], capture_output=True, text=True, check=False)
    return f"a tmpfs cannot be mounted here ({done.stderr.splitlines()[-1]})" if done.returncode else None


class Disk:
    """It takes only as much memory as its files do."""

    def __init__(self, folder: Path, size: int) -> None:
        folder.mkdir()
        self._folder, self._size, self._ballast = folder, size, folder / "ballast"
        self._mount(0, size)

    def fill(self) -> None:
        """Shrink it to little more than it holds, and write until nothing fits."""
        self._mount(_REMOUNT, shutil.disk_usage(self._folder).used + 32 * _MEGABYTE)
        self.top_up()

    def top_up(self) -> None:
        try:
            with self._ballast.open("ab", buffering=0) as ballast:
                while True:
                    ballast.write(bytes(_MEGABYTE))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise

    def free(self) -> None:
        self._mount(_REMOUNT, self._size)
        self._ballast.unlink()

    def close(self) -> None:
        _call("umount2", bytes(self._folder), _DETACH)

    def _mount(self, flags: int, size: int) -> None:
        _call("mount", b"tmpfs", bytes(self._folder), b"tmpfs", flags, f"size={size},mode=700".encode())


if __name__ == "__main__":
    enter_private_namespace()
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Disk(Path(scratch, "disk"), _MEGABYTE)):
        pass
