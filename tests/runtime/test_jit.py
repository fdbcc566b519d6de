"""Tests the Numba compilation wrapper."""

from partgcl.runtime.jit import jit_compile


def test_function_compiles_without_a_cache_location():
    increment = eval("lambda value: value + 1")  # Numba cannot cache a function that has no source file
    assert jit_compile(increment)(1) == 2
