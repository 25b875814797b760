"""From stack files and raw config to a `StackConfig`, checked against the rules of every part."""
