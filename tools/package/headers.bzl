"""A library's headers as plain files."""

def _own_headers_impl(ctx):
    headers = ctx.attr.library[CcInfo].compilation_context.headers.to_list()
    own = [h for h in headers if h.is_source and h.owner.workspace_name == ctx.label.workspace_name]
    return [DefaultInfo(files = depset(own))]

own_headers = rule(
    _own_headers_impl,
    doc = "The headers of a library and of its dependencies that are in this repository.",
    attrs = {"library": attr.label(providers = [CcInfo])},
)
