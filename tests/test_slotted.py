"""``slotted`` gives what ``dataclass(slots=True)`` would, and refuses what it cannot give."""

import dataclasses
import inspect
import pickle

import pytest

from madlinq.slotted import slotted


@slotted
class Point:
    x: int
    y: int = 2


@slotted(eq=False)
class Errand(Point):
    name: str = "errand"


def test_it_acts_as_a_dataclass():
    point = Point(1)
    assert point == Point(y=2, x=1) == pickle.loads(pickle.dumps(point)) != Point(1, 3)
    assert dataclasses.asdict(dataclasses.replace(point, y=5)) == {"x": 1, "y": 5}
    assert repr(Errand(1)) == "Errand(x=1, y=2, name='errand')"
    assert str(inspect.signature(Point)) == "(x: int, y: int = 2) -> None"
    with pytest.raises(TypeError, match=r"Point.__init__\(\) missing .* 'x'"):
        Point()
    with pytest.raises(TypeError, match="unhashable"):
        hash(point)
    with pytest.raises(AttributeError):
        point.z = 1


def test_its_own_methods_stay():
    odd = slotted(type("Odd", (), {"__repr__": lambda _: "odd", "__eq__": lambda *_: False}))()
    assert repr(odd) == "odd" and odd != odd


def test_without_eq_each_is_like_no_other():
    task = slotted(eq=False)(type("Task", (), {"__annotations__": {"x": int}}))
    assert len({task(1), task(1)}) == 2


@pytest.mark.parametrize(
    "body",
    [
        {"b": dataclasses.field(default_factory=list)},
        {"b": dataclasses.field(kw_only=True)},
        {"b": dataclasses.field(init=False)},
        {"a": 1},
        {"b": []},
        {"__post_init__": print},
    ],
)
def test_a_field_that_is_not_just_stored_is_refused(body):
    with pytest.raises(TypeError, match="positional argument"):
        slotted(type("Odd", (), {"__annotations__": {"a": int, "b": int}, **body}))
