"""Choose the vector primitives for this processor, once, at import."""

import os


cdef extern from "dispatch.h":
    const Kernels kernels_portable
    const Kernels* tuned_kernels()


cdef bint tuned = tuned_kernels() != NULL and os.environ.get("DPFAST_SIMD") != "portable"
vector = tuned_kernels()[0] if tuned else kernels_portable


def simd():
    """Return the vector path in use: "avx2" or "portable".

    Set the environment variable DPFAST_SIMD=portable before importing dpfast to force the second.
    """
    return "avx2" if tuned else "portable"
