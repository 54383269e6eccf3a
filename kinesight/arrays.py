"""Named arrays, as networks give them and the store keeps them."""

import numpy as np

Arrays = dict[str, np.ndarray]
