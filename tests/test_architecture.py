"""Imports point one way, as docs/architecture.md says. Those inside functions count too."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter

from support import ROOT

SOURCE = ROOT / "src"


def name_of(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {name_of(path): path for path in SOURCE.rglob("*.py")}


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in MODULES else node.module


IMPORTS = {module: set(imports_of(module)) for module in MODULES}


def test_each_layer_imports_only_those_before_it():
    table = (ROOT / "docs/architecture.md").read_text("utf-8").split("## Layers")[1].split("##")[0]
    rows = [re.findall(r"`(\w+)`", line.split("|")[1]) for line in table.splitlines() if line.startswith("| `")]
    ranks = {f"facefit.{name}": rank for rank, row in enumerate(rows) for name in row}
    layer = {module: ".".join(module.split(".")[:2]) for module in MODULES}
    assert set(layer.values()) - set(ranks) == {"facefit", "facefit.__main__"} and set(ranks) <= set(MODULES)
    wrong = [
        f"{module} imports {other}"
        for module, others in IMPORTS.items()
        for other in others & set(MODULES)
        if layer[module] in ranks
        and layer[other] != layer[module]
        and (layer[module], other) != ("facefit.cli", "facefit")  # The commands call the public functions.
        and ranks.get(layer[other], len(rows)) >= ranks[layer[module]]
    ]
    assert not wrong


def test_no_modules_import_each_other():
    assert set(TopologicalSorter(IMPORTS).static_order()) >= set(MODULES)


def test_only_the_network_trainers_import_pytorch():
    users = {module for module, others in IMPORTS.items() if any(each.split(".")[0] == "torch" for each in others)}
    assert users and all(module.startswith("facefit.training.networks.") for module in users)


def test_the_runtime_knows_nothing_of_faces():
    used = {other for module, others in IMPORTS.items() if module.startswith("facefit.runtime") for other in others}
    assert all(other.startswith(("facefit.runtime", "facefit.errors")) for other in used & set(MODULES))


def test_importing_leaves_the_host_process_alone():
    program = """if True:
        import os, tracemalloc, av, numba, PIL.Image
        hooks, register = [], os.register_at_fork
        os.register_at_fork = lambda **given: hooks.extend(each.__module__ for each in given.values())
        tracemalloc.start()
        import facefit, facefit.io.video
        kept, peak = tracemalloc.get_traced_memory()
        print(peak - kept < 10_000_000, [each for each in hooks if each == "gc" or "facefit" in str(each)])
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True []\n"
