class Log(list):
    """A list that a test shares with its operations: one that cannot be pickled is not copied."""

    def __reduce_ex__(self, protocol):
        raise TypeError("a Log stays in its process")
