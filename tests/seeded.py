"""Seeded weights and images, the same on every machine, for networks that have no trained file."""

import struct

import numpy as np

HEADER = struct.pack("<3iq", 0, 2, 5, 0)


def seeded_array(array, random, gain):
    """Draw values that keep a signal alive from layer to layer, so outputs depend on the input."""
    if array.role in ("scale", "variance"):
        return random.uniform(0.7, 1.3, array.size)
    if array.role in ("bias", "mean"):
        return random.uniform(-0.2, 0.2, array.size)
    inputs = array.size // array.shape[0] if len(array.shape) == 4 else array.shape[-1]
    bound = gain * (3 / inputs) ** 0.5
    return random.uniform(-bound, bound, array.size)


def write_weights(path, network, gain=1.3, seed=0):
    random = np.random.RandomState(seed)  # Unlike Generator's, this stream is frozen.
    with open(path, "wb") as stream:
        stream.write(HEADER)
        for array in network.stored:
            stream.write(seeded_array(array, random, gain).astype("<f4").tobytes())
    return path


def seeded_pixels(width, height, channels=3, seed=0):
    """Return coarse blocks under fine noise, so that both position and resampling matter."""
    random = np.random.RandomState(seed)
    blocks = random.randint(0, 192, (height // 6 + 1, width // 6 + 1, channels))
    coarse = blocks.repeat(6, axis=0).repeat(6, axis=1)[:height, :width]
    return (coarse + random.randint(0, 64, coarse.shape)).astype(np.uint8)
