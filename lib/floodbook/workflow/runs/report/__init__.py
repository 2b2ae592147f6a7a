"""The run's one self-contained HTML report."""
