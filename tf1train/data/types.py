"""Names for the array types that the package passes around."""

import os
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Pixels = npt.NDArray[np.uint8]
# An image as its data set holds it: a file's bytes, or [height, width, 1 or 3] pixels.
Stored = bytes | Pixels
PathLike = str | os.PathLike[str]
