"""The command line. Its modules import the numerical ones only once a command runs."""


def main() -> None:
    from madlinq.cli.app import app

    app(prog_name="madlinq")
