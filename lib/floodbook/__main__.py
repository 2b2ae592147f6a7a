"""`python -m floodbook`."""

from floodbook.workflow.cli import main

main()
