"""How a check speaks up."""


class CheckFailed(Exception):
    """A stage's result is wrong. It says where."""


class StepFailed(Exception):
    """One kernel call's result is wrong. It says which block that is."""


class Inconclusive(Exception):
    """A check cannot tell, for its input is not finite or nearly overflows."""


class Damaged(Exception):
    """The input in this place is not the block that was stored."""

    def __init__(self, place: int) -> None:
        super().__init__(place)
        self.place = place
