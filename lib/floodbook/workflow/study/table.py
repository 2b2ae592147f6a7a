"""The factors of a study that has a ready table of samples."""

from floodbook.workflow.study.schema import Study


def table_factors(study: Study) -> list[str]:
    """The table's factors."""
    return study.factors or []
