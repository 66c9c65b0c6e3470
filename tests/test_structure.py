"""The layers import one way, and the public interface stays as it was released."""

import ast
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ESTIMATORS, quick, target_for

import sksgld

PACKAGE = Path(sksgld.__file__).parent
# A module may import its own group, and those of earlier lines.
LAYERS = [
    ["_threads"],
    ["_arrays", "_blocks", "_checks", "_random", "_saved"],
    ["_input", "samplers", "diagnostics"],
    ["_responses", "_convergence"],
    ["_model", "_driver", "_kernels"],
    ["_prediction"],
    ["_fused"],
    ["_fitting"],
    ["_estimators"],
    ["_wrappers", "_calibration", "_scorer", "torch"],
    ["_cross_validation", "metrics", "skorch"],
    ["plots"],
    ["__init__"],
]
PUBLIC_MODULES = ["", ".samplers", ".metrics", ".diagnostics", ".plots", ".torch", ".skorch"]


def test_imports_point_one_way():
    rank = {name: number for number, names in enumerate(LAYERS) for name in names}
    for path in PACKAGE.rglob("*.py"):
        group = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("sksgld."):
                used = node.module.split(".")[1]
                assert used == group or rank[used] < rank[group], f"{path} imports {node.module}"


def test_optional_packages_are_imported_late():
    late = {"matplotlib", "skorch", "arviz", "sksgld._kernels"}
    code = f"import sys, sksgld; print(*{late} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_the_source_of_everything_public_can_be_shown():
    for module in (importlib.import_module("sksgld" + name) for name in PUBLIC_MODULES):
        for name in module.__all__:
            if not inspect.ismodule(item := getattr(module, name)):
                assert re.search(rf"^(class|def) {name}\b", inspect.getsource(item), re.MULTILINE)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_argument_and_fitted_attribute_is_documented(kind, data):
    parameters, attributes = kind.__doc__.split("Attributes\n")
    assert re.findall(r"^(\w+) : ", parameters, re.MULTILINE) == list(
        inspect.signature(kind).parameters
    )
    model = quick(kind, n_steps=20).fit(data[0], target_for(kind, data[1]))
    for name in {*dir(kind), *vars(model)}:
        assert not re.fullmatch(r"[a-z]\w*_", name) or name in attributes


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return re.sub(r"<class '(?:\w+\.)*(\w+)'>", r"\1", str(bare))


def public_interface():
    for module in (importlib.import_module("sksgld" + name) for name in PUBLIC_MODULES):
        for name in module.__all__:
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.ismodule(item):
                continue
            built_for_users = name not in ("PredictiveDistribution", "Diagnostics")
            yield path + (signature(item) if built_for_users else "")
            ours = [k for k in getattr(item, "__mro__", []) if k.__module__.startswith("sksgld")]
            members = {m for k in ours for m in [*vars(k), *getattr(k, "__dataclass_fields__", [])]}
            for member in sorted(m for m in members if not m.startswith(("_", "set_"))):
                value = getattr(item, member, None)
                yield f"{path}.{member}" + (signature(value) if inspect.isroutine(value) else "")


def test_the_public_interface_is_pinned():
    """Lines may be added to the file, and arguments with defaults to a line; nothing may go."""
    pinned = Path(__file__).with_name("public_interface.txt").read_text().splitlines()
    assert list(public_interface()) == pinned
