"""The layers import one way, and the public interface stays as it was released."""

import ast
import importlib
import inspect
import re
from pathlib import Path

import pytest
from helpers import ESTIMATORS, quick, short_runs, target_for

import sksgld

PACKAGE = Path(sksgld.__file__).parent
# A module may import its own group, and those of earlier lines.
LAYERS = [
    ["_utils", "_kernels"],
    ["_table", "samplers", "diagnostics"],
    ["_model"],
    ["_predict"],
    ["_sampling"],
    ["_diagnostics", "_forecast", "_storage"],
    ["_estimators"],
    ["_questions", "_scorer", "torch"],
    ["metrics", "skorch"],
    ["plots"],
    ["__init__"],
]
RANKS = {group: number for number, groups in enumerate(LAYERS) for group in groups}
PUBLIC_MODULES = ["", ".samplers", ".metrics", ".diagnostics", ".plots", ".torch", ".skorch"]


def group_of(name):
    """Return the entry of `LAYERS` that a dotted name under `sksgld` belongs to."""
    return next((group for group in name.split(".")[1:2] if group in RANKS), "__init__")


def imported_names(source):
    """Yield the full names of all that a module imports from the package, in any way."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            names = [getattr(node.args[0], "value", "")]
        yield from (name for name in names if name.partition(".")[0] == "sksgld")


def upward_imports(module, source):
    own = group_of(module)
    used = {group_of(name) for name in imported_names(source)} - {own}
    return {group for group in used if RANKS[group] >= RANKS[own]}


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        assert group_of(module) != "__init__" or module == "sksgld.__init__", "it has no layer"
        assert not upward_imports(module, path.read_text(encoding="utf-8")), path


@pytest.mark.parametrize(
    "source",
    [
        "from sksgld.metrics import crps",
        "from sksgld import metrics",
        "from sksgld import SGLDRegressor",
        "import sksgld.metrics",
        "import sksgld",
        "def late(): return importlib.import_module('sksgld.metrics')",
    ],
)
def test_every_way_to_import_upwards_is_seen(source):
    assert upward_imports("sksgld._model.terms.network", source)


def seeds_in(source):
    for call in (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)):
        if ast.unparse(call.func).endswith(("default_rng", "RandomState", "seed")):
            yield from call.args
        yield from (word.value for word in call.keywords if word.arg in ("random_state", "seed"))


def test_every_seed_of_the_suite_can_be_shifted():
    assert len(list(seeds_in("np.random.default_rng(0), fit(random_state=1)"))) == 2
    for path in Path(__file__).parent.rglob("*.py"):
        if path.parent.name == "saved":  # Those models are made once.
            continue
        for seed in seeds_in(path.read_text(encoding="utf-8")):
            assert not isinstance(seed, ast.Constant), f"{path}:{seed.lineno} needs shifted()"


def test_the_source_of_everything_public_can_be_shown():
    for module in (importlib.import_module("sksgld" + name) for name in PUBLIC_MODULES):
        for name in module.__all__:
            if not inspect.ismodule(item := getattr(module, name)):
                assert re.search(rf"^(class|def) {name}\b", inspect.getsource(item), re.MULTILINE)


@short_runs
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
    """Whatever goes from the file, or changes in it, needs its step in docs/upgrading.md."""
    pinned = Path(__file__).with_name("public_interface.txt").read_text().splitlines()
    assert list(public_interface()) == pinned
