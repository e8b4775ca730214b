"""Plans a function in a Python file, for arguments that are written on the command line or that the file passes."""

from __future__ import annotations

import ast
import contextlib
import inspect
import pathlib
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from types import FrameType, ModuleType
from typing import Any

import thor
from thor import _nest, _thor
from thor._array.stand_in import original
from thor._array.weak_float import WeakFloat
from thor._inspect.words import printable

_SHORT_DTYPES = {"f": "float", "bf": "bfloat", "i": "int", "u": "uint", "c": "complex"}
_SYNTAX = "Write an array as 'float32[8192,1024]', and anything else as in Python: 3, 0.5, True, axis=-1."


class _Called(BaseException):
    """Stops the file at its first call of the function."""

    def __init__(self, values: dict[str, Any]) -> None:
        self.values = values


def plans(path: str, name: str, words: Sequence[str], targets: Sequence[str]) -> list[_thor.Plan]:
    args, kwargs = _parse(words)
    with _as_script(path):
        module, passed = _run(path, pathlib.Path(path).stem, None if words else name)
        function = _find(module, path, name)
        if not words and passed is None and _misfit(function, args, kwargs) and _has_main(path):
            print(f"thor explain: running {path} up to its first call of {name}, for the shapes", file=sys.stderr)
            script, passed = _run(path, "__main__", name)
            function = function if passed is None else _find(script, path, name)
        if passed is not None:
            signature = inspect.signature(function)
            bound = inspect.BoundArguments(signature, {key: passed[key] for key in signature.parameters})
            args, kwargs = list(bound.args), bound.kwargs
        if misfit := _misfit(function, args, kwargs):
            raise ValueError(f"{name}: {misfit}. {_SYNTAX} For example:\n  {_example(function, path, name)}")
        jitted = function if hasattr(function, "plan") else thor.jit(function)
        return [jitted.plan(*args, target=target, **kwargs) for target in targets]


@contextlib.contextmanager
def _as_script(path: str) -> Iterator[None]:
    """The file finds its neighbours, sees no options, and cannot print into the plan."""
    search, argv = sys.path[:], sys.argv
    sys.path.insert(0, str(pathlib.Path(path).resolve().parent))
    sys.argv = [path]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.path[:], sys.argv = search, argv


def _has_main(path: str) -> bool:
    return b"__main__" in pathlib.Path(path).read_bytes()


def _run(path: str, module_name: str, watched: str | None) -> tuple[ModuleType, dict[str, Any] | None]:
    """Runs the file, up to its first call of the function `watched`. Gives that call's arguments, if it came."""
    try:
        code = compile(pathlib.Path(path).read_bytes(), path, "exec", dont_inherit=True)
    except OSError as error:
        raise ValueError(f"cannot read {printable(path)}: {error.strerror}.") from None
    module = ModuleType(module_name)
    module.__file__ = path

    def watch(frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code.co_filename == path:
            function = inspect.unwrap(vars(module).get(watched or "", _run))
            if getattr(function, "__code__", None) is frame.f_code:
                raise _Called(_nest.map_leaves(_outline, dict(frame.f_locals)))

    sys.modules.setdefault(module_name, module)  # Dataclasses look their module up.
    profiler = sys.getprofile()
    sys.setprofile(watch if watched else profiler)
    try:
        with contextlib.suppress(SystemExit):
            exec(code, vars(module))
    except _Called as call:
        return module, call.values
    finally:
        sys.setprofile(profiler)
        if sys.modules.get(module_name) is module:
            del sys.modules[module_name]
    return module, None


def _outline(value: Any) -> Any:
    """What can be passed again, for a value inside a trace."""
    value = original(value)
    if type(value) is WeakFloat:
        return value.pin()
    return thor.spec(value.shape, value.dtype) if type(value) is thor.Tensor else value


def _find(module: ModuleType, path: str, name: str) -> Any:
    function: Any = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if callable(function):
        return function
    own = [key for key, x in vars(module).items() if callable(x) and getattr(x, "__module__", "") == module.__name__]
    problem = f"{path} has no function {name!r}" if name else f"name a function, as in {path}:{(own or ['f'])[0]}"
    raise ValueError(f"{problem}. It has {', '.join(own) or 'none'}.")


def _misfit(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> str | None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return None


def _example(function: Any, path: str, name: str) -> str:
    required = [
        f"{parameter.name}=" * (parameter.kind is not parameter.POSITIONAL_ONLY) + "float32[1024,1024]"
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]
    return shlex.join(["thor", "explain", f"{path}:{name}", *required])


def _parse(words: Sequence[str]) -> tuple[list[Any], dict[str, Any]]:
    args: list[Any] = []
    kwargs: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        is_named = bool(equals) and name.isidentifier()
        try:
            source = re.sub(r"(?<=\w)\[\s*\]", "[()]", text if is_named else word)
            value = _value(ast.parse(source.strip(), mode="eval").body)
        except (SyntaxError, TypeError, ValueError):
            raise ValueError(f"cannot read the argument {word!r}. {_SYNTAX}") from None
        if is_named:
            kwargs[name] = value
        else:
            args.append(value)
    return args, kwargs


def _value(tree: ast.expr | None) -> Any:
    """Nothing is evaluated. A bare word is a string."""
    match tree:
        case ast.Subscript(value=ast.Name(id=dtype), slice=shape):
            short = re.fullmatch(r"(f|bf|i|u|c)(\d+)", dtype)
            dtype = _SHORT_DTYPES[short[1]] + short[2] if short else dtype
            return thor.spec(ast.literal_eval(shape), dtype)
        case ast.Tuple(elts=items):
            return tuple(map(_value, items))
        case ast.List(elts=items):
            return list(map(_value, items))
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_value, keys), map(_value, values), strict=True))
        case ast.Name(id=word):
            return word
    return ast.literal_eval(tree or "")
