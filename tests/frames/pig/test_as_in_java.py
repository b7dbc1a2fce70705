"""Where Python, Arrow or RE2 would differ from Pig and Java."""

import json
from pathlib import Path

import pytest


def test_a_glob_may_leave_characters_out(rows):
    Path("g").mkdir()
    parts = {f"g/part-{k}": f"{k}\n" for k in range(3)}
    assert sorted(rows("A = LOAD 'g/part-[^0]';", **parts)) == ["(1)", "(2)"]


def test_a_stored_schema_gives_names_and_types(rows, pig):
    Path("d").mkdir()
    schema = json.dumps({"fields": [{"name": "k", "type": 55}, {"name": "v", "type": 25}]})
    script = """A = LOAD 'd'; B = ORDER A BY $1 DESC; DUMP B; C = FILTER A BY v > 10; DUMP C;
        D = LOAD 'd/part-0' AS (x, y); E = ORDER D BY y; DUMP E;"""
    found = rows(script, **{"d/part-0": "a\t9.0\nb\t10.5\n", "d/.pig_schema": schema})
    assert found == ["(b,10.5)", "(a,9.0)", "(b,10.5)", "(a,9.0)", "(b,10.5)"]
    assert ".pig_schema has 2" in pig("A = LOAD 'd' AS (x);").stderr
    bag = {"d/.pig_schema": schema.replace("25", "120")}
    assert "no schema of simple types" in pig("A = LOAD 'd';", **bag).stderr


def test_values(rows):
    expected = {
        "UPPER('straße')": "STRASSE",
        "LOWER('ΟΔΟΣ')": "οδος",
        "UPPER(word)": "CAFÉ",
        "n": "10",
        r"word MATCHES '(?U)\\w+'": "true",
        r"word MATCHES '(?U)[\\w]+'": "true",
        r"word MATCHES '\\w+'": "false",
        r"word MATCHES '(?U)caf\\W'": "false",
        "'É' MATCHES '(?i)é'": "false",
        "'É' MATCHES '(?i)[à-ü]'": "false",
        "'É' MATCHES '(?iu)é'": "true",
        "word MATCHES '(?i)CAFé+'": "true",
        r"'a.é' MATCHES '(?i)\\QA.é\\E'": "true",
        r"'\u2028' MATCHES '.'": "false",
        r"'\u000b' MATCHES '\\s'": "true",
    }
    script = f"A = LOAD 'a' AS (word, n:long); B = FOREACH A GENERATE {', '.join(expected)};"
    (found,) = rows(script, a="café\t10L\n")
    assert dict(zip(expected, found[1:-1].split(","), strict=True)) == expected


@pytest.mark.parametrize("pattern", ["a(?U)b", r"(?U)a\\b", r"(?U)[\\W]", "(?i)[a-zé]"])
def test_a_pattern_that_would_differ_is_refused(pig, pattern):
    done = pig(f"A = LOAD 'a' AS (s); B = FILTER A BY s MATCHES '{pattern}';", a="x\n")
    assert done.exit_code == 2 and "pattern is not supported" in done.stderr


@pytest.mark.parametrize(
    ("language", "first", "expected"),
    [
        ("jython", "", "(30 18 18.5 3.0)"),
        ("jython", "from __future__ import division", "(37.0 18.5 18.5 3.0)"),
        ("python", "", "(37.0 18.5 18.5 2)"),
    ],
)
def test_jython_computes_as_python_2(rows, language, first, expected):
    source = f"{first}\ndef f(x):\n y = x\n y /= 2\n"
    source += " return '%s %s %s %s' % (x / 10 * 10, y, x / 2.0, round(2.5))\n"
    script = f"REGISTER 'f.py' USING {language} AS m; A = LOAD 'a' AS (x:int);"
    script += "B = FOREACH A GENERATE m.f(x);"
    assert rows(script, a="37\n", **{"f.py": source}) == [expected]


@pytest.mark.parametrize(
    ("code", "gap"), [("t", "\t"), ("u001", "\1"), ("u044", ","), ("x2C", ",")]
)
def test_escapes_of_a_delimiter(rows, code, gap):
    script = rf"A = LOAD 'a' USING PigStorage('\\{code}') AS (x, y); B = FOREACH A GENERATE y;"
    assert rows(script, a=f"1{gap}2\n") == ["(2)"]
