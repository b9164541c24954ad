"""The option types that the ``accuracy`` and ``harms`` packages share.

The command line imports this module for its flags, so it must not import NumPy.
"""

from typing import Literal

type HiddenRows = Literal["include", "exclude"]
