"""Precompiled headers for g++. Parsing other people's headers is most of a small file's compile time."""

load("@bazel_tools//tools/cpp:toolchain_utils.bzl", "find_cpp_toolchain", "use_cpp_toolchain")

def _compile(ctx, toolchain, header, context):
    features = cc_common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    output = ctx.actions.declare_file(header.basename + ".gch", sibling = header)
    variables = cc_common.create_compile_variables(
        feature_configuration = features,
        cc_toolchain = toolchain,
        source_file = header.path,
        output_file = output.path,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts + ctx.attr.copts + ["-xc++-header"],
        system_include_directories = context.system_includes,
        preprocessor_defines = context.defines,
        use_pic = True,
    )
    ctx.actions.run(
        executable = toolchain.compiler_executable,
        arguments = cc_common.get_memory_inefficient_command_line(
            feature_configuration = features,
            action_name = "c++-compile",
            variables = variables,
        ),
        inputs = depset([header], transitive = [context.headers, toolchain.all_files]),
        outputs = [output],
        use_default_shell_env = True,
        mnemonic = "Precompile",
    )
    return output

def _precompiled_header_impl(ctx):
    # g++ takes NAME.h.gch in the place of a NAME.h beside it. Any other compiler reads the text.
    header = ctx.actions.declare_file("{0}/weir_{0}.h".format(ctx.label.name))
    ctx.actions.symlink(output = header, target_file = ctx.file.src)
    context = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps]).compilation_context
    toolchain = find_cpp_toolchain(ctx)
    files = [header] + ([_compile(ctx, toolchain, header, context)] if toolchain.compiler == "gcc" else [])
    own = cc_common.create_compilation_context(headers = depset(files), includes = depset([header.dirname]))
    return [cc_common.merge_cc_infos(cc_infos = [CcInfo(compilation_context = c) for c in [own, context]])]

precompiled_header = rule(
    _precompiled_header_impl,
    doc = "A dependency for targets that are compiled with these `copts` and `-include weir_NAME.h`.",
    attrs = {
        "copts": attr.string_list(),
        "deps": attr.label_list(providers = [CcInfo]),
        "src": attr.label(allow_single_file = [".h"]),
    },
    fragments = ["cpp"],
    toolchains = use_cpp_toolchain(),
)
