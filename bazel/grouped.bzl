"""Compiles a target's sources a few at a time, so that they share the work on headers and templates.

Two files of a target must therefore not give one name to different things, even in their unnamed
namespaces.
"""

def _group_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.write(output, "".join(['#include "%s/%s"\n' % (ctx.label.package, src) for src in ctx.attr.paths]))
    return [DefaultInfo(files = depset([output]))]

_group = rule(_group_impl, attrs = {"paths": attr.string_list()})

def grouped(name, srcs, groups):
    """Declares the groups for a target.

    Args:
      name: The target's.
      srcs: Its sources, as paths in its package.
      groups: How many to make, or 0 for none. A file's group follows from its name alone, so a new
        file moves no other.

    Returns:
      The target's new srcs, and what they depend on.
    """
    members = [src for src in srcs if src.endswith(".cc")]
    if groups == 0 or len(members) < 2:
        return srcs, []
    names = ["%s_group%d" % (name, i) for i in range(groups)]
    for i, group in enumerate(names):
        _group(name = group, paths = [src for src in members if hash(src) % groups == i])
    native.cc_library(name = name + "_members", textual_hdrs = members)
    return [src for src in srcs if src not in members] + names, [name + "_members"]
