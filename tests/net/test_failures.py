import threading

import pytest

from madlinq.errors import JobFailed
from madlinq.net.failures import RemoteTraceback, describe, revive
from madlinq.net.messages import Failure
from madlinq.net.wire import Opaque


def carried(error):
    try:
        raise error
    except BaseException as caught:
        return revive(describe(caught, "potrf on node-1"))


class TwoArguments(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code


class Prefixed(Exception):
    def __init__(self, reason):
        super().__init__(f"refused: {reason}")


@pytest.mark.parametrize(
    "error",
    [
        KeyError("k"),
        FileNotFoundError(2, "No such file", "A.npy"),
        TwoArguments(7, "no"),
        Prefixed("once"),
        ValueError("it holds", threading.Lock()),
    ],
    ids=lambda error: type(error).__name__,
)
def test_an_exception_keeps_its_type_message_and_traceback(error):
    revived = carried(error)
    assert (type(revived), str(revived)) == (type(error), str(error))
    assert revived.__notes__ == ["Raised in potrf on node-1."]
    assert isinstance(revived.__cause__, RemoteTraceback)
    assert "in carried" in str(revived.__cause__)


def test_attributes_come_too():
    assert carried(TwoArguments(7, "no")).code == 7


@pytest.mark.parametrize("error", [SystemExit(3), KeyboardInterrupt(3)])
def test_what_would_end_the_users_program_only_fails_the_job(error):
    revived = carried(error)
    assert (type(revived), str(revived)) == (JobFailed, f"{type(error).__name__}: 3")


def test_an_exception_that_cannot_be_rebuilt_here_is_summarised():
    unknown = Opaque.from_sealed(b"cmodule_that_only_the_node_has\nError\n.")
    revived = revive(Failure("Error: far away", "", "", unknown))
    assert (type(revived), str(revived)) == (JobFailed, "Error: far away")


def test_an_exception_that_cannot_be_printed_is_still_carried():
    class Mute(Exception):
        def __str__(self):
            raise AttributeError("a bug in the user's __str__")

    revived = carried(Mute())
    assert isinstance(revived, Mute) or "Mute" in str(revived)


def test_each_job_that_shares_a_failure_gets_its_own_exception():
    failure = describe(ValueError("shared"), "here")
    first, second = revive(failure), revive(failure)
    assert first is not second
    assert second.__notes__ == ["Raised in here."]


def test_a_function_that_was_sent_still_names_its_file_and_line():
    sent = Opaque.from_sealed(Opaque(lambda: 1 / 0).seal()).open()
    with pytest.raises(ZeroDivisionError) as raised:
        sent()
    assert f'File "{__file__}"' in describe(raised.value).traceback.split("sent()")[1]
