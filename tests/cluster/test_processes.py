"""Starting nodes from the command line and from scripts, and what is left when they end."""

import os
import signal
import subprocess

import psutil
import pytest

import madlinq as ml
from madlinq.node.command import main
from tests.cluster.rig import PATIENCE_S, assert_serves, is_gone, kill_node, until

# It has no __main__ guard, and has spilled by the time that it reaches the gate.
SCRIPT = """
import sys

import madlinq as ml
from tests.cluster.rig import hold

@ml.tile_op
def double(x):
    return 2 * x

with ml.Client(nodes=1, threads=1, memory="1MB"):
    kept = double(ml.ones((512, 512), tile=64)).persist()
    print(hold(kept, sys.argv[1]).sum().compute())
"""


@pytest.mark.parametrize("end", [None, signal.SIGINT, signal.SIGKILL], ids=["done", "^C", "kill"])
def test_a_script_leaves_no_process_or_file_however_it_ends(processes, gate, tmp_path, end):
    temporary, path = tmp_path / "tmp", tmp_path / "script.py"
    temporary.mkdir()
    # A shell starts background jobs with SIGINT ignored, and the script would inherit that.
    path.write_text("import signal; signal.signal(2, signal.default_int_handler)" + SCRIPT)
    script = processes.python(
        path, gate.path, env={"TMPDIR": str(temporary)}, stderr=subprocess.PIPE
    )
    gate.reached()
    family = psutil.Process(script.pid).children(recursive=True)
    assert len(family) == 3  # The supervisor, the engine and the spill folder's janitor.
    assert list(temporary.glob("*/*"))
    if end is None:
        gate.open()
    else:
        os.killpg(script.pid, end)
    output, errors = script.communicate(timeout=PATIENCE_S)
    until(lambda: all(map(is_gone, family)))
    assert not list(temporary.iterdir())
    assert script.returncode == -(end or 0)
    if end is None:
        assert (output, errors) == (f"{2.0 * 512 * 512}\n", "")
    elif end == signal.SIGINT:
        assert errors.count("Traceback") == 1
        assert errors.rstrip().endswith("KeyboardInterrupt")


def test_a_head_and_a_node_from_the_command_line(processes):
    head, address = processes.head(threads=1)
    assert address.startswith("127.0.0.1:")
    node = processes.join(address, "--name", "second", "--memory", "64MiB")
    stranger = processes.join(address, env={"MADLINQ_TOKEN": "another"}, stderr=subprocess.PIPE)
    assert "different token" in stranger.communicate(timeout=PATIENCE_S)[1]
    assert stranger.returncode == 1
    with ml.Client(address) as client:
        until(lambda: len(client.nodes()) == 2)
        assert {node.name: node.memory for node in client.nodes()}["second"] == 64 << 20
        assert_serves(client)
        engines = [psutil.Process(node.pid) for node in client.nodes()]
        node.terminate()
        assert node.wait(PATIENCE_S) == 0
        assert_serves(client)
    head.terminate()
    assert head.wait(PATIENCE_S) == 0
    assert all(map(is_gone, engines))


def test_a_killed_nodes_spill_files_go_at_the_next_start(tmp_path):
    with ml.Client(nodes=1, threads=1, memory="1MB", spill_dir=tmp_path) as client:
        kept = ml.random((512, 512), tile=64).persist()
        with ml.Client(spill_dir=tmp_path):
            assert list(tmp_path.glob("*/*")), "a living node's files must be left alone"
        (janitor,) = psutil.Process(pid := client.nodes()[0].pid).children()
        janitor.kill()  # A power cut spares nothing.
        kill_node(pid)
        assert list(tmp_path.glob("*/*"))
        with ml.Client(spill_dir=tmp_path):
            assert not list(tmp_path.iterdir())
        del kept


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "--head --join is required"),
        ("--join nowhere", "nowhere"),
        ("--join 127.0.0.1:0 --listen 127.0.0.1:0", "goes with --head"),
        ("--head --listen 127.0.0.1:0 --memory lots", "memory must be a size"),
        ("--head --listen 127.0.0.1:0 --threads -1", "threads must be"),
    ],
)
def test_bad_usage_exits_with_status_2(capsys, arguments, complaint):
    with pytest.raises(SystemExit) as caught:
        main(arguments.split())
    assert caught.value.code == 2
    assert complaint in capsys.readouterr().err
