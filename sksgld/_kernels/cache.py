"""Compiled kernels on disk.

Numba's own cache trusts damaged files, needs a folder that it can write to even to read, and
notices a change only to a function's own file. This one has a file for each kernel, which is named
by all that its code depends on, and starts with a checksum.
"""

import gc
import hashlib
import marshal
import pickle
import pkgutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import llvmlite
import numba
from filelock import FileLock
from numba.core import serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.misc.appdirs import AppDirs

_KERNELS, _HERE = __name__.rpartition(".")[0], Path(__file__).parent
_CHECKSUM_BYTES = 32
_NOTICE = "sksgld is compiling its kernels for this processor, which takes up to half a minute."


def _folders() -> Iterator[Path]:
    """Yield the places for a cache, in Numba's order of preference."""
    if numba.config.CACHE_DIR:
        yield Path(numba.config.CACHE_DIR, "sksgld")
    yield _HERE / "__pycache__"
    yield Path(AppDirs(appname="numba", appauthor=False).user_cache_dir, "sksgld")


def _is_writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        # Not by `tempfile`, which on Windows tries other names almost for ever if it is refused.
        (trial := folder / uuid.uuid4().hex).touch()
        trial.unlink()
        return True
    return False


@cache
def _sources() -> list[str | bytes]:
    """Return the code of the kernels' modules, from a zip file too."""
    names = sorted(f"{_KERNELS}.{module.name}" for module in pkgutil.iter_modules([str(_HERE)]))
    loaders: dict[str, Any] = {name: getattr(find_spec(name), "loader", None) for name in names}
    return [
        own.get_source(name) or marshal.dumps(own.get_code(name)) for name, own in loaders.items()
    ]


def _key(processor: object) -> str:
    versions = sys.implementation.cache_tag, numba.__version__, llvmlite.__version__
    options = numba.config.BOUNDSCHECK, int(numba.config.OPT)
    content = repr((_sources(), versions, options, processor))
    return hashlib.sha256(content.encode()).hexdigest()[:16]


@cache
def _say_that_it_compiles() -> None:
    """Tell a person who is waiting, but not a log."""
    if sys.stderr and (sys.stderr.isatty() or "ipykernel" in sys.modules):
        print(_NOTICE, file=sys.stderr, flush=True)


class KernelCache(NullCache):
    """The cache of one kernel. It reads from the folders up to the first that it can write to."""

    #: The seconds that this process may yet wait for others to compile, over all its kernels.
    _patience: ClassVar[float] = 40

    def __init__(self, kernel: Any) -> None:
        key, function = _key(kernel.targetctx.codegen().magic_tuple()), kernel.py_func
        module = function.__module__.rpartition(".")[2]
        self._kernel, self._name = kernel, f"{module}.{function.__name__}-{key}.nbc"
        self._folder: Path | None = None
        self._content: bytes | None = None

    def compile(self, signature: Any) -> None:
        """Load the kernel, or else compile and save it."""
        self._kernel._cache = self
        self._search()
        with ExitStack() as stack:
            if self._content is None and self._folder:
                self._take_turn(self._folder, stack)
                self._search()
            if self._content is None:
                _say_that_it_compiles()
                if gc.isenabled():  # Its passes over torch's objects would add a tenth.
                    stack.callback(gc.enable)
                    gc.disable()
            self._kernel.compile(signature)
        self._content = None

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._name.encode() + content).digest()

    def _search(self) -> None:
        for folder in _folders():
            with suppress(OSError):
                stored = (folder / self._name).read_bytes()
                if stored[:_CHECKSUM_BYTES] == self._checksum(content := stored[_CHECKSUM_BYTES:]):
                    self._content = content
                    return
            if _is_writable(folder):
                self._folder = folder
                return

    def _take_turn(self, folder: Path, stack: ExitStack) -> None:
        """Of workers that start together, one compiles and the others wait for its result.

        That only saves work, so a lock that is stuck or cannot be had is done without.
        """
        started = time.monotonic()
        with suppress(OSError, NotImplementedError):  # A timeout is an OSError.
            stack.enter_context(FileLock(folder / f"{self._name}.lock", KernelCache._patience))
        KernelCache._patience = max(0, KernelCache._patience - (time.monotonic() - started))

    def load_overload(self, signature: Any, context: Any) -> CompileResult | None:
        """Give Numba what was found."""
        if self._content is None:
            return None
        return CompileResult._rebuild(context, *pickle.loads(self._content))

    def save_overload(self, signature: Any, result: CompileResult) -> None:
        """Write what Numba compiled, so that no reader sees a part of it."""
        if self._folder is None or result.library.has_dynamic_globals:
            return
        content, draft = serialize.dumps(result._reduce()), self._folder / uuid.uuid4().hex
        with suppress(OSError):  # The disk may be full.
            try:
                draft.write_bytes(self._checksum(content) + content)
                draft.replace(self._folder / self._name)
            finally:
                draft.unlink(missing_ok=True)
