"""Reads the docstrings under a class's fields, which become the descriptions in a CRD.

Python discards such strings when it compiles a module, so they are parsed from the source.
"""

import ast
import functools
import inspect
import itertools
import linecache
import sys


def field_docs(cls: type) -> dict[str, str]:
    """Return the docstring of each field of `cls` and its bases, if their source can be read."""
    docs: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        module = sys.modules.get(base.__module__)
        path = getattr(module, "__file__", None)
        if path:
            source = "".join(linecache.getlines(path, vars(module)))
            class_path = base.__qualname__.replace(".<locals>", "")
            docs |= _field_docs_by_class(source).get(class_path, {})
    return docs


def unwrap_lines(doc: str) -> str:
    """Remove a docstring's indentation, and the line breaks inside its paragraphs."""
    lines = inspect.cleandoc(doc).splitlines()
    text = lines[0] if lines else ""
    for previous, line in itertools.pairwise(lines):
        continues = previous and line and not line.startswith((" ", "- ", "* "))
        text += f" {line}" if continues else f"\n{line}"
    return text


@functools.lru_cache(64)
def _field_docs_by_class(source: str) -> dict[str, dict[str, str]]:
    """Return the field docstrings of every class in a module, by the class's dotted path."""
    found: dict[str, dict[str, str]] = {}

    def visit(node: ast.AST, path: tuple[str, ...]) -> None:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            path = (*path, node.name)
        if isinstance(node, ast.ClassDef):
            found[".".join(path)] = _docs_in_class(node)
        for child in ast.iter_child_nodes(node):
            if not isinstance(child, ast.expr):
                visit(child, path)

    visit(ast.parse(source), ())
    return found


def _docs_in_class(node: ast.ClassDef) -> dict[str, str]:
    docs = {}
    for pair in itertools.pairwise(node.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                docs[name] = unwrap_lines(doc)
    return docs
