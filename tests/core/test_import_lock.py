"""Imports of SciPy and scikit-image inside functions, which worker threads may reach at the same time."""

import ast
from pathlib import Path

import segstudio


def list_deferred_imports(tree):
    """Return the imports of SciPy and scikit-image under `tree` that are not at module level."""
    return {
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Import | ast.ImportFrom)
        and node.col_offset
        and ast.unparse(node).split()[1].startswith(("scipy", "skimage"))
    }


def test_deferred_imports_hold_the_import_lock():
    is_locked_by_location = {}
    for path in Path(segstudio.__file__).parent.rglob("*.py"):
        if "scipy" in (source := path.read_text(encoding="utf-8")) or "skimage" in source:
            tree = ast.parse(source)
            blocks = [node for node in ast.walk(tree) if isinstance(node, ast.With)]
            locked_blocks = [block for block in blocks if ast.unparse(block.items[0]) == "IMPORT_LOCK"]
            locked_imports = set().union(*map(list_deferred_imports, locked_blocks))
            for node in list_deferred_imports(tree):
                is_locked_by_location[f"{path.name}:{node.lineno}"] = node in locked_imports
    assert is_locked_by_location
    assert [location for location, is_locked in is_locked_by_location.items() if not is_locked] == []
