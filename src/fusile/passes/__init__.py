"""The passes, which change the IR in place. `pipeline.py` runs them as stages."""
