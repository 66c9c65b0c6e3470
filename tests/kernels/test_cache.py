"""The kernels' cache, on a copy of its code with one small kernel that takes a constant."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from sksgld._kernels import cache

KERNEL = """
from sksgld._kernels.constants import FACTOR
from sksgld._kernels.compiling import entry

@entry
def times(x: int) -> int:
    return FACTOR * x
"""
PROGRAM = """
from sksgld._kernels.small import times
print(times(21), len(times.stats.cache_misses))
"""
# Permissions would not stop the superuser.
READ_ONLY = """
import os, sys
def refuse(event, arguments):
    if event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
        raise PermissionError(30, "Read-only file system")
sys.addaudithook(refuse)
"""
NO_FLOCK = """
import errno, fcntl
def refuse(*arguments):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock = refuse
"""
PATIENCE = "from sksgld._kernels.cache import KernelCache; KernelCache._patience = {}\n"


class Install:
    def __init__(self, root):
        self.root, self.path = root, root / "site"
        self.kernels = self.path / "sksgld/_kernels"
        self.kernels.mkdir(parents=True)
        for folder in (self.kernels, self.kernels.parent):
            (folder / "__init__.py").touch()
        for name in ("cache.py", "compiling.py"):
            shutil.copy(Path(cache.__file__).with_name(name), self.kernels)
        (self.kernels / "small.py").write_text(KERNEL)
        self.set_factor(2)

    def set_factor(self, factor):
        (self.kernels / "constants.py").write_text(f"FACTOR = {factor}\n")
        self.expected = 21 * factor

    def compilations(self, prelude="", n_workers=1, zipped=False, **settings):
        path = shutil.make_archive(self.root / "site", "zip", self.path) if zipped else self.path
        kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        home = dict.fromkeys(["HOME", "XDG_CACHE_HOME"], self.root / "home")
        settings = kept | home | {"PYTHONPATH": path} | settings
        command = [sys.executable, "-B", "-c", prelude + PROGRAM]
        workers = [
            subprocess.Popen(command, cwd=self.root, env=settings, stdout=subprocess.PIPE)
            for _ in range(n_workers)
        ]
        try:
            outputs = [worker.communicate(timeout=300)[0].split() for worker in workers]
        finally:
            for worker in workers:
                worker.kill()
        results = np.array(outputs, dtype=int)
        assert (results[:, 0] == self.expected).all()
        return results[:, 1].sum()

    def files(self, pattern="*.nbc"):
        return list(self.root.rglob(pattern))


@pytest.fixture
def install(tmp_path):
    return Install(tmp_path)


@pytest.mark.thorough
def test_one_of_several_workers_compiles(install):
    assert [install.compilations(n_workers=3), install.compilations()] == [1, 0]


@pytest.mark.thorough
def test_a_damaged_file_is_compiled_anew(install):
    assert install.compilations() == 1
    (file,) = install.files()
    sound = file.read_bytes()
    half = len(sound) // 2
    for damaged in (b"", sound[:half], sound[:half] + bytes(512) + sound[half + 512 :]):
        file.write_bytes(damaged)
        assert install.compilations() == 1
    assert install.compilations() == 0


@pytest.mark.thorough
@pytest.mark.parametrize("zipped", [False, True])
def test_a_change_of_a_callee_or_a_constant_is_compiled_anew(install, zipped):
    assert [install.compilations(zipped=zipped) for _ in range(2)] == [1, 0]
    install.set_factor(30)
    assert install.compilations(zipped=zipped) == 1
    (install.kernels / "callee.py").write_text("x = 1")
    assert install.compilations(zipped=zipped) == 1


def test_the_key_covers_every_kernel():
    """`test_structure.py` holds that they import nothing else of the package."""
    kernels = Path(cache.__file__).parent.glob("[a-z]*.py")
    assert {path.read_text(encoding="utf-8") for path in kernels} == set(cache._sources())


@pytest.mark.thorough
@pytest.mark.parametrize("place", ["site", "home", "chosen"])
def test_a_warm_cache_serves_where_nothing_can_be_written(install, place):
    settings = {"NUMBA_CACHE_DIR": install.root / place} if place == "chosen" else {}
    if place == "home":
        (install.kernels / "__pycache__").touch()  # No folder can be made there.
    assert install.compilations(READ_ONLY, **settings) == 1
    assert not install.files()
    assert install.compilations(**settings) == 1
    (file,) = install.files()
    assert file.is_relative_to(install.root / place)
    assert file.stat().st_mode == (install.kernels / "small.py").stat().st_mode
    assert install.compilations(READ_ONLY, **settings) == 0


@pytest.mark.thorough
@pytest.mark.skipif(sys.platform == "win32", reason="it has no flock")
@pytest.mark.parametrize("prelude", ["", NO_FLOCK], ids=["held", "no flock"])
def test_a_stuck_lock_is_ignored_when_warm_and_given_up_when_cold(install, prelude):
    import fcntl

    install.compilations()
    (file,) = install.files()
    with open(f"{file}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert install.compilations(prelude + PATIENCE.format(1e6)) == 0
        file.unlink()
        assert install.compilations(prelude + PATIENCE.format(0.1)) == 1
    assert file.exists()


@pytest.mark.parametrize(
    ("prelude", "expected"),
    [("", 0), ("sys.stderr.isatty = lambda: True", 1), ("sys.modules['ipykernel'] = sys", 1)],
    ids=["a log", "a terminal", "a notebook"],
)
def test_a_person_is_told_once_that_kernels_are_compiled(install, prelude, expected, capfd):
    with (install.kernels / "small.py").open("a") as file:
        file.write("@entry\ndef same(x: int) -> int:\n    return x\n")
    for _ in ("cold", "warm"):
        install.compilations(f"import sys\n{prelude}\n")
    assert capfd.readouterr().err.count("is compiling") == expected


def test_a_folder_that_refuses_files_is_tried_once(tmp_path, monkeypatch):
    """On Windows such a folder passes `os.access`, and `tempfile` takes that for a name in use."""
    tries = []

    def refuse(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied") if len(tries) < 9 else AssertionError

    assert cache._is_writable(tmp_path)
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.setattr(tempfile, "_os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    assert not cache._is_writable(tmp_path)
    assert len(tries) == 1
