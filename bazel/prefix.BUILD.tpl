load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

package(default_visibility = ["//visibility:public"])

PREFIX = "%{prefix}"

TOOL = PREFIX + "/bin/x86_64-conda-linux-gnu-"

exports_files(["bin/protoc"])

filegroup(
    name = "well_known_protos",
    srcs = glob(["include/google/protobuf/*.proto"]),
)

# The prefix's path holds the hash of environment.yml, so a change of pins
# changes every command line and no stale cache entry is used.
cc_library(
    name = "base",
    includes = ["include"],
    linkopts = [
        "-L" + PREFIX + "/lib",
        "-Wl,-rpath," + PREFIX + "/lib",
        "-pthread",
    ],
)

[
    cc_library(
        name = name,
        hdrs = glob(["include/" + h for h in hdrs]),
        defines = defines,
        linkopts = libs,
        deps = deps + [":base"],
    )
    for name, hdrs, libs, defines, deps in [
        ("absl", ["absl/**"], %{absl}, [], []),
        ("protobuf", ["google/protobuf/**", "utf8_*.h"], ["-l:libprotobuf.a", "-l:libutf8_validity.a"], [], [":absl"]),
        ("onednn", ["oneapi/dnnl/**"], ["-ldnnl"], [], []),
        ("hwy", ["hwy/**"], ["-lhwy"], ["HWY_SHARED_DEFINE"], []),
        ("gtest", ["gtest/**", "gmock/**"], ["-lgmock", "-lgtest"], [], []),
        ("gtest_main", [], ["-lgmock_main"], [], [":gtest"]),
        ("rapidcheck", ["rapidcheck.h", "rapidcheck/**"], ["-lrapidcheck"], [], [":gtest"]),
        ("benchmark", ["benchmark/**"], ["-lbenchmark"], [], []),
        ("cli11", ["CLI/**"], [], [], []),
        ("dlpack", ["dlpack/**"], [], [], []),
        ("zlib", ["zconf.h", "zlib.h"], ["-l:libz.a"], [], []),
        ("png", ["png*.h"], ["-l:libpng16.a"], [], [":zlib"]),
        ("re2", ["re2/**"], ["-lre2"], [], [":absl"]),
        ("turbojpeg", ["turbojpeg.h"], ["-lturbojpeg"], [], []),
        ("utf8proc", ["utf8proc.h"], ["-lutf8proc"], [], []),
    ]
]

cc_library(
    name = "eigen",
    hdrs = glob(["include/eigen3/**"]),
    includes = ["include/eigen3"],
)

filegroup(name = "empty")

cc_toolchain_config(
    name = "gcc_config",
    abi_libc_version = "2.28",
    abi_version = "local",
    compile_flags = [
        "-fno-canonical-system-headers",
        "-fPIC",
        "--param=ggc-min-heapsize=786432",  # In KiB. Below that, g++ collects no garbage.
    ],
    compiler = "gcc",
    coverage_compile_flags = ["--coverage"],
    coverage_link_flags = ["--coverage"],
    cpu = "k8",
    cxx_builtin_include_directories = [PREFIX],
    cxx_flags = ["-std=c++20"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "-fuse-ld=lld",
        "-B" + PREFIX + "/bin",
        "-Wl,-z,relro,-z,now,--as-needed",
    ],
    link_libs = [
        "-lstdc++",
        "-lm",
    ],
    opt_compile_flags = [
        "-O2",
        "-DNDEBUG",
        "-ffunction-sections",
        "-fdata-sections",
    ],
    opt_link_flags = ["-Wl,--gc-sections"],
    supports_start_end_lib = True,
    target_libc = "glibc",
    target_system_name = "local",
    tool_paths = {t: TOOL + t for t in "ar cpp gcc gcov ld llvm-cov nm objcopy objdump strip".split(" ")},
    toolchain_identifier = "gcc",
)

cc_toolchain(
    name = "gcc",
    all_files = ":empty",
    compiler_files = ":empty",
    dwp_files = ":empty",
    linker_files = ":empty",
    objcopy_files = ":empty",
    strip_files = ":empty",
    supports_param_files = True,
    toolchain_config = ":gcc_config",
)

toolchain(
    name = "gcc_toolchain",
    toolchain = ":gcc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
