"""An alias for `components`, which a clone has beside this package. A wheel has it inside, in place of this file."""

import sys
from importlib import import_module

sys.modules[__name__] = import_module("components")
