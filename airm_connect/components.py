"""In a clone, `components` lies beside this package. A wheel has `components` inside, in place of this file."""

import sys
from importlib import import_module

sys.modules[__name__] = import_module("components")
