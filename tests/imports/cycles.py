"""Fails if the files of a Rust crate import one another in a cycle.

    python3 tests/imports/cycles.py src/lib.rs onnx/src/lib.rs

A file imports the file that defines each item that it names, whether in a `use` or in an inline
path. Re-exports, renames and globs are followed to the definition. Code under any `cfg` counts;
comments and method calls do not.

A parent may form cycles with its own descendants. Those must have no cycle left without it.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

TOKEN = re.compile(
    r"""
      //[^\n]* | /\*.*?\*/                                    # comments
    | b?r(?P<hashes>\#*)".*?"(?P=hashes) | "(?:\\.|[^"\\])*"  # strings
    | '(?:\\.[^']*|[^'\\])' | '\w+                            # characters and lifetimes
    | (?P<code> \w+ | :: | \.\. | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
DEFINING_KEYWORDS = {"const", "enum", "fn", "static", "struct", "trait", "type", "union"}

Segments = tuple[str, ...]
# For each file, the files that it imports, each with one path that does so.
Imports = dict[Path, dict[Path, str]]


@dataclass(eq=False)
class Module:
    file: Path
    # Where the files of its children are.
    folder: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    definitions: set[str] = field(default_factory=set)
    # The paths that `use` binds to each name. Namespaces and `cfg` allow more than one.
    bindings: dict[str, list[Segments]] = field(default_factory=dict)
    globs: list[Segments] = field(default_factory=list)
    mentions: set[Segments] = field(default_factory=set)

    def root(self) -> "Module":
        return self.parent.root() if self.parent else self

    def with_descendants(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.with_descendants()


class Parser:
    """Reads from one file just enough to resolve its paths."""

    def __init__(self, file: Path) -> None:
        matches = TOKEN.finditer(file.read_text(encoding="utf-8"))
        self.tokens = [match["code"] for match in matches if match["code"]]
        self.position = 0

    def peek(self, ahead: int = 0) -> str:
        index = self.position + ahead
        return self.tokens[index] if 0 <= index < len(self.tokens) else ""

    def take(self) -> str:
        self.position += 1
        return self.peek(-1)

    def module_body(self, module: Module) -> None:
        depth = 0
        while depth >= 0 and self.peek():
            previous = self.peek(-1)
            token = self.take()
            if token in ("{", "}"):
                depth += 1 if token == "{" else -1
            elif token == "mod":
                self.child_module(module)
            elif token == "use" and self.peek() != "<":
                self.use_tree(module, ())
            elif token in DEFINING_KEYWORDS and depth == 0:
                module.definitions.add(self.peek())
            elif token == "macro_rules":
                module.definitions.add(self.peek(1))
            elif token.isidentifier() and previous not in (".", "::", "fn"):
                module.mentions.add(self.path_from(token))

    def path_from(self, first: str) -> Segments:
        segments = [first]
        while self.peek() == "::" and self.peek(1).isidentifier():
            self.take()
            segments.append(self.take())
        return tuple(segments)

    def child_module(self, parent: Module) -> None:
        name = self.take()
        folder = parent.folder / name
        if self.take() == "{":
            child = parent.children.setdefault(name, Module(parent.file, folder, parent))
            self.module_body(child)
        else:
            beside = folder.with_suffix(".rs")
            file = beside if beside.exists() else folder / "mod.rs"
            parent.children[name] = read_module(file, folder, parent)

    def use_tree(self, module: Module, prefix: Segments) -> None:
        token = self.take()
        if token == "{":
            while self.peek() != "}":
                self.use_tree(module, prefix)
                if self.peek() == ",":
                    self.take()
            self.take()
        elif token == "*":
            module.globs.append(prefix)
        elif token == "$":
            self.use_tree(module, prefix)
        elif self.peek() == "::":
            self.take()
            self.use_tree(module, (*prefix, token))
        else:
            path = prefix if token == "self" else (*prefix, token)
            name = path[-1]
            if self.peek() == "as":
                self.take()
                name = self.take()
            module.bindings.setdefault(name, []).append(path)
            module.mentions.add(path)


def read_module(file: Path, folder: Path, parent: Module | None) -> Module:
    module = Module(file, folder, parent)
    Parser(file).module_body(module)
    return module


# A name stands for a module, or for an item, which is known by the file that defines it.
Target = Module | Path
# The look-ups in progress. Globs may import one another, so one can lead back to itself.
Pending = frozenset[tuple[Module, str]]


def look_up(module: Module, name: str, pending: Pending) -> set[Target]:
    if name in ("crate", "self", "super"):
        return {{"crate": module.root(), "self": module, "super": module.parent or module}[name]}
    found: set[Target] = set()
    if name in module.children:
        found.add(module.children[name])
    if name in module.definitions:
        found.add(module.file)
    if (module, name) in pending:
        return found
    pending |= {(module, name)}
    for path in module.bindings.get(name, []):
        found |= resolve(module, path, pending)
    if not found and name not in module.bindings:
        for glob in module.globs:
            for source in resolve(module, glob, pending):
                if isinstance(source, Module):
                    found |= look_up(source, name, pending)
    return found


def resolve(module: Module, path: Segments, pending: Pending = frozenset()) -> set[Target]:
    """What a path may stand for. It is nothing for a local variable, or in another crate."""
    targets = look_up(module, path[0], pending)
    for name in path[1:]:
        modules = [target for target in targets if isinstance(target, Module)]
        if not modules:
            # The rest of the path is a variant or an associated item.
            break
        # An item that cannot be found is one that a macro defines there.
        targets = {item for at in modules for item in look_up(at, name, pending) or {at.file}}
    return targets


def imports_of(root: Module) -> Imports:
    imports: Imports = {module.file: {} for module in root.with_descendants()}
    for module in root.with_descendants():
        named = [(path, resolve(module, path)) for path in sorted(module.mentions)]
        for glob in module.globs:
            sources = resolve(module, glob)
            files: set[Target] = {it.file if isinstance(it, Module) else it for it in sources}
            named.append(((*glob, "*"), files))
        for path, targets in named:
            for target in targets:
                if isinstance(target, Path) and target != module.file:
                    imports[module.file].setdefault(target, "::".join(path))
    return imports


def strongly_connected(files: set[Path], imports: Imports) -> list[set[Path]]:
    """The groups of two or more files in which each reaches all the others."""
    reachable: dict[Path, set[Path]] = {}
    for start in files:
        reachable[start] = {start}
        queue = [start]
        while queue:
            new = (imports[queue.pop()].keys() & files) - reachable[start]
            reachable[start] |= new
            queue.extend(new)
    groups = {frozenset(b for b in reachable[a] if a in reachable[b]) for a in files}
    return sorted((set(group) for group in groups if len(group) > 1), key=min)


def forbidden_cycles(root: Module, imports: Imports) -> list[set[Path]]:
    families: dict[Path, set[Path]] = {}
    for module in root.with_descendants():
        families.setdefault(module.file, {member.file for member in module.with_descendants()})
    forbidden = []
    groups = strongly_connected(set(imports), imports)
    while groups:
        group = groups.pop(0)
        parents = {file for file in group if group <= families[file]}
        if parents:
            groups += strongly_connected(group - parents, imports)
        else:
            forbidden.append(group)
    return forbidden


def main(roots: list[str]) -> int:
    if not roots:
        print(__doc__, file=sys.stderr)
        return 2
    status = 0
    for file in map(Path, roots):
        root = read_module(file, file.parent, None)
        imports = imports_of(root)
        cycles = forbidden_cycles(root, imports)
        print(f"{file}: {len(imports)} files, {len(cycles)} import cycles")
        for group in cycles:
            status = 1
            print(f"  among {len(group)} files:")
            for importer in sorted(group):
                for imported in sorted(imports[importer].keys() & group):
                    print(f"    {importer} -> {imported} ({imports[importer][imported]})")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
