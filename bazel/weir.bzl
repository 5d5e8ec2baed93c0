"""Weir's C++ rules: one set of warnings, and includes that read "weir/core/tensor.h"."""

_COPTS = [
    "-Wall",
    "-Wextra",
    # Option structs are filled with designated initialisers that leave the defaults out.
    "-Wno-missing-field-initializers",
]

def weir_library(name, copts = [], **kwargs):
    """A cc_library whose headers are included as "weir/" and their path in the repository."""
    native.cc_library(
        name = name,
        copts = _COPTS + copts,
        include_prefix = "weir",
        strip_include_prefix = "/",
        **kwargs
    )

def weir_binary(name, copts = [], **kwargs):
    native.cc_binary(name = name, copts = _COPTS + copts, **kwargs)

def weir_test(name, deps = [], copts = [], size = "small", env = {}, **kwargs):
    """A GoogleTest program. Its own code is not optimised, which halves the time to compile it."""
    native.cc_test(
        name = name,
        copts = _COPTS + ["-O0"] + copts,
        size = size,
        env = {"RC_PARAMS": "seed=1"} | env,
        deps = deps + [Label("@weir_deps//:gtest_main")],
        **kwargs
    )
