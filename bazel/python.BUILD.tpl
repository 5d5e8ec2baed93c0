cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob([
        "nanobind/ext/robin_map/include/**",
        "nanobind/include/**",
        "nanobind/src/*",
        "numpy/**/*.h",
        "python/**/*.h",
    ]),
    copts = [
        "-fno-strict-aliasing",
        "-fvisibility=hidden",
        "-w",
    ],
    defines = ["Py_LIMITED_API=0x030C0000"],
    includes = [
        "nanobind/ext/robin_map/include",
        "nanobind/include",
        "numpy",
        "python",
    ],
    linkstatic = True,
    visibility = ["//visibility:public"],
)
