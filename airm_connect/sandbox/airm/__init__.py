"""A small AIRM. tests/contract holds it to recordings of the real one."""
