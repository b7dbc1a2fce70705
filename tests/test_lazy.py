"""What loading names on first use promises."""

import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import cloudpickle
import lazy_loader
import pytest

from madlinq import lazy

SMALL_SOLVE = """
import gc, sys
import madlinq as ml
{before}
state = gc.isenabled(), bool(gc.get_freeze_count())
assert ml.linalg.solve([[2.0]], [4.0]).compute() == 2
assert state == (gc.isenabled(), bool(gc.get_freeze_count()))
unused = {{"madlinq.net.tcp", "scipy.linalg", "scipy.sparse", "aiohttp", "msgpack"}}
unused |= {{"madlinq.io.files", "madlinq.linalg.mixed", "madlinq.linalg.spsolve", "numpy.ma"}}
unused |= {{"madlinq.matrix.assignment", "madlinq.matrix.indexing", "madlinq.numpy"}}
unused |= {{"cloudpickle", "madlinq.matrix.iteration", "madlinq.matrix.reading"}}
assert not unused & set(sys.modules), unused & set(sys.modules)
import scipy.linalg.cython_blas, scipy.linalg.cython_lapack
assert scipy.linalg.cython_lapack.__pyx_capi__ and scipy.linalg.cython_blas.__pyx_capi__
assert scipy.linalg.expm([[0.0, 0.0], [0.0, 0.0]]).trace() == 2
"""


@pytest.mark.parametrize("before", ["", "gc.freeze()", "gc.disable()"])
def test_a_small_solve_loads_little_and_leaves_the_collector_as_it_was(before):
    subprocess.run([sys.executable, "-c", SMALL_SOLVE.format(before=before)], check=True)


def test_no_search_for_garbage_interrupts_the_loading_of_a_name():
    program = """
import gc, madlinq.linalg
gc.collect()
searches = []
gc.callbacks.append(lambda *_: searches.append(1))
madlinq.linalg.solve
assert not searches and gc.isenabled()
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_name_loads_once_even_if_the_loader_does_not_note_it(monkeypatch):
    """Version 0.4 does not. Each load makes the program's garbage old, and so keeps it."""
    loaded, package = [], ModuleType("package")
    monkeypatch.setitem(sys.modules, "package", package)
    monkeypatch.setattr(lazy_loader, "attach_stub", lambda *_: (loaded.append, list, ["name"]))
    package.__getattr__ = lazy.attach_stub("package", "")[0]
    assert package.name is package.name
    assert loaded == ["name"]


def test_a_tile_operation_takes_a_matrix_whatever_was_loaded_before():
    program = """
import madlinq as ml
from madlinq.ops import tile_op
assert tile_op(lambda a: 2 * a)(ml.ones((1, 1))).compute() == 2
assert abs(ml.linalg.eigh([[2.0, 1.0], [1.0, 2.0]])[0].compute() - [1, 3]).max() < 1e-14
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_no_package_imports_its_own_modules():
    """Python locks a module before its package, so two threads could each wait for the other."""
    entered_only_from_the_top = {"frames", "net.messages", "rewrite", "sim.invariants", "sim.jobs"}
    root, eager = Path(lazy.__file__).parent, set()
    for path in root.glob("*/**/__init__.py"):
        package = ".".join(path.relative_to(root).parent.parts)
        if re.search(rf"(?m)^(from|import) madlinq\.{package}\b", path.read_text("utf-8")):
            eager.add(package)
    assert eager == entered_only_from_the_top


def test_threads_make_their_first_uses_at_once():
    program = """
import sys, numpy, madlinq as ml
from concurrent.futures import ThreadPoolExecutor
sys.setswitchinterval(1e-5)
uses = ["ml.Scheduler", "ml.Node", "ml.ones", "ml.graph.bfs", "import madlinq.ops.tile"]
uses += ["import madlinq.numpy.sets", "import madlinq.numpy.sorting"]
list(ThreadPoolExecutor(len(uses)).map(lambda use: exec(use, {"ml": ml}), uses))
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_every_listed_name_loads_and_no_other():
    root = Path(lazy.__file__).parent
    for stub in root.rglob("__init__.pyi"):
        package = import_module(".".join(stub.relative_to(root.parent).parent.parts))
        assert set(package.__all__) <= set(dir(package))
        assert all(hasattr(package, name) for name in package.__all__)
        assert not hasattr(package, "missing")


def test_a_module_does_not_hide_the_function_of_its_name():
    import madlinq.linalg.solve
    import madlinq.matrix.planned

    assert callable(madlinq.linalg.solve) and callable(madlinq.matrix.planned)


def test_a_function_that_reads_such_a_package_can_be_sent():
    from madlinq import linalg

    assert cloudpickle.loads(cloudpickle.dumps(lambda: linalg))() is linalg


def test_a_supervisor_does_without_numpy():
    program = "import sys, madlinq.node.command; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
