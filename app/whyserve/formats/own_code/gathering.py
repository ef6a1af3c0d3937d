"""Follow a model's imports through the user's own modules, and collect their files."""

import dis
import importlib.util
import inspect
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType
from typing import Any

from whyserve.formats.own_code.named import MAX_CODE_BYTES, Files
from whyserve.formats.own_code.ownership import find_module, is_own, place_of, root_of, top_of


class OwnModules:
    """The modules that a model reaches, with those that were named for it."""

    def __init__(self, named: Files) -> None:
        self.found: dict[str, ModuleSpec] = {}
        self._named = named
        self._named_tops = {Path(file.parts[0]).stem for file in named if file.suffix == ".py"}
        self._roots: list[Path] = []

    def add(self, name: str) -> bool:
        """Note a module if it is the user's own, and say whether it is."""
        if name in self.found:
            return True
        spec = None if name == "__main__" else find_module(name, self._roots)
        if spec is None or (place := place_of(spec)) is None:
            return False
        if not is_own(spec) and top_of(name) not in self._named_tops:
            return False
        self.found[name] = spec
        self._roots.append(root_of(name, place))
        return True

    def add_imports(self, code: CodeType, package: str | None) -> bool:
        """Note what some code imports when it runs, and say whether any is the user's own."""
        return sum(map(self.add, _imports(code, package))) > 0

    def copy_to(self, folder: Path) -> None:
        files, read = dict(self._named), set[str]()
        for file in self._named:
            if file.suffix == ".py":
                self.add(".".join(file.with_suffix("").parts).removesuffix(".__init__"))
        while unread := self.found.keys() - read:
            read.add(name := min(unread))
            self.add(name.rpartition(".")[0] or name)
            files |= self._read(name, self.found[name])
        folder.mkdir()
        for target, file in files.items():
            (folder / target).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / target)

    def _read(self, name: str, spec: ModuleSpec) -> Files:
        if not spec.has_location or not (file := Path(spec.origin or "").absolute()).is_file():
            return {}
        target = Path(*name.split("."))
        if file.stem == "__init__":
            target /= file.name
        else:
            target = target.with_suffix("".join(file.suffixes))
        files = {target: file}
        if file.suffix == ".py":
            with suppress(SyntaxError):  # importing it will say so, if the model does
                code = compile(file.read_bytes(), file, "exec", dont_inherit=True)
                self.add_imports(code, spec.parent)
                files |= {target.parent / at: file.parent / at for at in _beside(file, code)}
        return files


def looks_beside_itself(maker: Any) -> bool:
    """Whether a function or class holds a path that its module made from `__file__`."""
    if inspect.isfunction(maker):
        names = {name for part in _nested(maker.__code__) for name in part.co_names}
        held = [*map(maker.__globals__.get, names), *(maker.__defaults__ or ())]
    else:
        held = list(vars(maker).values())
    if not (file := getattr(sys.modules.get(maker.__module__), "__file__", None)):
        return False
    root = root_of(maker.__module__, Path(file).absolute())
    paths = (Path(value) for value in held if isinstance(value, str | Path))
    return any(path.is_relative_to(root) for path in paths) and _mentions_its_file(Path(file))


def _mentions_its_file(file: Path) -> bool:
    return file.is_file() and b"__file__" in file.read_bytes()


def _reads_its_folder(code: CodeType) -> bool:
    return any("__file__" in part.co_names for part in _nested(code))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _texts(code: CodeType) -> set[str]:
    return {text for part in _nested(code) for text in part.co_consts if isinstance(text, str)}


def _imports(code: CodeType, package: str | None) -> Iterator[str]:
    """Every name that may be a module: `from a import b` gives a and a.b."""
    for part in _nested(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):  # a relative import that leads nowhere
                    name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                    yield from [name, *(f"{name}.{member}" for member in members.argval or ())]
        if not {"import_module", "__import__"}.isdisjoint(part.co_names):
            yield from _texts(part)


def _beside(file: Path, code: CodeType) -> Iterator[Path]:
    """The data files that a module finds from its own place, and names in so many words."""
    if not _reads_its_folder(code):
        return
    names = [Path(text) for text in _texts(code) if len(text) < 100 and text.isprintable()]
    names = [n for n in names if not n.is_absolute() and not any(p[0] == "." for p in n.parts)]
    for folder in {Path(), *(name for name in names if (file.parent / name).is_dir())}:
        for name in names:
            found = file.parent / folder / name
            if found.is_file() and found.stat().st_size <= MAX_CODE_BYTES:
                yield folder / name
