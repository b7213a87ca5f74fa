#!/usr/bin/env python3
"""Checks that the code depends one way. With folders for arguments, only the crates in those.

Crates follow CRATES, and the sampler's modules follow SAMPLER_LAYERS. No crate has a circle of
imports among its top-level modules, nor among sibling folders further down. An import is any path
that starts at `crate` or `super`, followed through re-exports. Unit tests may import anything.
"""

import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each may depend on those before it. The sampler's manifest is in the root.
CRATES = ["format", ".", "launch", "engine", "api", "jni", "capi", "cli/library-bytes", "cli"]
SAMPLER_LAYERS = ["sys arch", "unwind", "slots channel", "threads", "timers", "signal"]

COMMENT_OR_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|\b[bc]?r(\#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'""", re.DOTALL
)
PATH = r"((?:\w+\s*::\s*)*(?:\{[^;]*\}|\w+(?:\s+as\s+\w+)?|\*))"
ITEM = re.compile(
    r"(?P<attributes>(?:\#\[[^]]*\]\s*)*)(?:pub(?:\([^)]*\))?\s+)?\bmod\s+(?P<module>\w+)\s*[;{]"
    rf"|\buse\s+(?P<use>{PATH})\s*;"
    r"|(?<!\bin )\b(?P<path>(?:crate|super)(?:::\w+)+)"
    r"|[{}]"
)

Name = tuple[str, ...]
# For each module, those of its siblings that it imports, with the first place where it does.
Graph = dict[str, dict[str, str]]


def expand(tree: str) -> Iterator[tuple[Name, str]]:
    """Yields each path of a `use`, with the name that it binds."""
    prefixes: list[Name] = [()]
    words: list[str] = []
    for token in re.findall(r"\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append((*prefixes[-1], *words))
        elif token not in ",}":
            words.append(token)
            continue
        elif words:
            path = (*prefixes[-1], *(words[:-2] if "as" in words else words))
            path = path[:-1] if path[-1] == "self" else path
            yield path, words[-1] if "as" in words else path[-1]
        if token == "}":
            prefixes.pop()
        words = []


@dataclass
class Crate:
    """The modules of one crate, and what they import, by their paths from the crate's root."""

    modules: set[Name] = field(default_factory=set)
    folders: set[Name] = field(default_factory=set)
    bindings: dict[Name, Name] = field(default_factory=dict)
    imports: list[tuple[Name, Name, str]] = field(default_factory=list)

    def read(self, file: Path, module: Name, folder: Path) -> None:
        """Reads a module's file, and those of its children, which are in the folder."""
        source = file.read_text()
        code = COMMENT_OR_LITERAL.sub(lambda found: re.sub(".", " ", found[0]), source)
        # The module at each depth of braces, or None in a unit test.
        scopes: list[Name | None] = [module]
        for item in ITEM.finditer(code):
            scope = scopes[-1]
            if item["module"]:
                attributes = source[slice(*item.span("attributes"))]
                is_test = scope is None or re.search(r"cfg\((all\()?test\b", attributes)
                child = None if is_test else (*scope, item["module"])
                if child:
                    self.modules.add(child)
                if item[0].endswith("{"):
                    scopes.append(child)
                elif child:
                    inner = folder.joinpath(*child[len(module) :])
                    self.read_child(child, inner, re.findall(r'path = "(.*?)"', attributes), file)
            elif item[0] == "{":
                scopes.append(scope)
            elif item[0] == "}":
                scopes.pop()
            elif scope is not None:
                line = code.count("\n", 0, item.start()) + 1
                for path, name in expand(item["use"] or item["path"]):
                    target = absolute(scope, path)
                    if item["use"]:
                        self.bindings[(*scope, name)] = target
                    self.imports.append((scope, target, f"{file.relative_to(ROOT)}:{line}"))

    def read_child(self, module: Name, folder: Path, paths: list[str], parent: Path) -> None:
        for path in paths:
            file = (parent.parent / path).resolve()
            self.read(file, module, file.parent)
        if folder.is_dir():
            self.folders.add(module)
        if not paths:
            file = folder.with_suffix(".rs")
            self.read(file if file.exists() else folder / "mod.rs", module, folder)

    def definition(self, path: Name, depth: int) -> Name:
        """Follows re-exports until the path's part at this depth is a module, if it ever is."""
        seen = set()
        while (head := path[: depth + 1]) not in self.modules and head not in seen:
            seen.add(head)
            path = (*self.bindings.get(head, head), *path[depth + 1 :])
        return path

    def graphs(self) -> dict[Name, Graph]:
        """For each module, the imports among its children."""
        graphs: dict[Name, Graph] = defaultdict(lambda: defaultdict(dict))
        for module, path, place in self.imports:
            for depth in range(len(module)):
                path = self.definition(path, depth)
                ours, theirs = module[: depth + 1], path[: depth + 1]
                if ours != theirs:
                    checked = self.folders if depth else self.modules
                    if ours[:-1] == theirs[:-1] and {ours, theirs} <= checked:
                        graphs[ours[:-1]][ours[-1]].setdefault(theirs[-1], place)
                    break
        return graphs


def absolute(module: Name, path: Name) -> Name:
    for part in path:
        steps = {"crate": (), "super": module[:-1], "self": module}
        module = steps.get(part, (*module, part))
    return module


def shortest_route(graph: Graph, start: str, goals: set[str]) -> list[str]:
    """The modules from the start to a goal, with at least one import between. Empty if none."""
    routes, seen = [[start]], set()
    for route in routes:
        for imported in graph.get(route[-1], {}):
            if imported in goals:
                return [*route, imported]
            if imported not in seen:
                seen.add(imported)
                routes.append([*route, imported])
    return []


def describe(problem: str, graph: Graph, route: list[str]) -> str:
    steps = (f"\n    {graph[a][b]}: {a} imports {b}" for a, b in pairwise(route))
    return f"{problem}: {' -> '.join(route)}{''.join(steps)}"


def module_problems(root: Path) -> Iterator[str]:
    crate = Crate()
    crate.read(root, (), root.parent)
    graphs = crate.graphs()
    for parent, graph in graphs.items():
        routes = (shortest_route(graph, module, {module}) for module in sorted(graph))
        for route in {frozenset(route): route for route in routes if route}.values():
            folder = root.parent.joinpath(*parent).relative_to(ROOT)
            yield describe(f"A circle in {folder}", graph, route)
    if root.parent != ROOT / "src":
        return
    for rank, layer in enumerate(SAMPLER_LAYERS):
        above = set(" ".join(SAMPLER_LAYERS[rank + 1 :]).split())
        for module in layer.split():
            if (module,) not in crate.modules:
                yield f"SAMPLER_LAYERS names {module}, which src lacks"
            if route := shortest_route(graphs[()], module, above):
                yield describe("Against the sampler's order", graphs[()], route)


def packages(manifest: str) -> list[dict]:
    command = ["cargo", "metadata", "--no-deps", "--format-version=1", "--manifest-path", manifest]
    return json.loads(subprocess.check_output(command, cwd=ROOT))["packages"]


def problems(chosen: list[Path]) -> Iterator[str]:
    order = [ROOT / folder for folder in CRATES]
    # The second workspace holds the preload library.
    for package in packages("Cargo.toml") + packages("checks/Cargo.toml"):
        folder = Path(package["manifest_path"]).parent
        if folder in order:
            for dependency in package["dependencies"]:
                path = Path(dependency["path"]) if "path" in dependency else None
                is_test_support = dependency["kind"] == "dev" and path not in order
                if path and not is_test_support and path not in order[: order.index(folder)]:
                    yield f"Against the crates' order: {package['name']} -> {dependency['name']}"
        elif package["publish"] != []:
            yield f"{package['name']} is published, so it needs a place in CRATES"
        for target in package["targets"]:
            root = Path(target["src_path"]).resolve()
            is_chosen = any(root.is_relative_to(folder) for folder in chosen)
            if is_chosen and {"lib", "cdylib", "bin"} & set(target["kind"]):
                yield from module_problems(root)


if __name__ == "__main__":
    found = list(problems([Path(name).resolve(strict=True) for name in sys.argv[1:]] or [ROOT]))
    if found:
        sys.exit("\n".join(found))
    print("Crates and modules depend one way.")
