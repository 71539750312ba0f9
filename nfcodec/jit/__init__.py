"""What every numba kernel stands on: the compiler's settings, its cache and a SIMD value type."""
