"""Raw stack config to a `StackConfig`, checked against the rules of every part."""
