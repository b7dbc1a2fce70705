"""Users' text on a terminal."""


def printable(text: str) -> str:
    """One line. A name or a file's contents may be in the text, and must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text.replace("\n", " "))
