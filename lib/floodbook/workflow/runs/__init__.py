"""The run folder, the steps that write it, and the runner that takes a study through them."""
