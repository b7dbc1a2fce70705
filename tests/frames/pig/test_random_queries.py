"""Random scripts, each beside the SQL that means the same, agree with DuckDB."""

import random
from collections import Counter

import dask
import duckdb
import pytest

from madlinq.frames.pig import compiling, running

# Every relation has these fields, so any step can follow any other. Sums of quarters are exact.
FIELDS = "k, n, x, s"
DOMAINS = [
    [None, 0, 1, 2, 3],
    [None, -7, -1, 0, 2, 2**40 + 1],
    [None, -1.5, 0.0, 0.25, 3.0],
    [None, "a", "B", "ab", "é", "NA", "a b"],
]
CONDITIONS = [
    "k > 1",
    "n <= k",
    "x != 0.25",
    "s == 'a'",
    "s < 'ab'",
    "s IS NULL",
    "n IS NOT NULL",
    "n % 2 == -1",
    "k > 100",
]


def condition(rng):
    a, b = rng.sample(CONDITIONS, 2)
    return rng.choice([a, f"NOT ({a})", f"{a} OR {b}", f"NOT ({a} AND {b})"])


def ordering(rng):
    keys = [(name, rng.choice(["ASC", "DESC"])) for name in rng.sample(FIELDS.split(", "), 4)]
    nulls = {"ASC": "FIRST", "DESC": "LAST"}
    return (
        ", ".join(f"{name} {way}" for name, way in keys),
        ", ".join(f"{name} {way} NULLS {nulls[way]}" for name, way in keys),
    )


def filtered(rng, new, a, b):
    test = condition(rng)
    return f"{new} = FILTER {a} BY {test};", f"FROM {a} WHERE {test}"


def split(rng, new, a, b):
    p, q = condition(rng), condition(rng)
    pig = f"SPLIT {a} INTO p IF {p}, q IF {q}, {new} OTHERWISE;"
    return pig, f"FROM {a} WHERE NOT (({p}) OR ({q}))"


def computed(rng, new, a, b):
    test = condition(rng)
    return (
        f"{new} = FOREACH {a} GENERATE (int)x AS k, n / k - n % 3 AS n, x * k AS x, "
        f"({test} ? s : CONCAT(s, 'b')) AS s;",
        f"SELECT trunc(x)::int k, n // nullif(k, 0) - n % 3 n, x * k x, "
        f"CASE WHEN {test} THEN s WHEN NOT ({test}) THEN s || 'b' END s FROM {a}",
    )


def grouped(rng, new, a, b):
    keys = rng.sample(FIELDS.split(", "), rng.randrange(4))
    totals = {
        "k": rng.choice(["MIN({}k)", "MAX({}k)", "COUNT({}s)"]),
        "n": rng.choice(["SUM({}n)", "SUM({}k)", "COUNT({}x)", "MAX({}n)"]),
        "x": rng.choice(["SUM({}x)", "MIN({}x)", "ROUND(AVG({}k) * 4 + 0.01) / 4.0"]),
        "s": rng.choice(["MIN({}s)", "MAX({}s)"]),
    }
    pig, sql = [], []
    for name, total in totals.items():
        key = "group" if len(keys) == 1 else f"group.{name}"
        pig.append(f"{key if name in keys else total.format(a + '.')} AS {name}")
        sql.append(f"{name if name in keys else total.format('t.')} AS {name}")
    by, least = f"BY ({', '.join(keys)})" if keys else "ALL", rng.choice([0, 0, 1])
    having = f"g = FILTER g BY COUNT({a}) > 1;" * least
    return (
        f"g = GROUP {a} {by}; {having} {new} = FOREACH g GENERATE {', '.join(pig)};",
        f"SELECT {', '.join(sql)} FROM {a} t GROUP BY ({', '.join(keys)}) "
        f"HAVING count({'t.k' if least else '*'}) > {least}",
    )


def joined(rng, new, a, b):
    how = rng.choice(["", "LEFT", "RIGHT OUTER", "FULL"])
    pairs = rng.sample([("k", "k"), ("s", "s"), ("k", "n"), ("x", "x")], rng.choice([1, 1, 2]))
    left, right = (", ".join(side) for side in zip(*pairs, strict=True))
    picks = [(rng.choice([a, "r"]), name) for name in FIELDS.split(", ")]
    return (
        f"r = FOREACH {b} GENERATE *; j = JOIN {a} BY ({left}) {how}, r BY ({right}); "
        f"{new} = FOREACH j GENERATE {', '.join(f'{t}::{n} AS {n}' for t, n in picks)};",
        f"SELECT {', '.join(f'{t}.{n}' for t, n in picks)} FROM {a} {how} JOIN {b} r ON "
        + " AND ".join(f"{a}.{p} = r.{q}" for p, q in pairs),
    )


def distinct(rng, new, a, b):
    return f"{new} = DISTINCT {a};", f"SELECT DISTINCT * FROM {a}"


def union(rng, new, a, b):
    return f"{new} = UNION {a}, {b};", f"FROM {a} UNION ALL FROM {b}"


def ordered(rng, new, a, b):
    return f"{new} = ORDER {a} BY {ordering(rng)[0]};", f"FROM {a}"


def top(rng, new, a, b):
    (pig, sql), count = ordering(rng), rng.choice([0, 1, 5, 1000])
    between = rng.choice(["", "o = FILTER o BY true;", "o = LIMIT o 2000;"])
    return (
        f"o = ORDER {a} BY {pig}; {between} {new} = LIMIT o {count};",
        f"FROM {a} ORDER BY {sql} LIMIT {count}",
    )


STEPS = [filtered, split, computed, grouped, joined, distinct, union, ordered, top]


def parsed(line):
    texts = line[1:-1].split(",")
    return tuple(k(t) if t else None for k, t in zip((int, int, float, str), texts, strict=True))


def agree(seed, folder, steps):
    rng, script, names, db = random.Random(seed), [], ["A", "B"], duckdb.connect()
    db.execute("SET threads = 1")
    for name in names:
        table = [[*map(rng.choice, DOMAINS)] for _ in range(rng.choice([0, 2, 14, 20, 20]))]
        lines = ("\t".join("" if v is None else str(v) for v in row) + "\n" for row in table)
        (folder / name).write_text("".join(lines), "utf-8")
        script.append(f"{name} = LOAD '{folder / name}' AS (k:int, n:long, x:double, s:chararray);")
        db.execute(f"CREATE TABLE {name} (k INT, n BIGINT, x DOUBLE, s TEXT)")
        for row in table:
            db.execute(f"INSERT INTO {name} VALUES (?, ?, ?, ?)", row)
    for number, step in enumerate(steps or rng.choices(STEPS, k=rng.randint(1, 4))):
        pig, sql = step(rng, f"T{number}", names[-1], rng.choice(names))
        names.append(f"T{number}")
        script.append(pig)
        db.execute(f"CREATE TABLE {names[-1]} AS {sql}")
    is_sorted, (pig, sql) = rng.random() < 0.4, ordering(rng)
    if is_sorted:
        script.append(f"last = ORDER {names[-1]} BY {pig};")
    text = "\n".join([*script, f"DUMP {'last' if is_sorted else names[-1]};"])
    outcome = running.run(compiling.compiled("s.pig", text, {}, rng.choice([70, 120, 999])), "all")
    found = list(map(parsed, outcome.dumped))
    wanted = db.execute(f"FROM {names[-1]} ORDER BY {sql}").fetchall()
    assert found == wanted if is_sorted else Counter(found) == Counter(wanted), text
    assert not outcome.report.faults and not outcome.report.unchecked, text


@pytest.mark.parametrize("step", STEPS)
def test_each_operator(step, tmp_path, one_thread):
    agree(5, tmp_path, [step])


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(150))
def test_many_scripts(seed, tmp_path):
    method = ["tasks", "disk"][seed % 2]
    with dask.config.set({"dataframe.shuffle.method": method, "scheduler": "sync"}):
        agree(seed, tmp_path, None)
