"""Turns stack files and raw config into a `StackConfig`, checked against the rules of every part."""
