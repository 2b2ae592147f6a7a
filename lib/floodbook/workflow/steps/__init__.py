"""What the notebooks hand to one another through the run folder, and their widgets."""
