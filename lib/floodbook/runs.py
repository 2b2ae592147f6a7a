"""Running studies, from a script or a notebook."""

from floodbook.workflow.runs.run import Run
from floodbook.workflow.runs.runner import run_study
from floodbook.workflow.runs.starting import keep_overrides, start
from floodbook.workflow.runs.step import Step

__all__ = ["Run", "Step", "keep_overrides", "run_study", "start"]
