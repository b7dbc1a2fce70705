import os
import re
import signal
import subprocess
import sys
import warnings

import numpy as np
import psutil
import pytest
import scipy.io

import madlinq as ml
from madlinq.cli.demo import default_size
from madlinq.cli.exits import reported
from tests.cluster.rig import until


def test_help_imports_no_numerics():
    command = [sys.executable, "-X", "importtime", "-m", "madlinq", "solve", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Cholesky" in run.stdout and "typer" in run.stderr
    assert not re.search(r"\| +(scipy|numpy)$", run.stderr, re.MULTILINE)


def test_demo(madlinq):
    run = madlinq("demo", "--size", 500)
    assert run.exit_code == 0, run.output
    assert "500 x 500" in run.stdout and "GFLOP/s" in run.stdout
    assert 0 < float(re.search(r"residual ratio +(\S+)", run.stdout)[1]) < 30


def test_the_demo_fits_memory():
    assert 8 * default_size(64, 300_000_000) ** 2 < 150_000_000
    assert default_size(1, 10**12) < default_size(64, 10**12)


def test_multiply(madlinq):
    A, B = np.arange(6).reshape(2, 3), np.arange(12).reshape(3, 4)
    scipy.io.mmwrite("A.mtx", A)
    np.save("B.npy", B)
    assert madlinq("multiply", "A.mtx", "B.npy", "-o", "C.mtx.gz").exit_code == 0
    np.testing.assert_array_equal(scipy.io.mmread("C.mtx.gz"), A @ B)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("multiply A.npy A.npy -o C.npy", "(2, 3)"),
        ("multiply A.npy A.npy -o C.txt", "none of .mtx"),
        ("solve missing.mtx -o no/x.npy", "no directory"),
        ("solve [/red]\x1b.mtx", r"[/red]\x1b.mtx: No such file"),
        ("demo --size 2 --check most", "--check takes"),
        ("demo --size 2 --check -1", "--check takes"),
        ("demo --size 2 --memory plenty", "plenty"),
    ],
)
def test_bad_input_is_one_line(madlinq, words, cause):
    np.save("A.npy", np.ones((2, 3)))
    run = madlinq(*words.split())
    assert run.exit_code == 2
    assert cause in run.stderr and run.stderr.count("\n") == 1


@pytest.mark.parametrize("words", ["multiply A.npy B.npy", "demo --size 0", "demo --nodes 0", "x"])
def test_bad_usage(madlinq, words):
    assert madlinq(*words.split()).exit_code == 2


@pytest.mark.parametrize(
    ("words", "options"),
    [("", {}), ("--check all", {"check": "all"}), ("--check 0", {"check": 0})],
)
def test_options_reach_the_client_and_the_job(madlinq, monkeypatch, words, options):
    seen, client = [], ml.Client

    def write(matrix, path, **options):
        seen.append(options)
        raise ml.JobFailed("gave up")

    monkeypatch.setattr(ml, "Client", lambda *args, **kw: seen.append((args, kw)) or client())
    monkeypatch.setattr(ml.Matrix, "write", write)
    np.save("A.npy", np.eye(2))
    words += " --address localhost:1 --nodes 2 --threads 3 --memory 1GB --spill-dir spill"
    run = madlinq("multiply", "A.npy", "A.npy", "-o", "C.npy", *words.split())
    assert (run.exit_code, run.stderr) == (1, "madlinq: gave up\n")
    cluster = {"nodes": 2, "threads": 3, "memory": "1GB", "spill_dir": "spill", "tls": None}
    assert seen == [(("localhost:1",), cluster), options]


@pytest.mark.parametrize(
    ("number", "status", "message"),
    [(signal.SIGINT, 130, "interrupted"), (signal.SIGTERM, 143, "terminated")],
)
def test_a_signal_leaves_nothing_behind(tmp_path, number, status, message):
    command = [sys.executable, "-m", "madlinq", "demo", "--size", "9000", "--nodes", "1"]
    with subprocess.Popen(
        [*command, "--spill-dir", tmp_path],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A shell makes its background jobs, and so their children, ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert "9000 x 9000" in process.stdout.readline()
        nodes = psutil.Process(process.pid).children(recursive=True)
        # Python drops an interrupt that lands in a finalizer, so let the command reach its wait.
        until(lambda: any(node.memory_info().rss > 150e6 for node in nodes))
        os.killpg(process.pid, number)  # As a terminal does.
        _, errors = process.communicate(timeout=60)
    assert (process.returncode, errors) == (status, f"madlinq: {message}\n")
    assert nodes and not psutil.wait_procs(nodes, timeout=30)[1]
    assert os.listdir(tmp_path) == []


@pytest.mark.filterwarnings("default")
def test_a_repaired_fault_is_one_line(capsys):
    with reported():
        warnings.warn("madlinq repaired a fault: gemm\non node-1", RuntimeWarning, stacklevel=1)
    assert capsys.readouterr().err == "madlinq: warning: repaired a fault: gemm on node-1\n"


def test_the_demo_and_solve_say_that_precision_is_mixed(madlinq, monkeypatch):
    monkeypatch.setattr("madlinq.linalg.mixed._FLOPS_A_THREAD", 0)
    np.save("A.npy", np.random.default_rng(0).standard_normal((400, 400)))
    for words in (("demo", "--size", 400), ("solve", "A.npy")):
        run = madlinq(*words, "--threads", 1, "--memory", "15MB")
        assert run.exit_code == 0, run.output
        assert "in float32, refined to float64" in run.stdout and "eps) in float64" in run.stdout
