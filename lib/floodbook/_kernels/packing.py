"""TIFF's predictor for floats: each row as four planes of bytes, the highest first, less the byte before."""

import numpy as np
from numba import njit


@njit(cache=True, nogil=True)
def differences(bits: np.ndarray) -> np.ndarray:
    """From the uint32 bits of float32 values, the bytes to compress."""
    height, width = bits.shape
    packed, planes = np.empty((height, 4 * width), np.uint8), np.zeros(4 * width + 1, np.uint8)
    for row in range(height):
        own, out = bits[row], packed[row]
        for plane in range(4):
            part, shift = planes[1 + plane * width :], np.uint32(24 - 8 * plane)
            for column in range(width):
                part[column] = own[column] >> shift
        for place in range(4 * width):
            out[place] = planes[place + 1] - planes[place]
    return packed


@njit(cache=True, nogil=True)
def restored(packed: np.ndarray) -> np.ndarray:
    """The reverse of `differences`. Each plane starts from the sum of those before, so all four are summed at once."""
    height, width = packed.shape[0], packed.shape[1] // 4
    bits = np.empty((height, width), np.uint32)
    for row in range(height):
        planes, out = packed[row].reshape(4, width), bits[row]
        first, second, third, fourth = planes[0], planes[1], planes[2], planes[3]
        one, two = 0, int(first.sum())
        three = two + int(second.sum())
        four = three + int(third.sum())
        for column in range(width):
            one, two, three, four = (
                one + first[column],
                two + second[column],
                three + third[column],
                four + fourth[column],
            )
            out[column] = (one & 255) << 24 | (two & 255) << 16 | (three & 255) << 8 | (four & 255)
    return bits
