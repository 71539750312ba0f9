"""What every numba kernel stands on: the compiler settings and a SIMD value type."""
