"""Hashes a named call, in a way that another run of the script repeats.

A pickle will not do: it holds line numbers and random ids, orders sets by chance, and has only the
name of a function that can be imported. This hashes values by content, and the user's own functions
and classes by their code and by the globals and modules that they name.
Installed ones count by name."""
from __future__ import annotations

import concurrent.futures
import copyreg
import dis
import enum
import functools
import gc
import hashlib
import importlib.machinery
import os
import sys
import types
from typing import Any, Callable, Iterable, Mapping

from ._editions import import_time_ns, users_modules
from ._packing import Input, names_in
from ._replies import by_reference, dumps
from ._sources import is_users_file, version_of

# What Python adds to a class by itself, some of it only once the class has been used.
_BOOKKEEPING = frozenset({"__dict__", "__weakref__", "__module__", "__doc__", "__slotnames__",
                          "__firstlineno__", "_abc_impl", "_value2member_map_"})
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_READERS_OF_ARGV = frozenset({"argv", "parse_args", "parse_known_args"})


class _Source(str):
    """The path of a module that counts as a whole."""
    package = ""


def _is_users_own(module: str | None) -> bool:
    return (module not in sys.modules or module == "__main__"
            or is_users_file(getattr(sys.modules[module or ""], "__file__", None) or ""))


@functools.lru_cache(maxsize=1024)
def _imports_in(code: types.CodeType, package: str) -> list[str]:
    """Has all that may name a module, as absolute names."""
    names: list[str] = []
    constants: list[Any] = []
    if "import_module" in code.co_names or "__import__" in code.co_names:
        names += [each for each in code.co_consts
                  if isinstance(each, str) and all(map(str.isidentifier, each.split(".")))]
    for step in dis.get_instructions(code):
        if step.opname == "IMPORT_NAME":
            level, members = constants[-2:]
            parent = package.rsplit(".", level - 1)[0] if level else ""
            name = ".".join(filter(None, [parent, step.argval]))
            names += [name, *(f"{name}.{member}" for member in members or ())]
        elif step.opname.startswith("LOAD_"):
            constants.append(step.argval)
            if isinstance(step.argval, types.CodeType):
                names += _imports_in(step.argval, package)
    return names


@functools.lru_cache(maxsize=None)
def _source(path: str, package: str) -> _Source:
    """There is one object for each, so that modules that import each other are hashed once."""
    source = _Source(path)
    source.package = package
    return source


@functools.lru_cache(maxsize=1024)
def _content_of(path: str, version: Any) -> Any:
    with open(path, "rb") as file:
        if path.endswith(".py"):
            return compile(file.read(), path, "exec", dont_inherit=True)
        return hashlib.sha256(file.read()).digest()


def _modules_imported_by(code: types.CodeType, package: str) -> list[tuple[str, _Source]]:
    """Finds the user's modules that `code` imports, without importing them here."""
    found = []
    for name in _imports_in(code, package):
        search, parts = None, name.split(".")
        for depth in range(1, len(parts) + 1):
            spec = importlib.machinery.PathFinder.find_spec(".".join(parts[:depth]), search)
            if spec and spec.origin and is_users_file(spec.origin):
                found.append((spec.name, _source(spec.origin, spec.parent or "")))
            if not spec or not spec.submodule_search_locations:
                break
            search = list(spec.submodule_search_locations)
    return found


def _imported_by(code: types.CodeType, package: str) -> list[_Source]:
    return [source for _, source in _modules_imported_by(code, package)]


@functools.lru_cache(maxsize=1024)
def _needed_by(source: _Source, version: Any, module_count: int) -> list[tuple[str, _Source]]:
    try:
        content = _content_of(source, version) if source.endswith(".py") else None
    except (OSError, SyntaxError, ValueError):  # that is for an import to report
        return []
    return _modules_imported_by(content, source.package) if content else []


@functools.lru_cache(maxsize=1)
def _compiled_objects(module_count: int) -> dict[int, tuple[Any, str, _Source]]:
    """What the user's extension modules offer, by id. It counts by its name and their file."""
    return {id(value): (value, name, _source(scope["__file__"], ""))
            for scope in users_modules().values() if scope["__file__"].endswith(".so")
            for name, value in scope.items()
            if callable(value) and getattr(value, "__module__", None) in (
                None, scope["__name__"], scope["__name__"].rpartition(".")[2])}


def _module_parts(module: types.ModuleType) -> list[Any]:
    """For a module of which any part may be used."""
    if not _is_users_module(module):
        return [module.__name__]
    path = getattr(module, "__file__", None)
    return [module.__name__,
            _source(path, module.__package__ or "") if path and os.path.exists(path) else None,
            [each for each in vars(module).values() if _is_users_module(each)
             and each.__name__.startswith(module.__name__ + ".")]]


def _is_users_module(value: Any) -> bool:
    """A folder without an __init__.py is a package that has no file."""
    return isinstance(value, types.ModuleType) and (
        _is_users_own(value.__name__) or not getattr(value, "__file__", None) and any(
            is_users_file(f"{folder}/__init__.py") for folder in getattr(value, "__path__", ())))


@functools.lru_cache(maxsize=1024)
def _passed_on(code: types.CodeType) -> frozenset[str]:
    """The names whose values are used otherwise than for an attribute."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    names: set[str] = set()
    for step, following in zip(steps, steps[1:]):
        if isinstance(step.argval, types.CodeType):
            names |= _passed_on(step.argval)
        elif (step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", *_ATTRIBUTE_LOADS)
              and following.opname not in _ATTRIBUTE_LOADS):
            names.add(step.argval)
    return frozenset(names)


def _code_parts(code: types.CodeType) -> list[Any]:
    return [code.co_code, code.co_consts, code.co_names, code.co_varnames, code.co_freevars,
            code.co_argcount, code.co_kwonlyargcount, code.co_flags,
            getattr(code, "co_exceptiontable", None),
            None if _READERS_OF_ARGV.isdisjoint(code.co_names) else sys.argv[1:]]


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _function_parts(function: types.FunctionType, on_module: Callable[[str], None]) -> list[Any]:
    code, own = function.__code__, function.__globals__
    parts = [function.__qualname__, code, function.__defaults__, function.__kwdefaults__]
    cells = dict(zip(code.co_freevars, map(_cell_value, function.__closure__ or ())))
    if not _is_users_own(own.get("__name__")):
        return [function.__module__, cells, *parts]
    names = sorted({*names_in(code), *cells})
    parts.append(_imported_by(code, own.get("__package__") or ""))
    if ("globals" in names or "eval" in names) and own.get("__name__") != "__main__":
        parts.append(sys.modules.get(own.get("__name__", "")))
    scopes = [cells, own]
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            value = scope[name]
            if not _is_users_module(value):
                parts += name, value
                continue
            on_module(value.__name__)
            is_whole = name in _passed_on(code) or "__dict__" in names or str(
                getattr(value, "__file__", "")).endswith(".so")
            parts += name, value if is_whole else value.__name__
            if not any(vars(value) is known for known in scopes):
                scopes.append(vars(value))
    return [function.__dict__, *parts]


def _class_parts(kind: type) -> list[Any]:
    if not _is_users_own(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    return [kind.__qualname__, kind.__bases__, type(kind),
            [pair for pair in vars(kind).items() if pair[0] not in _BOOKKEEPING]]


def _own_state(item: Any) -> Any:
    """For an object that is pickled by its name, which says nothing of its content."""
    if not _is_users_own(type(item).__module__):
        return None
    return type(item), getattr(item, "__dict__", None)


def _reduced(item: Any) -> list[Any]:
    reducer = copyreg.dispatch_table.get(type(item))
    try:
        parts = by_reference(item) or (reducer(item) if reducer else item.__reduce_ex__(4))
    except Exception:
        try:
            return [dumps(item)]
        except Exception:  # such as a lock in an imported module, which is not sent at all
            return []
    if isinstance(parts, str):
        return [parts, getattr(item, "__wrapped__", None), _own_state(item)]
    return [*parts[:3], *(list(more or ()) for more in parts[3:5])]


class _Hasher:
    def __init__(self, inputs: Mapping[Any, Input]) -> None:
        self.inputs = inputs
        self.classes: list[type] = []  # the user's
        self.asks_for_subclasses = False
        self.sources: list[tuple[str, _Source]] = []  # with the names of their modules, if known
        self.compiled = _compiled_objects(len(sys.modules))
        self.known: dict[int, tuple[Any, bytes]] = {}

    def note_module(self, name: Any) -> None:
        module = sys.modules.get(name) if isinstance(name, str) and name != "__main__" else None
        if module and is_users_file(path := str(getattr(module, "__file__", ""))):
            self.sources.append((name, _source(path, module.__package__ or "")))

    def versions(self) -> tuple[dict[str, Any], list[Any]]:
        """Those of all files that a worker may import for what was hashed, and of those among
        them that the script may have in an older version."""
        versions: dict[str, Any] = {}
        outdated, seen = {}, set()
        pending = [(name, source, import_time_ns(name)) for name, source in self.sources]
        for entry in pending:
            if entry in seen:
                continue
            seen.add(entry)
            name, source, since_ns = entry
            version = versions[os.path.abspath(source)] = version_of(source)
            if version and name in sys.modules and os.stat(source).st_ctime_ns > since_ns:
                outdated[name] = version
            # A module keeps what it has taken from another, even if that one is reloaded.
            pending += [(other, its_source, min(since_ns, import_time_ns(other)))
                        for other, its_source in _needed_by(source, version, len(sys.modules))]
        return versions, sorted(outdated.items())

    def parts_of(self, item: Any) -> Iterable[Any]:
        kind = type(item)
        if id(item) in self.compiled:
            return self.compiled[id(item)][1:]
        if kind is list or kind is tuple:
            return list(item)
        if kind is dict or kind is types.MappingProxyType:
            return [each for pair in item.items() for each in pair]
        if isinstance(item, (set, frozenset)):
            return [*sorted(map(self.digest, item)), getattr(item, "__dict__", None)]
        if kind is types.FunctionType:
            self.note_module(item.__globals__.get("__name__"))
            return _function_parts(item, self.note_module)
        if kind is _Source:
            self.sources.append(("", item))
            content = _content_of(item, version_of(item))
            is_code = isinstance(content, types.CodeType)
            return content, _imported_by(content, item.package) if is_code else None
        if kind is types.CodeType:
            self.asks_for_subclasses |= "__subclasses__" in item.co_names
            return _code_parts(item)
        if kind.__name__ == "ufunc":  # only the collector shows the function of a `frompyfunc`
            return [*_reduced(item), item.nin, item.nout, item.identity,
                    *filter(callable, gc.get_referents(item))]
        if kind is types.MethodType:
            return item.__func__, item.__self__
        if isinstance(item, type):
            self.note_module(item.__module__)
            if _is_users_own(item.__module__):
                self.classes.append(item)
            return _class_parts(item)
        if isinstance(item, types.ModuleType):
            return _module_parts(item)
        if isinstance(item, (staticmethod, classmethod)):
            return [item.__func__]
        if isinstance(item, property):
            return item.fget, item.fset, item.fdel
        if isinstance(item, functools.cached_property):
            return [item.func]
        if isinstance(item, enum.Enum):
            return kind, item.name, item.value, _own_state(item)
        if isinstance(item, concurrent.futures.Future):
            return [self.inputs[item].place if item in self.inputs else None]
        if isinstance(item, concurrent.futures.Executor):
            return []
        return _reduced(item)

    def digest(self, item: Any) -> bytes:
        kind = type(item)
        hasher = hashlib.sha256(kind.__name__.encode() + b"\0")
        if kind is bytes or kind is bytearray:
            hasher.update(item)
        elif kind is int:
            hasher.update(hex(item).encode())
        elif kind in (str, float, complex, bool, type(None)):
            hasher.update(str(item).encode(errors="surrogatepass"))
        elif id(item) in self.known:
            return self.known[id(item)][1]
        else:
            # This stands for the item wherever it holds itself.
            self.known[id(item)] = item, str(len(self.known)).encode().ljust(32)
            for part in self.parts_of(item):
                hasher.update(self.digest(part))
            self.known[id(item)] = item, hasher.digest()
        return hasher.digest()


def stamp_of(value: Any, inputs: Mapping[Any, Input]) -> tuple[str, dict[str, Any]]:
    """Also returns the versions of the files that it holds for. A future counts by its place."""
    hasher = _Hasher(inputs)
    digest = hasher.digest(value)
    for kind in hasher.classes if hasher.asks_for_subclasses else ():  # the list grows meanwhile
        digest = hasher.digest((digest, type.__subclasses__(kind)))
    versions, outdated = hasher.versions()
    # A worker imports the file as it is now, whatever the script has in its memory.
    return hasher.digest((digest, outdated)).hex()[:32], versions
