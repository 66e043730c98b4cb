"""Hashes a named call, in a way that another run of the script repeats.

A pickle will not do: it holds line numbers and random ids, orders sets by chance, and has only the
name of a function that can be imported. This hashes values by content, and the user's own functions
and classes by their code and by the globals and modules that they name.
Installed ones count by name."""
from __future__ import annotations

import concurrent.futures
import copyreg
import dis
import functools
import hashlib
import importlib.machinery
import os
import sys
import sysconfig
import types
from typing import Any, Iterable, Mapping

import cloudpickle  # type: ignore

from ._packing import names_in

# What Python adds to a class by itself, some of it only once the class has been used.
_BOOKKEEPING = frozenset({"__dict__", "__weakref__", "__module__", "__doc__", "__slotnames__",
                          "__firstlineno__", "_abc_impl", "_value2member_map_"})


@functools.lru_cache(maxsize=None)
def _is_users_file(path: str) -> bool:
    return (path.endswith(".py") and not path.startswith(sysconfig.get_paths()["stdlib"] + os.sep)
            and "site-packages" not in path and "dist-packages" not in path
            and not path.startswith(os.path.dirname(__file__) + os.sep))


def _is_users_own(module: str | None) -> bool:
    return (module not in sys.modules or module == "__main__"
            or _is_users_file(getattr(sys.modules[module or ""], "__file__", None) or ""))


@functools.lru_cache(maxsize=1024)
def _imports_in(code: types.CodeType, package: str) -> list[str]:
    """Has all that may name a module, as absolute names."""
    names: list[str] = []
    constants: list[Any] = []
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


def _add_imported(code: types.CodeType, package: str, found: dict[str, Any]) -> dict[str, Any]:
    """Adds the code of the user's modules that `code` imports, without importing them here."""
    for name in _imports_in(code, package):
        search, parts = None, name.split(".")
        for depth in range(1, len(parts) + 1):
            spec = importlib.machinery.PathFinder.find_spec(".".join(parts[:depth]), search)
            if spec and spec.origin and spec.name not in found and _is_users_file(spec.origin):
                with open(spec.origin, "rb") as file:
                    found[spec.name] = compile(file.read(), spec.origin, "exec", dont_inherit=True)
                _add_imported(found[spec.name], spec.parent or "", found)
            if not spec or not spec.submodule_search_locations:
                break
            search = list(spec.submodule_search_locations)
    return found


def _code_parts(code: types.CodeType) -> list[Any]:
    return [code.co_code, code.co_consts, code.co_names, code.co_varnames, code.co_freevars,
            code.co_argcount, code.co_kwonlyargcount, code.co_flags,
            getattr(code, "co_exceptiontable", None)]


def _cell_value(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _function_parts(function: types.FunctionType) -> list[Any]:
    parts = [function.__qualname__, function.__code__, function.__defaults__,
             function.__kwdefaults__, [_cell_value(cell) for cell in function.__closure__ or ()]]
    if not _is_users_own(function.__globals__.get("__name__")):
        return [function.__module__, *parts]
    names = sorted(set(names_in(function.__code__)))
    scopes = [function.__globals__]
    parts.append(_add_imported(function.__code__, scopes[0].get("__package__") or "", {}))
    for scope in scopes:
        for name in filter(scope.__contains__, names):
            value = scope[name]
            parts += name, value
            if (isinstance(value, types.ModuleType) and _is_users_own(value.__name__)
                    and not any(vars(value) is known for known in scopes)):
                scopes.append(vars(value))
    return [function.__dict__, *parts]


def _class_parts(kind: type) -> list[Any]:
    if not _is_users_own(kind.__module__):
        return [kind.__module__, kind.__qualname__]
    return [kind.__qualname__, kind.__bases__,
            [pair for pair in vars(kind).items() if pair[0] not in _BOOKKEEPING]]


def _reduced(item: Any) -> list[Any]:
    reducer = copyreg.dispatch_table.get(type(item))
    try:
        parts = reducer(item) if reducer else item.__reduce_ex__(4)
    except Exception:
        try:
            return [cloudpickle.dumps(item)]
        except Exception:  # such as a lock in an imported module, which is not sent at all
            return []
    if isinstance(parts, str):
        return [parts, getattr(item, "__wrapped__", None)]
    return [*parts[:3], *(list(more or ()) for more in parts[3:5])]


class _Hasher:
    def __init__(self, inputs: Mapping[Any, int]) -> None:
        self.inputs = inputs
        self.known: dict[int, tuple[Any, bytes]] = {}

    def parts_of(self, item: Any) -> Iterable[Any]:
        kind = type(item)
        if kind is list or kind is tuple:
            return list(item)
        if kind is dict or kind is types.MappingProxyType:
            return [each for pair in item.items() for each in pair]
        if isinstance(item, (set, frozenset)):
            return [*sorted(map(self.digest, item)), getattr(item, "__dict__", None)]
        if kind is types.FunctionType:
            return _function_parts(item)
        if kind is types.CodeType:
            return _code_parts(item)
        if kind is types.MethodType:
            return item.__func__, item.__self__
        if isinstance(item, type):
            return _class_parts(item)
        if isinstance(item, types.ModuleType):
            return [item.__name__]
        if isinstance(item, (staticmethod, classmethod)):
            return [item.__func__]
        if isinstance(item, property):
            return item.fget, item.fset, item.fdel
        if isinstance(item, functools.cached_property):
            return [item.func]
        if isinstance(item, concurrent.futures.Future):
            return [self.inputs.get(item)]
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


def stamp_of(value: Any, inputs: Mapping[Any, int]) -> str:
    """A future counts by its place in `inputs`."""
    return _Hasher(inputs).digest(value).hex()[:32]
