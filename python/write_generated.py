"""Writes the parts of the package that follow from its extension: the stubs, and weir.ops.

usage: write_generated.py EXTENSION PACKAGE_FOLDER
"""

import keyword
import re
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from nanobind.stubgen import StubGen

PREFACE = '''"""A builder for each op, written from the ops' schemas.

An input is an Output, an array or numbers. Where an op has several versions, as Gather and GatherV2,
the builder is that of the newest, and weir.add_op takes any.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from weir._core import Graph, Output, add_op

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    Operand = Output | ArrayLike
    Shape = Sequence[int | None] | None
'''

# The builders hide the built-in `range`, `sum` and so on, but none of these.
ANNOTATIONS = {
    "bool": "bool",
    "int": "int",
    "float": "float",
    "string": "str",
    "type": "DTypeLike",
    "shape": "Shape",
    "tensor": "ArrayLike",
}

# The package's own functions do the jobs of the first two lines. The last only adds a dtype to give.
LEFT_OUT = re.compile(
    "Assign.*|Const|Placeholder.*|Scatter(Add|Sub|Update)|Var.*Op|Variable.*"
    "|(Ref)?(Enter|Exit|Merge|NextIteration|Switch)|LoopCond|Stack.*|TensorArray.*"
    "|BatchMatMulV3"
)

# As in C++.
RENAMED = {"Pack": "Stack", "Unpack": "Unstack"}


class Argument(NamedTuple):
    name: str
    type: str
    is_list: bool
    length: str


class Attribute(NamedTuple):
    name: str
    kind: str
    default: str


class Op(NamedTuple):
    name: str
    inputs: list[Argument]
    outputs: list[Argument]
    attributes: list[Attribute]
    stateful: bool


def snake_case(name: str) -> str:
    """Conv2DBackpropInput is conv2d_backprop_input, and RGBToHSV is rgb_to_hsv."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z0-9])(?=[A-Z][a-z])", "_", name).lower()
    return name + "_" if keyword.iskeyword(name) else name


def literal(kind: str, text: str) -> str:
    """A default of graph/schema.h, in Python."""
    if kind.startswith("["):
        return "(" + "".join(literal(kind[1:-1], item) + ", " for item in text[1:-1].split()) + ")"
    if kind in ("string", "type"):
        return repr(text.strip("'"))
    return {"true": "True", "false": "False", "?": "None"}.get(text, text)


def annotation(kind: str) -> str:
    return f"Sequence[{ANNOTATIONS[kind[1:-1]]}]" if kind.startswith("[") else ANNOTATIONS[kind]


def builder(name: str, op: Op) -> str:
    inputs = {snake_case(argument.name): argument.is_list for argument in op.inputs}
    inferred = {word for argument in op.inputs for word in (argument.type, argument.length)}
    taken = {*inputs, "name", "graph"}
    attributes = {
        snake_case(attr.name) + "_" * (snake_case(attr.name) in taken): attr
        for attr in op.attributes
        if attr.name not in inferred
    }
    parameters = [
        f"{n}: {'Sequence[Operand]' if many else 'Operand'}" for n, many in inputs.items()
    ]
    parameters.append("*")
    for parameter, attr in attributes.items():
        default = f" = {literal(attr.kind, attr.default)}" if attr.default else ""
        parameters.append(f"{parameter}: {annotation(attr.kind)}{default}")
    own_name = "node_name" if "name" in inputs else "name"
    parameters.append(f'{own_name}: str = ""')
    needs_graph = op.stateful or not inputs
    parameters += ["graph: Graph | None = None"] * needs_graph

    operands = ", ".join("*" * many + n for n, many in inputs.items())
    attrs = ", ".join(f"{attr.name!r}: {parameter}" for parameter, attr in attributes.items())
    call = f"add_op({op.name!r}, [{operands}], {{{attrs}}}, name={own_name}"
    call += ", graph=graph)" if needs_graph else ")"
    is_one = len(op.outputs) <= 1 and not any(output.is_list for output in op.outputs)
    results = ", ".join(output.name + "..." * output.is_list for output in op.outputs)
    gives = f"gives {results}" if results else "is run as a target"
    return (
        f"def {name}({', '.join(parameters)}) -> {'Output' if is_one else 'list[Output]'}:\n"
        f'    """Adds the op {op.name}, which {gives}."""\n'
        f"    return {call}{'[0]' * is_one}\n"
    )


def builders(ops: list[Op]) -> str:
    # Weir's own ops lose their prefix, and give way to TensorFlow's of the same name.
    newest = {}
    for op in sorted(ops, key=lambda op: (not op.name.startswith("Weir"), op.name)):
        if not LEFT_OUT.fullmatch(op.name) and all("func" not in a.kind for a in op.attributes):
            newest[snake_case(re.sub(r"^Weir|V\d$", "", RENAMED.get(op.name, op.name)))] = op
    return "\n\n".join([PREFACE, *(builder(name, newest[name]) for name in sorted(newest))])


def stub(module: ModuleType, path: Path, ending: str = "") -> None:
    generator = StubGen(module, include_private=True)
    generator.put(module)
    path.parent.mkdir(exist_ok=True)
    # nanobind leaves these untyped, which a strict checker would hold against a user's program.
    text = re.sub(r"(def .*, \*\w+)", r"\1: Any", generator.get())
    path.write_text(text.replace("os.PathLike", "os.PathLike[str]") + ending)


def main(extension: Path, folder: Path) -> None:
    # The real package cannot be imported until it has these parts.
    sys.modules["weir"] = package = ModuleType("weir")
    package.__path__ = [str(extension.parent)]
    core = import_module("weir._core")
    ops = [
        Op(
            name,
            [Argument(*argument) for argument in inputs],
            [Argument(*argument) for argument in outputs],
            [Attribute(*attribute) for attribute in attributes],
            stateful,
        )
        for name, inputs, outputs, attributes, stateful in core._describe_ops()
    ]
    (folder / "ops.py").write_text(builders(ops))
    stub(core, folder / "_core/__init__.pyi", "\n__version__: str\n")
    stub(core.nn, folder / "_core/nn.pyi")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
