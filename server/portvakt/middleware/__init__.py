"""The guards, one a file. `pipeline.py` gives their order."""
