"""Store a live Python object so that a process without the user's own modules can load it."""

import inspect
import site
import sys
import sysconfig
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from whyserve.core.errors import InvalidInput, describe_exception

_INSTALLED = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


class _SelfContainedPickler(cloudpickle.Pickler):
    """Writes out the code of classes and functions that come from no installed package."""

    def __init__(self, file: Any) -> None:
        super().__init__(file)
        self.inlined: list[ModuleType] = []

    def reducer_override(self, obj: Any) -> Any:
        if inspect.isclass(obj) or inspect.isfunction(obj):
            module = sys.modules.get(obj.__module__)
            known = cloudpickle.list_registry_pickle_by_value()
            if module and module.__name__ not in known and _is_users_own(module):
                cloudpickle.register_pickle_by_value(module)
                self.inlined.append(module)
        return super().reducer_override(obj)


def _is_users_own(module: ModuleType) -> bool:
    file = getattr(module, "__file__", None) or ""
    ours = module.__name__.partition(".")[0] == "whyserve"
    return file.endswith(".py") and not ours and not file.startswith(_INSTALLED)


def dump_object(model: Any, path: Path) -> None:
    with path.open("wb") as file:
        pickler = _SelfContainedPickler(file)
        try:
            pickler.dump(model)
        except OSError:
            raise
        except Exception as error:
            raise InvalidInput(f"The model can't be saved. {describe_exception(error)}") from error
        finally:
            for module in pickler.inlined:
                cloudpickle.unregister_pickle_by_value(module)


def load_object(path: Path) -> Any:
    with path.open("rb") as file:
        return cloudpickle.load(file)
