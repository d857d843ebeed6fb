"""What the main commands do, for the command line and the Python API. `driver.py` has the whole loop."""
