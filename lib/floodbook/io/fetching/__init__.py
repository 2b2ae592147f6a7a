"""Open data in: from a source's name and a box to an extract on this machine, with its receipt."""
