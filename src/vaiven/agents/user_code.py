"""Loads and calls the operator's Python code."""

import asyncio
import contextvars
import hashlib
import inspect
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from importlib import import_module, util
from pathlib import Path
from types import ModuleType
from typing import Any

from vaiven.core.errors import SettingsError

# A dedicated pool, so that the server's file I/O cannot queue behind a hung tool.
_TOOL_EXECUTOR = ThreadPoolExecutor(64, "tool")


def load_object(reference: object, base_directory: Path) -> Any:
    """Import `reference`, `file.py:name` or `module:name`. A non-string is returned unchanged."""
    if not isinstance(reference, str):
        return reference
    source, _, name = reference.rpartition(":")
    path = (
        (base_directory / Path(source).expanduser()).resolve() if source.endswith(".py") else None
    )
    if path and not path.is_file():
        raise SettingsError(f"there is no file {path}")
    # Append, so that sibling modules are importable but cannot shadow a library.
    if (import_directory := str(path.parent if path else base_directory)) not in sys.path:
        sys.path.append(import_directory)
    try:
        module = _load_module(path) if path else import_module(source)
    except (Exception, SystemExit) as error:
        raise SettingsError(f"importing {source} raised {type(error).__name__}: {error}") from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        raise SettingsError(f'{source} defines no "{name}"') from None


async def call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function`, in a worker thread if it is synchronous."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    bound_call = partial(contextvars.copy_context().run, function, *args, **kwargs)
    result = await asyncio.get_running_loop().run_in_executor(_TOOL_EXECUTOR, bound_call)
    return await result if inspect.isawaitable(result) else result


def _load_module(path: Path) -> ModuleType:
    """Import `path` once, so that its functions share module state."""
    name = f"{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
