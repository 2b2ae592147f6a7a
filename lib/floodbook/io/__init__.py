"""The only code that opens users' files. It hands on arrays on the analysis grid, and clean tables."""
