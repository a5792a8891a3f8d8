"""What Python source does, apart from how it is written."""

import ast

from trainers.common.digests import digest

DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)


def _outline(value: object) -> object:
    if isinstance(value, list):
        return list(map(_outline, value))
    return type(value).__name__ if isinstance(value, ast.AST) else repr(value)


def meaning_of(source: bytes) -> str:
    """A digest that comments, docstrings and layout leave alone."""
    nodes = []
    for node in ast.walk(tree := ast.parse(source)):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node) is not None:
            del node.body[0]
    for node in ast.walk(tree):
        # Not ast.dump, which shows each empty field that a new Python adds.
        fields = {k: _outline(v) for k, v in ast.iter_fields(node) if v not in (None, [])}
        nodes.append([type(node).__name__, fields])
    return digest(nodes)
