"""What a user's function keeps from the moment of the call."""

import dataclasses
import enum
import threading
from functools import partial
from types import ModuleType, SimpleNamespace

import cloudpickle
import numpy as np
import pytest

import madlinq as ml
from madlinq.ops.arguments import bound
from madlinq.ops.closures import Binding
from tests.strategies import assert_same

RATE = 1.0
OPTIONS = {"rate": 2}
LOCK = threading.Lock()
TABLE = None
config = ModuleType("config")


def scaled(x):
    return x * RATE


def through_a_helper(x):
    return scaled(x)


def from_options():
    return OPTIONS["rate"]


def locked():
    with LOCK:
        return OPTIONS["rate"]


class Model:
    def __init__(self, value):
        self.value = value

    def rate(self):
        return self.value


def fill_table():
    global TABLE
    TABLE = 7.0


@pytest.fixture
def rates(monkeypatch):
    return (monkeypatch.setitem(globals(), "RATE", rate) for rate in (2.0, 3.0, 5.0))


def as_program(op, **declared):
    @ml.program(**declared)
    def each(A):
        for i, j in A.indices():
            A[i, j] = op(A[i, j])
        return A

    return each


@pytest.mark.parametrize(
    "step",
    [
        ml.tile_op(scaled),
        ml.tile_op(through_a_helper),
        ml.tile_op(partial(scaled)),
        as_program(scaled),
        as_program(ml.tile_op(scaled)),
        as_program(ml.tile_op(scaled), out=(3,)),
        lambda X: ml.tile_op(lambda x, f: f(x))(X, scaled),
        lambda X: X * ml.from_function(lambda i: through_a_helper(1), 3),
    ],
)
def test_globals_are_bound_at_the_call(step, rates):
    X = ml.ones(3, tile=2)
    for _ in rates:
        X = step(X)
    assert_same(X, np.full(3, 30.0))


def test_closure_variables_are_bound_at_the_call():
    @ml.program
    def count(A):
        for _ in range(k):
            A[0] = A[0] + 1
        return A

    results = []
    for k in range(3):
        results.append(count(ml.from_function(lambda i: 10 * k, 1)))  # noqa: B023
    assert [x[0] for x in ml.compute(results)] == [0, 11, 22]


def test_a_name_may_change_within_a_program():
    @ml.program
    def descend(A, rates):
        step = ml.tile_op(lambda x: x * rate)
        for rate in rates:  # noqa: B007
            for i in range(A.grid[0]):
                A[i] = step(A[i])
        return A

    X = descend(ml.ones(8, tile=1), [2.0] * 2 + [3.0, 5.0])
    assert_same(X, np.full(8, 60.0))
    # Equal rates share an operation, also where pickle has made two objects of one.
    recipe = cloudpickle.loads(cloudpickle.dumps(X._expr.stage.body))
    assert len(recipe.expand().templates) == 3


def test_what_a_function_assigns_is_its_own(monkeypatch):
    monkeypatch.setitem(globals(), "TABLE", None)
    seen, calls = [], 0

    def count():
        nonlocal calls
        calls += 1

    def look_up(i):
        fill_table(), count(), seen.append(i)
        return TABLE + 10 * calls

    assert ml.from_function(look_up, 1).compute(check=0) == [17]
    assert (TABLE, calls, seen) == (None, 0, [])


@pytest.mark.parametrize("size", [3, 200_000])
@pytest.mark.parametrize(
    "apply",
    [
        lambda f: ml.tile_op(f)(ml.ones(3)),
        lambda f: as_program(ml.tile_op(f))(ml.ones(3)),
        lambda f: ml.from_function(lambda i: f(1), 3),
    ],
)
def test_what_is_captured_is_copied(apply, size):
    config.rate = 7
    w, table, record, lock = np.ones(size), {"k": [2]}, Settings(3), threading.Lock()
    model = Model(5)

    def function(x):
        with lock:
            return x * w[0] * table["k"][0] * record.scale * model.rate() * config.rate

    X = apply(function)
    w += 1
    table["k"][0] = record.scale = model.value = config.rate = 0
    assert_same(X, np.full(3, 210.0))


class Constants:
    rate = 2

    @classmethod
    def one(cls):
        return 1


def test_modules_and_classes_are_read_at_the_call(monkeypatch):
    exec("def load():\n    global table\n    table = 5 * scale", vars(config))
    config.scale, config.rate, config.table = 1, 3, None

    def helper():
        return config.rate

    def function(x):
        config.load()
        return x * config.table * helper() * Constants.rate * Constants.one()

    copy, X = *bound(function), as_program(ml.tile_op(function))(ml.ones(1))
    config.scale = config.rate = 0
    monkeypatch.setattr(Constants, "rate", 0)
    assert X.item() == copy(1) == 30 and config.table is None


def test_an_importable_function_keeps_its_mutable_globals(monkeypatch):
    (copy,) = bound(from_options)
    monkeypatch.setitem(OPTIONS, "rate", 9)
    assert copy() == cloudpickle.loads(cloudpickle.dumps(copy))() == 2


def test_an_importable_function_whose_globals_cannot_travel_goes_by_name():
    assert bound(locked, np.ones) == (locked, np.ones)


def test_what_cannot_be_copied_and_streams_are_shared():
    done, generator = threading.Event(), np.random.default_rng(0)
    op = ml.tile_op(lambda x: done.set() or x + generator.random())
    first, second = ml.compute(op(ml.zeros(1)), op(ml.zeros(1)), check=0)
    assert done.is_set() and first != second


def test_a_check_is_copied_too():
    expected = [2.0]
    X = ml.tile_op(lambda x: 2 * x, check=lambda result, x: result == expected[0])(ml.ones(2))
    expected[0] = 0.0
    assert X.compute(check="all").tolist() == [2, 2]


def test_a_change_in_place_within_a_program():
    @ml.program
    def descend(A):
        w, record = np.ones(1), Settings(1.0)
        step = ml.tile_op(lambda x: x * w * record.scale)
        for _ in range(2):
            w += 1
            A[0] = step(A[0])
            record.scale *= 5
            A[0] = step(A[0])
        return A

    assert descend(ml.ones(1)).item() == 2 * 10 * 15 * 75


def test_many_calls_in_a_program_share_one_copy(monkeypatch):
    made, start = [], Binding.__init__
    monkeypatch.setattr(Binding, "__init__", lambda *args: made.append(start(*args)))
    w = np.ones(1)
    as_program(ml.tile_op(lambda x: x * w, dtype=float))(ml.ones(50, tile=1))
    assert len(made) == 2


@dataclasses.dataclass
class Settings:
    scale: float


@pytest.mark.parametrize("record", [Settings, SimpleNamespace])
def test_records_are_copied_at_the_call(record):
    op = ml.tile_op(lambda x, settings: x * settings.scale)

    @ml.program
    def ramp(A, settings):
        for i in range(A.grid[0]):
            settings.scale += 1
            A[i] = op(A[i], settings)
        return A

    settings = record(scale=2.0)
    X, Y = op(ml.ones(2), settings), ramp(ml.ones(2, tile=1), settings)
    settings.scale = 9.0
    assert_same(X, [2.0, 2.0])
    assert_same(Y, [3.0, 4.0])


class Base:
    def rate(self):
        return RATE


class Derived(Base):
    __slots__ = ("shift",)

    def __init__(self):
        self.shift = 0

    @property
    def doubled(self):
        return 2 * super().rate() + self.shift

    @staticmethod
    def again():
        return scaled(1)


@pytest.mark.parametrize(
    "step",
    [
        lambda X, model: ml.tile_op(lambda x: x * model.doubled / 2)(X),
        lambda X, model: ml.tile_op(lambda x: x * Derived().rate())(X),
        lambda X, model: ml.tile_op(lambda x, m: x * m.again() * isinstance(m, Base))(X, model),
        lambda X, model: as_program(ml.tile_op(lambda x: x * model.rate()), out=(3,))(X),
        lambda X, model: X * ml.from_function(lambda i, f=model.rate: f(), 3),
    ],
)
def test_globals_that_methods_read_are_bound_at_the_call(step, rates):
    X, model, method = ml.ones(3, tile=2), Derived(), Base.rate
    for _ in rates:
        X = step(X, model)
    assert_same(X, np.full(3, 30.0))
    assert Base.rate is method and type(model) is Derived


def test_a_copy_with_classes_can_be_sent(rates):
    next(rates)
    model, copy = cloudpickle.loads(cloudpickle.dumps(bound(Derived(), lambda: Derived())))
    next(rates)
    assert model.doubled == copy().doubled == 4 and Derived().doubled == 6


def test_an_object_that_is_shared_is_still_of_its_class():
    model = Model(threading.Lock())
    assert ml.tile_op(lambda x: x * isinstance(model, Model))(ml.ones(1)).item() == 1


def test_an_iteration_and_a_planned_function_are_bound_at_the_call(rates):
    @ml.iterative(out=lambda x: x)
    def iterated(x):
        return x * (yield ml.ones(1))[0] * RATE

    X, planned = ml.ones(3), ml.planned(lambda x: x * RATE)
    for _ in rates:
        X = planned(iterated(X))
    with ml.Client(threads=1, memory="64MB"):
        assert_same(X, np.full(3, 900.0))


class Scaling(enum.Enum):
    def __call__(self, x):
        return x * FACTOR


class Way(Scaling):
    UP = 1
    DOWN = 2

    @property
    def sign(self):
        return 1 if self is Way.UP else -FACTOR


class Level(enum.IntFlag):
    LOW = 1
    HIGH = 2

    def apply(self, x):
        return x * int(self) * FACTOR


class Planet(enum.Enum):
    EARTH = 6.0

    def __init__(self, mass):
        self.mass = mass


class Aliased(enum.Enum):
    ONE = UNIT = 1

    def apply(self, x):
        return x * self.value


FACTOR = 2


@pytest.mark.parametrize(
    ("function", "value", "expected"),
    [
        (lambda x, way: way(x) * way.sign, Way.UP, 2),
        (lambda x, way: x * way.sign * (way is Way.DOWN), Way.DOWN, -2),
        (lambda x, level: level.apply(x), Level.LOW | Level.HIGH, 6),
        (lambda x, planet: x * planet.mass, Planet.EARTH, 6),
        (lambda x, aliased: aliased.apply(x), Aliased.UNIT, 1),
    ],
)
def test_globals_that_an_enum_reads_are_bound_at_the_call(function, value, expected, monkeypatch):
    lazy = ml.tile_op(function, dtype=float)(ml.ones(1), value)
    sent = cloudpickle.dumps(bound(function, value))
    monkeypatch.setitem(globals(), "FACTOR", 100)
    function, value = cloudpickle.loads(sent)
    assert lazy.item() == function(1, value) == expected
