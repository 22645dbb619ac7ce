"""Runs the command line as `python -m keras_stn`."""

from keras_stn.cli import main

main()
