"""Moved to dpfast.moves._reuse."""

import sys

from dpfast.moves import _reuse

sys.modules[__name__] = _reuse
