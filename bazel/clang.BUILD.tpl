load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

package(default_visibility = ["//visibility:public"])

CLANG = "%{clang}"

PREFIX = "%{prefix}"

TARGET = "x86_64-conda-linux-gnu"

# The standard library, the C library and the linker are those of the g++ toolchain.
WITH_GCC = [
    "--target=" + TARGET,
    "--gcc-toolchain=" + PREFIX,
    "--sysroot=%s/%s/sysroot" % (PREFIX, TARGET),
]

filegroup(name = "empty")

cc_toolchain_config(
    name = "config",
    abi_libc_version = "2.28",
    abi_version = "local",
    compile_flags = WITH_GCC + [
        "-fPIC",
        # Later versions name some of Abseil's templates otherwise than its prebuilt libraries do.
        "-fclang-abi-compat=17",
    ],
    compiler = "clang",
    cpu = "k8",
    cxx_builtin_include_directories = [
        CLANG,
        PREFIX,
    ],
    cxx_flags = ["-std=c++20"],
    host_system_name = "local",
    link_flags = WITH_GCC + [
        "--ld-path=" + PREFIX + "/bin/ld.lld",
        "-fsanitize-link-c++-runtime",
        "-Wl,--as-needed",
    ],
    link_libs = [
        "-lstdc++",
        "-lm",
    ],
    supports_start_end_lib = True,
    target_libc = "glibc",
    target_system_name = "local",
    tool_paths = {
        tool: "%s/bin/%s-%s" % (PREFIX, TARGET, tool)
        for tool in "ar cpp gcov ld llvm-cov nm objcopy objdump strip".split(" ")
    } | {"gcc": CLANG + "/bin/clang-22"},
    toolchain_identifier = "clang",
)

cc_toolchain(
    name = "clang",
    all_files = ":empty",
    compiler_files = ":empty",
    dwp_files = ":empty",
    linker_files = ":empty",
    objcopy_files = ":empty",
    strip_files = ":empty",
    supports_param_files = True,
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":clang",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

sh_binary(
    name = "sanitized",
    srcs = ["run.sh"],
)
