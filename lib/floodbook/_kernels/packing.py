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
    """The reverse of `differences`. A plane of zeros, which rounding leaves, costs next to nothing."""
    height, width = packed.shape[0], packed.shape[1] // 4
    bits = np.zeros((height, width), np.uint32)
    for row in range(height):
        out, total = bits[row], np.uint32(0)
        for plane in range(4):
            own, shift, later = packed[row, plane * width : (plane + 1) * width], np.uint32(24 - 8 * plane), np.uint8(0)
            for column in range(1, width):
                later |= own[np.uint64(column)]
            if later == 0 and (total + own[0]) & 255 == 0:
                total = np.uint32(0)
                continue
            for column in range(width):
                total = np.uint32(total + own[column])
                out[column] |= np.uint32((total & 255) << shift)
    return bits
