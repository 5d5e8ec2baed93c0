"""WORKSPACE macros: the conda prefix, CUDA, and stand-ins for downloads."""

load("@bazel_tools//tools/build_defs/repo:utils.bzl", "maybe")

_HEADERS = [
    "CLI",
    "benchmark",
    "dlpack",
    "eigen3",
    "gmock",
    "google",
    "gtest",
    "hwy",
    "oneapi",
    "png.h",
    "pngconf.h",
    "pnglibconf.h",
    "rapidcheck",
    "rapidcheck.h",
    "re2",
    "turbojpeg.h",
    "utf8_range.h",
    "utf8_validity.h",
    "utf8proc.h",
    "zconf.h",
    "zlib.h",
]

def _run(ctx, args, **kwargs):
    result = ctx.execute(args, **kwargs)
    if result.return_code:
        fail("%s failed: %s" % (args, result.stderr))
    return result.stdout.strip()

def _absl_headers(ctx, prefix):
    """Links Abseil's headers, made to match the prebuilt release libraries in every build mode."""
    edits = {
        # Under a sanitizer, Abseil and protobuf change their struct layouts.
        "base/config.h": [
            ("#define ABSL_HAVE_ADDRESS_SANITIZER 1", ""),
            ("#define ABSL_HAVE_THREAD_SANITIZER 1", ""),
        ],
        # The library has no Mutex::Dtor, which a build without NDEBUG would call.
        "synchronization/mutex.h": [
            ("#if defined(NDEBUG) && !defined(ABSL_HAVE_THREAD_SANITIZER)", "#if 1"),
        ],
    }
    root = prefix + "/include/absl"
    for name in _run(ctx, ["find", root, "-type", "f", "-printf", "%P\\n"]).splitlines():
        if name not in edits:
            ctx.symlink(root + "/" + name, "include/absl/" + name)
            continue
        text = ctx.read(root + "/" + name)
        for old, new in edits[name]:
            if old not in text:
                fail("absl/%s no longer contains %r" % (name, old))
            text = text.replace(old, new)
        ctx.file("include/absl/" + name, text, executable = False)

def _install(ctx, environment):
    """Returns the conda prefix that holds an environment file's packages."""
    ctx.read(environment)  # Refetch when the pins change.
    return _run(ctx, [ctx.path(Label("//tools:env.sh")), ctx.path(environment)], timeout = 3600)

def _build_prefix(ctx):
    environment = Label("//:environment.yml")
    ctx.read(environment)
    return ctx.getenv("WEIR_PREFIX") or _install(ctx, environment)

def _prefix_impl(ctx):
    template = ctx.path(Label("//bazel:prefix.BUILD.tpl"))
    prefix = _build_prefix(ctx)
    for name in _HEADERS:
        ctx.symlink(prefix + "/include/" + name, "include/" + name)
    _absl_headers(ctx, prefix)
    ctx.symlink(prefix + "/bin/protoc", "bin/protoc")
    absl = sorted([
        "-l" + f.basename[3:-3]
        for f in ctx.path(prefix + "/lib").readdir()
        if f.basename.startswith("libabsl_") and f.basename.endswith(".so")
    ])
    ctx.template("BUILD.bazel", template, {
        "%{absl}": repr(absl),
        "%{prefix}": prefix,
    }, executable = False)

_prefix = repository_rule(_prefix_impl, configure = True)

def _clang_impl(ctx):
    template = ctx.path(Label("//bazel:clang.BUILD.tpl"))
    script = ctx.path(Label("//bazel:sanitized.sh.tpl"))
    prefix = _build_prefix(ctx)
    clang = _install(ctx, Label("//tools:sanitizer-environment.yml"))
    ctx.template("run.sh", script, {"%{clang}": clang})
    ctx.template("BUILD.bazel", template, {"%{clang}": clang, "%{prefix}": prefix}, executable = False)

_clang = repository_rule(_clang_impl, configure = True)

def _cuda_impl(ctx):
    template = ctx.path(Label("//bazel:cuda.BUILD.tpl"))
    mode = ctx.getenv("WEIR_CUDA", "auto")
    root = ""
    if mode != "0":
        for candidate in [ctx.getenv("CUDA_HOME"), ctx.getenv("CUDA_PATH"), "/usr/local/cuda"]:
            if candidate and ctx.path(candidate + "/bin/nvcc").exists:
                root = str(ctx.path(candidate).realpath)
                break
    if mode == "1" and not root:
        fail("WEIR_CUDA=1 but nvcc was not found; set CUDA_HOME")
    version = ""
    if root:
        ctx.symlink(root + "/include", "include")
        version = _run(ctx, [root + "/bin/nvcc", "--version"]).splitlines()[-1]
    ctx.file("config.bzl", "CUDA_ROOT = %r\nCUDA_VERSION = %r\n" % (root, version))
    ctx.template("BUILD.bazel", template, {"%{root}": root}, executable = False)

_cuda = repository_rule(_cuda_impl, configure = True)

_CUDNN_FRONTEND = "nvidia-cudnn-frontend==1.35.1 --hash=sha256:fde19f36d52b93a2a99f01b7d6f3226a7bb1b36a82f27e7e044d261683a263a2"

def _cudnn_frontend_impl(ctx):
    """Takes the headers out of NVIDIA's wheel. Only a build with the CUDA toolkit fetches them."""
    python = _install(ctx, Label("//tools:pip-environment.yml")) + "/bin/python"
    ctx.file("requirements.txt", _CUDNN_FRONTEND, executable = False)
    _run(ctx, [python, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "-r", "requirements.txt", "-d", "wheel"], timeout = 3600)
    ctx.symlink(ctx.path("wheel").readdir()[0], "wheel.zip")
    ctx.extract("wheel.zip", "unpacked")
    ctx.delete("wheel.zip")
    ctx.delete("wheel")
    ctx.file("BUILD.bazel", """
package(default_visibility = ["//visibility:public"])
cc_library(name = "headers", hdrs = glob(["unpacked/include/**"]), includes = ["unpacked/include"])
filegroup(name = "licenses", srcs = glob(["unpacked/*.dist-info/licenses/*"]))
""", executable = False)

_cudnn_frontend = repository_rule(_cudnn_frontend_impl)

def _python_impl(ctx):
    template = ctx.path(Label("//bazel:python.BUILD.tpl"))
    python = _install(ctx, Label("//python:environment.yml")) + "/bin/python"
    for name, code in {
        "nanobind": "import nanobind; print(*nanobind.__path__)",
        "numpy": "import numpy; print(numpy.get_include())",
        "python": "import sysconfig; print(sysconfig.get_path('include'))",
    }.items():
        ctx.symlink(_run(ctx, [python, "-I", "-c", code]), name)
    ctx.file("config.bzl", "PYTHON = %r\n" % python, executable = False)
    ctx.template("BUILD.bazel", template, executable = False)

_python = repository_rule(_python_impl, configure = True)

def _stand_in_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text, executable = False)

_stand_in = repository_rule(_stand_in_impl, attrs = {"files": attr.string_dict()})

def _forward(*names):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (n, n) for n in names])

def weir_offline_stand_ins():
    """Replaces the repositories that Bazel 7 would download for its own use."""
    maybe(_stand_in, name = "rules_cc", files = {
        "cc/BUILD": "",
        "cc/defs.bzl": _forward("cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"),
    })
    maybe(_stand_in, name = "rules_python", files = {
        "python/BUILD": "",
        "python/defs.bzl": _forward("py_binary", "py_library", "py_test"),
    })

    # @platforms//:incompatible needs this one, so only a machine without CUDA misses it.
    maybe(_stand_in, name = "rules_license", files = {
        "rules/BUILD": "",
        "rules/license.bzl": "def license(name, **_kwargs):\n    native.filegroup(name = name)\n",
    })

    # Only `bazel query deps(...)` and rdeps(...) over tests need this one.
    maybe(_stand_in, name = "remote_coverage_tools", files = {
        "BUILD": "[filegroup(name = n, visibility = ['//visibility:public']) for n in ['coverage_report_generator', 'lcov_merger']]\n",
    })
    maybe(_stand_in, name = "bazel_skylib", files = {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(name, **_kwargs):\n    native.filegroup(name = name)\n",
    })

def weir_dependencies():
    """Declares @weir_deps (libraries, protoc, g++), @weir_cuda, @weir_cudnn_frontend, @weir_python, and @weir_clang for the sanitizers."""
    maybe(_clang, name = "weir_clang")
    maybe(_prefix, name = "weir_deps")
    maybe(_cuda, name = "weir_cuda")
    maybe(_cudnn_frontend, name = "weir_cudnn_frontend")
    maybe(_python, name = "weir_python")

# buildifier: disable=unnamed-macro
def weir_register_toolchains():
    """Makes the prefix's g++ the default toolchain."""
    native.register_toolchains("@weir_deps//:gcc_toolchain")
