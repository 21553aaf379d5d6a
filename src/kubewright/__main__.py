"""Runs the command line as `python -m kubewright`."""

from kubewright.cli import main

main()
