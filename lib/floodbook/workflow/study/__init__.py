"""`study.yml` and its recipe as one validated, frozen object."""

from floodbook.workflow.study.schema import Study

__all__ = ["Study"]
