"""Storing, faults, plans and clusters."""

import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

from madlinq.frames.pig import running
from tests.frames import rig

TABLE = "".join(f"{n % 3}\t{n}\n" for n in range(12))
TOTALS = """A = LOAD 'a' AS (k:int, n:long); B = FILTER A BY n > 0; G = GROUP B BY k;
    T = FOREACH G GENERATE group, SUM(B.n) AS n, null; O = ORDER T BY n DESC;
    STORE O INTO 'out/totals' USING PigStorage(','); STORE B INTO 'kept';"""


def stored(folder):
    return "".join(path.read_text() for path in sorted(Path(folder).glob("part-*")))


def listing():
    return sorted(path.name for path in Path().iterdir())


def test_store_writes_parts_in_order_and_only_once(pig):
    done = pig(TOTALS, "--partition-size", 30, a=TABLE)
    assert done.exit_code == 0 and "3 rows in" in done.stderr and "100%" in done.stderr
    assert stored("out/totals") == "2,26,\n1,22,\n0,18,\n" and stored("kept") == TABLE[4:]
    assert listing() == ["a", "kept", "out", "s.pig"] and Path("kept/_SUCCESS").exists()
    assert pig(TOTALS, a="").exit_code == 2 and stored("kept") == TABLE[4:]


def test_a_fault_is_repaired_before_anything_is_stored(pig, monkeypatch):
    rig.spoil(monkeypatch, "group by", rig.dropped)
    done = pig(TOTALS, a=TABLE)
    assert done.exit_code == 0 and "repaired: the result of group by k was wrong" in done.stderr
    assert stored("out/totals") == "2,26,\n1,22,\n0,18,\n"


def test_a_fault_that_repeats_stores_and_prints_nothing(pig, monkeypatch):
    rig.spoil(monkeypatch, "order by", rig.swapped, times=99)
    done = pig(TOTALS + "DUMP B;", a=TABLE)
    assert done.exit_code == 1 and "order by" in done.stderr and not done.stdout
    assert listing() == ["a", "s.pig"]


def test_a_directory_that_appears_meanwhile_is_kept(pig, monkeypatch):
    checked = running.checked

    def raced(*arguments, **options):
        Path("second").mkdir()
        return checked(*arguments, **options)

    monkeypatch.setattr(running, "checked", raced)
    done = pig("A = LOAD 'a'; STORE A INTO 'first'; STORE A INTO 'second';", a=TABLE)
    assert done.exit_code == 2 and listing() == ["a", "s.pig", "second"] and not stored("second")


@pytest.mark.parametrize(
    ("generated", "status", "cause"),
    [
        ("f.inverse(n)", 1, "inverse(0) of f.py failed: ZeroDivisionError"),
        ("f.inverse(n + 2)", 1, "it returned 0.5, which is no int"),
        ("'a\\tb' AS s", 2, "a value of s holds '\\t'"),
    ],
)
def test_failures_leave_nothing(pig, generated, status, cause):
    script = f"""REGISTER 'f.py' USING python AS f; A = LOAD 'a' AS n:int;
        B = FOREACH A GENERATE {generated}; STORE B INTO 'out';"""
    done = pig(script, a="0\n", **{"f.py": "@outputSchema('int')\ndef inverse(n): return 1 / n"})
    assert done.exit_code == status and cause in done.stderr
    assert listing() == ["a", "f.py", "s.pig"]


def test_without_a_budget_operators_are_reported_as_unchecked(pig):
    done = pig(TOTALS, "--check", 0, a=TABLE)
    assert "coverage        0%" in done.stderr and "100% of group by k" in done.stderr


def test_explain_shows_both_plans_and_reads_no_row(pig):
    Path("a").write_bytes(b"\xff\n" * 40)
    script = TOTALS + "L = LIMIT O 2; EXPLAIN L;"
    done = pig(script, "--explain", "--partition-size", 30)
    assert done.exit_code == 0 and listing() == ["a", "s.pig"], done.output
    written, optimised = done.stdout.split("Plan of s.pig")[0].split("As optimised")
    assert "order by" in written and "order by" not in optimised and "limit 2" in optimised
    assert "check: every group once" in optimised
    assert "not text in UTF-8" in pig(script).stderr


def test_on_a_cluster(pig):
    script = "REGISTER 'f.py' USING python AS f;" + TOTALS
    script += "J = JOIN O BY group, A BY n; P = FOREACH J GENERATE f.on_worker(), O::n; DUMP P;"
    function = "import distributed\ndef on_worker(): return bool(distributed.get_worker())"
    options = {"processes": False, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, threads_per_worker=1, protocol="tcp", **options) as cluster:
        where = ["--dask", cluster.scheduler_address, "--partition-size", 30]
        done = pig(script, *where, a=TABLE, **{"f.py": function})
    assert done.exit_code == 0, done.output
    assert sorted(done.stdout.split()) == ["(true,18)", "(true,22)", "(true,26)"]
    assert stored("out/totals") == "2,26,\n1,22,\n0,18,\n"


def test_without_the_extra_it_says_what_to_install(pig, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("madlinq.frames.pig")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "lark", None)
    done = pig("")
    assert done.exit_code == 1 and "pip install 'madlinq[dask]'" in done.stderr


@pytest.mark.parametrize("options", ["-p x", "--partition-size 0", "--check some"])
def test_bad_options(pig, options):
    done = pig("", *options.split())
    assert done.exit_code == 2 and " takes " in done.stderr
