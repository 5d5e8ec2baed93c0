"""The repository @weir_mpi, which Bazel fetches only for a target that links MPI."""

_BUILD = """
package(default_visibility = ["//visibility:public"])

cc_library(
    name = "mpi",
    hdrs = glob(["include/**"]),
    includes = ["include"],
    linkopts = {linkopts},
)

sh_binary(
    name = "mpirun",
    srcs = ["mpirun.sh"],
)
"""

def _output_of(ctx, args):
    result = ctx.execute(args, timeout = 3600)
    if result.return_code:
        fail("%s failed: %s" % (args, result.stderr))
    return result.stdout.strip()

def _values_of(flag, words):
    return [word.removeprefix(flag) for word in words if word.startswith(flag)]

def _mpi_impl(ctx):
    install = ctx.path(Label("//tools:env.sh"))
    environment = ctx.path(Label("//mpi:environment.yml"))
    ctx.watch(environment)
    prefix = ctx.getenv("WEIR_PREFIX") or _output_of(ctx, [install])
    home = ctx.getenv("MPI_HOME") or _output_of(ctx, [install, environment])
    if not ctx.path(home + "/bin/mpicc").exists:
        fail("MPI_HOME is %s, which has no bin/mpicc" % home)
    words = _output_of(ctx, [home + "/bin/mpicc", "-show"]).replace('"', "").split(" ")

    # Its folders may be the system's, so take only MPI's own files from them.
    for folder in [ctx.path(name) for name in _values_of("-I", words)]:
        for header in folder.readdir() if folder.exists else []:
            link = ctx.path("include/" + header.basename)
            if "mpi" in header.basename and not link.exists:
                ctx.symlink(header, link)
    folders = [name for name in _values_of("-L", words) if ctx.path(name).exists]
    candidates = ["%s/lib%s.so" % (f, name) for name in _values_of("-l", words) for f in folders]
    libraries = [path for path in candidates if ctx.path(path).exists]
    if not libraries or not ctx.path("include/mpi.h").exists:
        fail("found no mpi.h or no shared library in `%s`" % " ".join(words))

    # Weir's prefix comes first, so that its C++ runtime is the one that is loaded.
    run_paths = ["-Wl,-rpath," + folder for folder in [prefix + "/lib"] + folders]
    ctx.file("mpirun.sh", '#!/bin/sh\nexec "%s/bin/mpirun" "$@"\n' % home)
    ctx.file("BUILD.bazel", _BUILD.format(linkopts = repr(libraries + run_paths)), executable = False)

_mpi = repository_rule(_mpi_impl, configure = True)

# buildifier: disable=unnamed-macro
def weir_mpi():
    """Declares @weir_mpi: the MPI in $MPI_HOME, or else MPICH from conda-forge."""
    _mpi(name = "weir_mpi")
