"""What scripts mean, and which are refused."""

import gzip
import re
from pathlib import Path

import pytest

FIRST = "a\t1\t0\nb\t2\t-4\nb\t0\t0\nc\t5\t1\n\t3\t0\nd\t0.5\t0\ne\t1\n"
SECOND = "p\ta\t7\nq\tb\t8\nr\tb\t\ns\t\t9\nt\tc\t1\nu\td\t2\nv\te\t3\n"
JOINED = ["(a,1,0,p,a,7)", "(b,2,-4,q,b,8)", "(b,2,-4,r,b,)"]


def test_the_figure_of_the_paper_runs_as_printed(rows, shared_data):
    paper = shared_data.parent / "papers/hogpen.txt"
    if not paper.exists():
        pytest.skip("the paper is absent")
    [figure] = re.findall(r"```\n([^`]*)```\s*Figure 1:", paper.read_text())
    assert sorted(rows(figure, file1=FIRST, file2=SECOND)) == JOINED


def test_a_script_without_output_dumps_its_last_relation(rows):
    script = """parts = load 'parts' as (id, stock, faults);
        makers = load 'makers' as (m, part, age);
        sound = filter parts by faults <= 0 and stock >= 1; /* untyped, so read as ints */
        supply = join sound by id, makers by part using 'replicated' parallel 3;"""
    assert sorted(rows(script, parts=FIRST, makers=SECOND)) == JOINED


def test_the_published_top_queries(rows, shared_data):
    script = """log = LOAD '$data/top_queries_input_data.txt' AS (text:chararray, hits:int);
        alike = GROUP log BY text; totals = FOREACH alike GENERATE group, SUM(log.hits) AS hits;
        ranked = ORDER totals BY hits DESC; best = LIMIT ranked $n; DUMP best;"""
    found = rows(script, "-p", f"data={shared_data}/pig", "-p", "n=3")
    assert found == (shared_data / "pig/top_queries_expected_top_3.txt").read_text().split()


@pytest.mark.soak
def test_the_counts_of_the_search_log(rows, shared_data):
    def count(name):
        return f"g = GROUP {name} ALL; c = FOREACH g GENERATE COUNT_STAR({name}); DUMP c;"

    def busiest(key):
        return f"""g = GROUP log BY {key}; c = FOREACH g GENERATE group, COUNT(log);
            o = ORDER c BY $1 DESC; t = LIMIT o 1; DUMP t;"""

    script = f"""log = LOAD '{shared_data}/pig/excite-small.log' AS (user, time, query);
        names = FOREACH log GENERATE user; users = DISTINCT names;
        blank = FILTER log BY query IS NULL; different = DISTINCT log;
        {"".join(map(count, ["log", "users", "blank", "different"]))}
        {busiest("SUBSTRING(time, 6, 8)")} {busiest("user")}"""
    wanted = "(4501) (891) (533) (4482) (15,295) (128315306CE647F6,78)"
    assert rows(script, "--partition-size", "120kB") == wanted.split()


EXPRESSIONS = {
    "-7 / 2": "-3",
    "-7 % 2": "-1",
    "7 % -2": "1",
    "1 / 0": "",
    "1 % 0": "",
    "1.0 / 0": "",
    "2147483647 + 1": "-2147483648",
    "2147483647 + 1L": "2147483648",
    "(-2147483647 - 1) / -1": "-2147483648",
    "(int)4294967297L": "1",
    "(int)-3.9": "-3",
    "(int)1e30": "2147483647",
    "(long)-1e30": "-9223372036854775808",
    "9007199254740993L + 0.0": "9.007199254740992E15",
    "1 + 2 * 3 - 4 - 1": "2",
    "real + 1": "4",
    "real + 1.0": "4.7",
    "real * real > 13.6": "true",
    "real < big": "true",
    "(long)big": "9007199254740993",
    "(int)big": "",
    "(long)'9223372036854775808'": "",
    "(long)'-9223372036854775808'": "-9223372036854775808",
    "(int)' +12 '": "12",
    "(int)'0x10'": "",
    "(int)'1e3'": "1000",
    "(double)'+.5f'": "0.5",
    "(double)'1e999'": "Infinity",
    "(double)word": "",
    "(boolean)'TRUE'": "true",
    "(boolean)word": "",
    "(chararray)1e7": "1.0E7",
    "0.0001": "1.0E-4",
    "0.001": "0.001",
    "9999999.0": "9999999.0",
    "0.1f + 1": "1.1",
    "blank IS NULL": "true",
    "missing + 1": "",
    "null": "",
    "missing > 0 OR true": "true",
    "missing > 0 AND false": "false",
    "NOT missing > 0": "",
    "(missing > 0 ? 1 : 2)": "",
    "(real > 0 ? null : 2)": "",
    "(real > 0 ? 1 : 2.5)": "1.0",
    "ROUND(-3.5)": "-3",
    "ROUND(0.49999999999999994)": "0",
    "ROUND(4503599627370497.0)": "4503599627370497",
    "ROUND(1e999)": "9223372036854775807",
    "ABS(-real)": "3.7",
    "SUBSTRING(word, 1, 99)": 'né"',
    "SUBSTRING(word, 9, 99)": "",
    "SIZE(word)": "5",
    "SIZE((chararray)word)": "4",
    "CONCAT(UPPER(word), TRIM(' x '), LOWER('Y'))": '"NÉ"xy',
    "CONCAT(word, blank)": "",
    "word MATCHES 'n'": "false",
    r"word MATCHES '.n\\S+'": "true",
    r"'it\'s -- \u0041 \$5'": "it's -- A $5",
}


def test_expressions(pig):
    script = "A = LOAD 'a' AS (real, big, word, blank, missing); B = FOREACH A GENERATE "
    script += ", ".join(f"{text} AS f{number}" for number, text in enumerate(EXPRESSIONS))
    done = pig(script + ";", a='3.7\t9007199254740993\t"né"\t\n')
    assert done.exit_code == 0, done.output
    assert dict(zip(EXPRESSIONS, done.stdout[1:-2].split(","), strict=True)) == EXPRESSIONS
    assert done.stderr.count("warning: some values of big are no int, and became null") == 1


def test_groups(rows):
    script = """A = LOAD 'a' USING PigStorage(',') AS (a, b:int, c); G = GROUP A BY (a, b);
        T = FOREACH G GENERATE group, FLATTEN(group), COUNT(A), COUNT_STAR(A), SUM(A.c), MAX(A.$2);
        O = ORDER T BY group::a DESC, b; DUMP O;
        K = FOREACH G GENERATE FLATTEN(group) AS (x, y); L = FILTER K BY y == 2; DUMP L;"""
    assert rows(script, a="x,1,9\nx,1,10\n,1,3\n,1,\nx,2\n") == [
        "((x,1),x,1,2,2,19.0,10.0)",
        "((x,2),x,2,1,1,,)",
        "((,1),,1,0,2,3.0,3.0)",
        "(x,2)",
    ]


def test_opposite_infinities_have_no_sum_however_they_are_partitioned(pig):
    script = "A = LOAD 'a' AS x:double; G = GROUP A ALL; S = FOREACH G GENERATE SUM(A.x), AVG(A);"
    assert pig(script, "--partition-size", 18, a="Infinity\n-Infinity\n1\n").stdout == "(,)\n"


def test_rows_without_a_schema_keep_their_width(rows):
    script = """A = LOAD 'a'; B = LOAD 'b' USING PigStorage('\\u0001'); U = UNION A, B;
        D = DISTINCT U; O = ORDER D BY $0; DUMP O;
        J = JOIN A BY $0, B BY $0; P = FOREACH J GENERATE $2, $9, *; DUMP P;"""
    found = rows(script, a="1\tx\n2\n", b="1\x01x\n3\x01\x01z\n")
    assert found == ["(1,x)", "(2)", "(3,,z)", "(1,,1,x,1,x)"]


def test_unions_splits_limits_and_a_join_of_three(rows):
    script = """A = LOAD 'a' AS (k:int, v); B = LOAD 'a' AS (k:double); C = LOAD 'a' AS (k);
        U = UNION ONSCHEMA B, A; O = ORDER U BY *; DUMP O;
        SPLIT A INTO P IF k > 1, Q IF k > 0, R OTHERWISE ALL; DUMP P; DUMP Q; DUMP R;
        J = JOIN A BY k, B BY k, C BY k; F = FILTER J BY A::k == 2; DUMP F;
        L = LIMIT A 2; DUMP L;"""
    wanted = "(,) (,y) (2.0,) (2.0,x) (2,x) (2,x) (,y) (2,x,2.0,2) (2,x) (,y)"
    assert rows(script, "--partition-size", 3, a="2\tx\n\ty\n") == wanted.split()


@pytest.mark.parametrize("size", [2, 5, "1PB"])
def test_directories_globs_and_line_ends(rows, size):
    Path("logs/old").mkdir(parents=True)
    Path("logs/old/b.gz").write_bytes(gzip.compress(b"5\n"))
    files = {"logs/a": "\ufeff1\r\n22\n\n4", "logs/_SUCCESS": "no", "logs/empty": ""}
    script = "A = LOAD 'logs' AS n:int; DUMP A; B = LOAD 'lo*/{ol?,empty}'; DUMP B;"
    found = rows(script, "--partition-size", size, **files)
    assert found == ["(1)", "(22)", "()", "(4)", "(5)", "(5)"]


def test_parameters(rows):
    script = """%default file 'nothing'
        %default least 1
        %declare tag 'n$least'
        A = LOAD '${file}b' AS (n:int); -- $unset isn't used
        B = FILTER A BY $0 > $least; C = FOREACH B GENERATE n, '$tag';"""
    assert rows(script, "-p", "file=a", ab="1\n2\n") == ["(2,n1)"]


FUNCTIONS = """
from pig_util import outputSchema

@outputSchema("root:double")
def root(n):
    return n ** 0.5

def pair(a, b):
    return f"{a}&{b}"

@outputSchema("words:bag{(w:chararray)}")
def words(text): ...
"""


def test_python_functions_see_only_the_rows_that_reach_them(rows):
    script = """REGISTER 'f.py' USING jython AS f
        A = LOAD 'a' AS (n:int, s);
        B = FOREACH A GENERATE (n >= 0 ? f.root(n) : -1), f.pair(n, s); DUMP B;
        C = FILTER A BY n > 0; D = FILTER C BY f.root(n) > 1; E = FOREACH D GENERATE f.root(n);
        F = FILTER E BY root < 9; DUMP F;
        G = FILTER A BY n IS NOT NULL AND (n < 0 OR f.root(n) > 5); DUMP G;"""
    found = rows(script, a="4\tx\n-1\t\n\tz\n", **{"f.py": FUNCTIONS})
    assert found == ["(2.0,4&x)", "(-1.0,-1&None)", "(,None&z)", "(2.0)", "(-1,)"]


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("B = ^CROSS A, A;", "CROSS is not supported"),
        ("^DEFINE x y;", "DEFINE is not supported"),
        ("B = FOREACH A ^{ GENERATE n; }", "nested blocks"),
        ("B = FILTER A ^BYn > 0;", "expected 'BY'"),
        ("B = FILTER A BY n ^= 1;", "did not expect '='"),
        ("B = FILTER A BY ^n;", "must be boolean"),
        ("B = FILTER A BY $long > ^N;", "no field N"),
        ("B = FILTER A BY n > ^$what;", "parameter what has no value"),
        ("B = FILTER A BY s MATCHES ^'(?=a)b';", "pattern is not supported"),
        ("B = FILTER A BY s MATCHES ^'[a-z&&b]';", "sets within sets"),
        ("B = FILTER A BY s == '^\\d';", "no escape"),
        ("B = FILTER ^a BY n > 0;", "no relation a"),
        ("B = FOREACH A GENERATE s ^+ 1;", "do not go together"),
        ("B = FOREACH A GENERATE 1.5 ^% n;", "takes integers"),
        ("B = FOREACH A GENERATE (^boolean)n;", "cannot be cast"),
        ("B = FOREACH A GENERATE (^bytearray)s;", "cannot be cast"),
        ("B = FOREACH A GENERATE ^$2;", "no field $2"),
        ("B = FOREACH A GENERATE n, ^s AS n;", "two fields are named n"),
        ("B = FOREACH A GENERATE ^COUNT(n);", "takes one bag"),
        ("B = FOREACH A GENERATE ^count(n);", "no function count"),
        ("B = FOREACH A GENERATE ^f.root(n, s);", "cannot be called so"),
        ("B = FOREACH A GENERATE FLATTEN(^f.words(s));", "one simple type"),
        ("G = GROUP A BY n; DUMP ^G;", "holds bags"),
        ("G = GROUP A BY n; B = FOREACH G GENERATE ^FLATTEN(A);", "a bag can only"),
        ("G = GROUP A BY n; B = FOREACH G GENERATE ^SUM(A.s);", "takes numbers"),
        ("G = GROUP A BY n^, A BY s;", "did not expect ','"),
        ("B = JOIN A BY n, ^A BY n;", "second alias"),
        ("B = LIMIT A 1; C = JOIN A BY n, B BY ^s;", "cannot be put together"),
        ("B = LIMIT A 1; C = JOIN A BY n, B BY n; D = ORDER C BY ^s;", "ambiguous"),
        ("B = LOAD 'a'; C = JOIN A BY n LEFT, ^B BY $0;", "needs a schema"),
        ("B = LOAD 'a' AS x; C = UNION A, ^B;", "has 1 fields"),
        ("B = LOAD 'a' AS (m:^map[]);", "MAP is not supported"),
        ("B = LOAD 'a' USING ^JsonLoader();", "only PigStorage"),
        ("B = LOAD ^'no/ne*';", "no file is there"),
        ("B = LOAD ^'*';", "not there until it ends"),
        ("STORE A INTO ^'a';", "overwrites nothing"),
        ("STORE A INTO ^'out/more';", "an earlier STORE"),
        ("REGISTER ^'g.py' USING python AS g;", "cannot register"),
        ("%declare day ^`date`", "shell commands"),
        ("DUMP A^", "lacks its ';'"),
    ],
)
def test_refusals_give_the_place_and_nothing_runs(pig, statement, reason):
    start = "A = LOAD 'a' AS (n:int, s:chararray); DUMP A;\nSTORE A INTO 'out';"
    start += "REGISTER 'f.py' USING python AS f;\n"
    script = start + statement.replace("^", "")
    done = pig(script, "-p", "long=1234567 + 1", a="1\tx\n", **{"f.py": FUNCTIONS})
    assert done.exit_code == 2 and not done.stdout
    assert done.stderr.startswith(f"madlinq: s.pig, line 3, column {statement.index('^') + 1}: ")
    assert reason in done.stderr and done.stderr.count("\n") == 1
    assert sorted(path.name for path in Path().iterdir()) == ["a", "f.py", "s.pig"]
