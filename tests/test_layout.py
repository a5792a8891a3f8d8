"""The shape that docs/architecture.md describes."""

import ast
import re
import sys
from graphlib import TopologicalSorter

import pytest

from tests.helpers import ROOT, python
from trainers.common.registry import shipped_methods
from trainers.config import FrozenConfig
from trainers.methods import option_names
from trainers.options import options_of

ON_A_BARE_GPU_BOX = {
    *("torch", "torchvision", "numpy", "PIL", "pandas", "pyarrow", "yaml", "rich", "typer"),
    *("matplotlib", "filelock", "jinja2"),  # torch brings the last two
    *("timm", "pillow_heif"),  # imported only for a pretrained encoder, or a HEIC photo
    *("flask", "werkzeug", "onnx", "onnxscript", "google"),  # only by label, or by export
}
# Each may import only those before it. "" is the package's own __init__.
LAYERS = {
    "trainers": [
        *("errors", "common", "options", "device", "config"),
        *("data", "data.photos", "data.benchmarks", "data.datasets", "backbones", "methods"),
        "recipes",
        *("storage", "models", "scoring", "explain", "plugins", "training", "fitting", "contract"),
        *("predictor", "labelling", "outputs", ""),
        *("check", "train", "fit", "label", "predict", "export", "doctor"),
    ],
    "orchestrator": [
        *("stopping", "manifest", "storage", "planning", "compute", "tracking", "tables"),
        *("rendering", "bundles", "runners", "execution", "search", "housekeeping", "api"),
        *("", "flags", "sweep", "report", "appendix", "status", "clean", "ui", "__main__"),
    ],
}


def sources(*packages, pattern="*.py"):
    return [path for package in packages or LAYERS for path in (ROOT / package).rglob(pattern)]


def module_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def imports_of(path, for_type_checkers=False):
    """Dotted names, those within functions too."""
    waiting = [ast.parse(path.read_text(encoding="utf-8"))]
    for node in waiting:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif for_type_checkers or getattr(getattr(node, "test", 0), "id", "") != "TYPE_CHECKING":
            waiting += ast.iter_child_nodes(node)


def height(dotted):
    order = [f"{package}.{layer}".rstrip(".") for package in LAYERS for layer in LAYERS[package]]
    return order.index(max((x for x in order if f"{dotted}.".startswith(f"{x}.")), key=len))


def test_imports_go_one_way():
    upward = set()
    for path in sources():
        module = module_of(path)
        # A bare `import trainers` loads nothing but its version.
        ours = [x for x in imports_of(path) if x.partition(".")[0] in LAYERS and x != "trainers"]
        upward |= {(module, name) for name in ours if height(name) > height(module)}
    assert upward == set()


@pytest.mark.parametrize("package", LAYERS)
def test_every_folder_has_a_layer_and_a_line_in_the_architecture(package):
    found = {path.relative_to(ROOT / package).parts[0] for path in sources(package)}
    layers = {layer.partition(".")[0] or "__init__" for layer in LAYERS[package]}
    assert {name.removesuffix(".py") for name in found} == layers
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    assert [name for name in found if "." not in name and f"`{name}/`" not in page] == []


def test_no_import_runs_in_a_circle():
    paths = {module_of(path): path for path in sources()}
    graph = {
        module: {
            name if name in paths else name.rpartition(".")[0]
            for name in imports_of(path, for_type_checkers=True)
        }
        for module, path in paths.items()
    }
    assert "trainers.config" in graph["trainers.methods"]
    TopologicalSorter(graph).prepare()


def test_shared_code_names_no_method_and_none_of_their_options():
    own = {name for method in shipped_methods() for name in option_names(method)}
    own -= {"method", *options_of(FrozenConfig)}
    # An option named by one plain word, such as `order`, counts only as an attribute or a key.
    options = (name if "_" in name else rf'(?<=config\.){name}|(?<=\["){name}' for name in own)
    # A short name, such as tim, begins many ordinary words.
    names = (name if len(name) > 4 else rf"\b{name}\b" for name in shipped_methods())
    pattern = re.compile(rf"{'|'.join(names)}|\b(?:{'|'.join(options)})\b", re.I)
    assert pattern.search("config.support_parts") and pattern.search("# As FewXAT does.")
    packages = [ROOT / "trainers" / "methods" / name for name in shipped_methods()]
    shared = [x for x in sources() + sources(pattern="*.html") if x.parent not in packages]
    found = {x.name: pattern.findall(x.read_text(encoding="utf-8")) for x in shared}
    assert {name: words for name, words in found.items() if words} == {}


def test_only_three_modules_reach_into_a_library():
    private = re.compile(r"^(unittest|sqlite3)\b|\._[a-z]")
    found = {path.name for path in sources() if any(map(private.search, imports_of(path)))}
    assert found == {"ray_internals.py", "mlflow_internals.py", "torch_internals.py"}


def test_trainers_import_only_what_a_bare_gpu_box_has():
    imported = {name.partition(".")[0] for path in sources("trainers") for name in imports_of(path)}
    assert "torch" in imported
    assert imported - sys.stdlib_module_names <= ON_A_BARE_GPU_BOX | {"trainers", "search_spaces"}


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import orchestrator.__main__", {"torch", "ray", "mlflow", "pandas"}),
        ("import orchestrator.rendering.results, orchestrator.execution.driver", {"torch", "ray"}),
        ("import orchestrator.runners.tune_runner", {"torch"}),
        (
            "import orchestrator, trainers.methods as m; orchestrator.plan_sweep('ablations');"
            "[m.config_class(name) for name in m.method_names()]",
            {"torch", "ray", "mlflow"},
        ),
    ],
    ids=["help", "reporting", "the driver", "planning"],
)
def test_heavy_libraries_stay_out(tmp_path, code, absent):
    loaded = python(tmp_path, "-c", f"{code}; import sys; print(*sys.modules)").stdout.split()
    assert "orchestrator" in loaded
    assert not absent & set(loaded)
