"""Weir's C++ rules: one set of warnings, and includes that read "weir/core/tensor.h"."""

load(":grouped.bzl", "grouped")

_COPTS = [
    "-Wall",
    "-Wextra",
    # Option structs are filled with designated initialisers that leave the defaults out.
    "-Wno-missing-field-initializers",
    "-Wno-subobject-linkage",  # It takes a grouped source for a header.
    "-fopenmp-simd",  # Only the pragma that vectorises a loop. It links no OpenMP.
]

# The public headers say what is not hidden.
_HIDDEN = ["-fvisibility=hidden", "-fvisibility-inlines-hidden"]

# For code that defines another library's functions, or a flag of Abseil's that is a bool, which
# Abseil knows by a symbol's address. Its types may still hold hidden ones.
VISIBLE = ["-fvisibility=default", "-Wno-attributes"]

# The ways to compile. Each has a precompiled header in //bazel.
FLAVOURS = {
    "fast": _COPTS + _HIDDEN,
    # For code that a run never waits for.
    "quick": _COPTS + _HIDDEN + ["-O1"],
    # A test's own code is not optimised, which halves the time to compile it.
    "test": _COPTS + VISIBLE + ["-O0"],
}

def _copts(flavour):
    return FLAVOURS[flavour] + ["-include", "weir_%s.h" % flavour]

def weir_library(name, srcs = [], groups = 1, flavour = "fast", copts = [], implementation_deps = [], **kwargs):
    """A cc_library whose headers are included as "weir/" and their path in the repository."""
    srcs, members = grouped(name, srcs, groups)
    native.cc_library(
        name = name,
        srcs = srcs,
        copts = _copts(flavour) + copts,
        implementation_deps = implementation_deps + members + [Label("//bazel:" + flavour)],
        include_prefix = "weir",
        linkstatic = True,  # One part calls another's hidden functions.
        strip_include_prefix = "/",
        **kwargs
    )

def weir_binary(name, srcs = [], groups = 1, flavour = "fast", copts = [], deps = [], **kwargs):
    srcs, members = grouped(name, srcs, groups)
    native.cc_binary(
        name = name,
        srcs = srcs,
        copts = _copts(flavour) + copts,
        deps = deps + members + [Label("//bazel:" + flavour)],
        **kwargs
    )

def weir_test(name, srcs = [], deps = [], copts = [], size = "small", env = {}, **kwargs):
    """A GoogleTest program."""
    srcs, members = grouped(name, srcs, 1)
    native.cc_test(
        name = name,
        srcs = srcs,
        copts = _copts("test") + copts,
        size = size,
        env = {"RC_PARAMS": "seed=1"} | env,
        deps = deps + members + [Label("//bazel:test"), Label("@weir_deps//:gtest_main")],
        **kwargs
    )
