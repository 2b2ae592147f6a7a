"""Studies: the study file, the run folder, the notebooks' steps, the report and the command line."""
