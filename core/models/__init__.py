"""The estimators, one file per family. `table` lists them; import one from its own module."""
