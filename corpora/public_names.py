"""Static analysis of a library's source to find its docstrings and their public import names."""

import ast
import inspect
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

_EXCLUDED_MODULES = {"conftest", "distutils", "f2py", "setup", "test", "tests"}
_MODULE_ALIASES = {"genericpath": "os.path", "posixpath": "os.path"}


class Definition(NamedTuple):
    """A documented object under its public name."""

    name: str  # fully qualified
    module: str
    kind: str  # module, class, function, method, property, distribution or built-in
    docstring: str


@dataclass(eq=False)
class _Symbol:
    """An object that is defined once and may be imported under several names."""

    kind: str
    docstring: str
    defining_module: str
    name: str
    members: dict[str, _Symbol] = field(default_factory=dict)

    def belongs_to(self, module_name: str) -> bool:
        """Return whether `module_name`, a submodule or its "_" counterpart defines the symbol."""
        return f"{self.defining_module}.".lstrip("_").startswith(f"{module_name}.")


@dataclass
class _Module:
    docstring: str = ""
    symbols: dict[str, _Symbol] = field(default_factory=dict)
    has_all: bool = False
    exported_names: set[str] | None = None  # None if `__all__` is absent or not a literal
    imported_names: set[str] = field(default_factory=set)  # for the module's own use

    def get_public_symbols(self) -> dict[str, _Symbol]:
        return {name: symbol for name, symbol in self.symbols.items() if self._is_public(name)}

    def _is_public(self, name: str) -> bool:
        if name.startswith("_"):
            return False
        if self.exported_names is None:
            return name not in self.imported_names
        return name in self.exported_names


def iter_public_definitions(root: Path, top_level_names: Iterable[str]) -> Iterator[Definition]:
    """Find the public API of some modules without importing them.

    Args:
        root: The directory that holds the modules, like an entry of `sys.path`.
        top_level_names: The modules and packages to read.

    Yields:
        Each public module, class, function and method once, under its preferred name.
    """
    loader = _ModuleLoader(root)
    aliases: dict[_Symbol, list[tuple[str, str]]] = {}
    for module_name in _iter_public_modules(root, top_level_names):
        module = loader.load_module(module_name)
        yield Definition(module_name, module_name, "module", module.docstring)
        for name, symbol in module.get_public_symbols().items():
            if symbol.belongs_to(module_name) or module.has_all:
                aliases.setdefault(symbol, []).append((module_name, name))
    seen_members = set()
    for symbol, symbol_aliases in aliases.items():
        module_name, name = _choose_public_name(symbol, symbol_aliases, loader)
        qualified_name = f"{module_name}.{name}"
        yield Definition(qualified_name, module_name, symbol.kind, symbol.docstring)
        for member_name, member in symbol.members.items():
            if not member_name.startswith("_") and member not in seen_members:
                seen_members.add(member)
                qualified_member_name = f"{qualified_name}.{member_name}"
                yield Definition(qualified_member_name, module_name, member.kind, member.docstring)


def iter_newdoc_definitions(directory: Path, module_name: str, script: str) -> Iterator[Definition]:
    """Find the docstrings that a package attaches to compiled functions with `add_newdoc`.

    Args:
        directory: The package's directory.
        module_name: The package's dotted name.
        script: The path of the file with the `add_newdoc` calls, relative to `directory`.

    Yields:
        Each function that the package's `__init__.py` lists. Nothing if `script` does not exist.
    """
    if not (directory / script).is_file():
        return
    init_source = (directory / "__init__.py").read_text(encoding="utf-8")
    listed_names = set(re.findall(r"(?m)^ +([a-z]\w*)(?:,$| +--)", init_source))
    for node in _parse_file(directory / script).body:
        match node:
            case ast.Expr(
                ast.Call(
                    ast.Name("add_newdoc"), [*_, ast.Constant(str(name)), ast.Constant(str(text))]
                )
            ) if name in listed_names:
                docstring = inspect.cleandoc(text)
                yield Definition(f"{module_name}.{name}", module_name, "built-in", docstring)


def _choose_public_name(
    symbol: _Symbol, aliases: list[tuple[str, str]], loader: _ModuleLoader
) -> tuple[str, str]:
    """Choose among (module, name) pairs: the owning module, the original name, the shortest."""

    def get_sort_key(alias: tuple[str, str]) -> tuple[bool, bool, int, int, str]:
        module_name, name = alias
        is_foreign = not symbol.belongs_to(module_name)
        is_renamed = name != symbol.name
        return is_foreign, is_renamed, module_name.count("."), len(module_name), module_name

    module_name, name = min(aliases, key=get_sort_key)
    package_name = module_name.rpartition(".")[0]
    package = loader.load_module(package_name) if package_name else _Module()
    is_lazy_export = name in (package.exported_names or ()) and name not in package.symbols
    if is_lazy_export and symbol.kind == "class":
        module_name = package_name
    return _MODULE_ALIASES.get(module_name, module_name), name


def _iter_public_modules(directory: Path, names: Iterable[str], prefix: str = "") -> Iterator[str]:
    for name in names:
        if name.startswith("_") or name in _EXCLUDED_MODULES:
            continue
        if (directory / name / "__init__.py").is_file():
            yield prefix + name
            child_names = sorted({path.stem for path in (directory / name).iterdir()})
            yield from _iter_public_modules(directory / name, child_names, f"{prefix}{name}.")
        elif (directory / f"{name}.py").is_file():
            yield prefix + name


class _ModuleLoader:
    """Resolves imports between source files as the interpreter would, without executing them."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._modules: dict[str, _Module] = {}

    def load_module(self, name: str) -> _Module:
        """Return the module `name`, which is empty if it has no Python source."""
        if name not in self._modules:
            self._modules[name] = _Module()  # a circular import sees it partially initialized
            path = self._root.joinpath(*name.split("."))
            if (path / "__init__.py").is_file():
                self._analyze_file(path / "__init__.py", name, package_name=name)
            elif path.with_suffix(".py").is_file():
                self._analyze_file(path.with_suffix(".py"), name, name.rpartition(".")[0])
        return self._modules[name]

    def _analyze_file(self, path: Path, module_name: str, package_name: str) -> None:
        tree = _parse_file(path)
        module = self._modules[module_name]
        symbols = module.symbols
        module.docstring = ast.get_docstring(tree) or ""
        statements = list(_iter_statements(tree.body))
        module.has_all, module.exported_names = _parse_exports(statements)
        for node in statements:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                    symbols[node.name] = _create_symbol(node, module_name, module)
                    module.imported_names.discard(node.name)
                case ast.Delete(targets):
                    for target in targets:
                        symbols.pop(ast.unparse(target), None)
                case ast.ImportFrom():
                    self._resolve_import(node, package_name, module)
                    if module_name != package_name:  # an import in __init__.py is a re-export
                        module.imported_names.update(
                            alias.asname or alias.name for alias in node.names
                        )
                case ast.Assign([ast.Name(name)], ast.Name(original)) if original in symbols:
                    symbols[name] = symbols[original]
                case ast.Assign([ast.Name(name)], ast.Call(ast.Name(class_name))) if (
                    class_name == f"{name}_gen" and class_name in symbols
                ):  # SciPy documents each distribution on an internal class
                    docstring = symbols.pop(class_name).docstring
                    symbols[name] = _Symbol("distribution", docstring, module_name, name)

    def _resolve_import(self, node: ast.ImportFrom, package_name: str, module: _Module) -> None:
        package_parts = package_name.split(".")
        base_parts = package_parts[: len(package_parts) - node.level + 1] if node.level else []
        source_name = ".".join(filter(None, [*base_parts, node.module]))
        if package_name and source_name.partition(".")[0] != package_parts[0]:
            return  # from another library
        source = self.load_module(source_name)
        for alias in node.names:
            if alias.name == "*":
                module.symbols.update(source.get_public_symbols())
            elif symbol := source.symbols.get(alias.name):
                module.symbols[alias.asname or alias.name] = symbol


def _iter_statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Flatten top-level `if` and `try`. The first branch comes last, so its definitions win."""
    for node in body:
        if isinstance(node, ast.If | ast.Try):
            yield from _iter_statements(node.orelse + node.body)
        else:
            yield node


def _parse_exports(statements: list[ast.stmt]) -> tuple[bool, set[str] | None]:
    """Return whether there is an `__all__`, and its names if they are all literals."""
    names: set[str] | None = None
    for node in statements:
        match node:
            case (
                ast.Assign([ast.Name("__all__")], value)
                | ast.AugAssign(ast.Name("__all__"), _, value)
                | ast.Expr(ast.Call(ast.Attribute(ast.Name("__all__"), "extend"), [value]))
            ):
                try:
                    names = {*(names or ()), *ast.literal_eval(value)}
                except ValueError:
                    return True, None
    return names is not None, names


def _create_symbol(
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, module_name: str, module: _Module
) -> _Symbol:
    kind = "class" if isinstance(node, ast.ClassDef) else "function"
    symbol = _Symbol(kind, ast.get_docstring(node) or "", module_name, node.name)
    if not isinstance(node, ast.ClassDef):
        return symbol
    for base in node.bases:  # the methods of a private base class have no other public name
        if isinstance(base, ast.Name) and base.id.startswith("_") and base.id in module.symbols:
            symbol.members.update(module.symbols[base.id].members)
    for member in node.body:
        if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef) and (
            docstring := ast.get_docstring(member)
        ):
            decorators = map(ast.unparse, member.decorator_list)
            kind = "property" if any("property" in text for text in decorators) else "method"
            symbol.members[member.name] = _Symbol(kind, docstring, module_name, member.name)
    return symbol


def _parse_file(path: Path) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):  # invalid escape sequences in third-party code
        return ast.parse(path.read_bytes())
