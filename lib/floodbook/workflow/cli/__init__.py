"""The command line."""

import io
import sys

from floodbook.messages import FloodbookError
from floodbook.workflow.cli.commands import app


def main() -> None:
    """Run a command. A user's mistake, or a file that the system refuses, ends in its message and a non-zero exit."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")  # a study's name may not fit the terminal's encoding
    # jsonschema would spend over a second building this optional grammar, which no notebook needs. It has no setting
    # for that, but does without a module that is marked as missing.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    try:
        app(prog_name="floodbook")
    except (FloodbookError, OSError) as error:
        sys.exit(f"Error: {error}")
