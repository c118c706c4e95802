"""Finding the user's app from its name."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from jitney.app import App
from jitney.definition import settings_app_name
from jitney_core.errors import SettingsError, nearest
from jitney_core.settings import Settings
from jitney_core.settings.root import SETTINGS_APP

_FORMS = "Write module:attribute, or the path of a .py file."


def load_app(spec: str) -> App:
    """Import `module`, `module:attribute`, `file.py` or `file.py:attribute`. Errors in the user's code pass through."""
    if spec == SETTINGS_APP:
        return App(settings_app_name())
    source, _, attribute = spec.strip().rpartition(":")
    if not (source and attribute.isidentifier()):
        source, attribute = spec.strip(), ""
    module = _import_file(Path(source).expanduser()) if source.endswith(".py") else _import_module(source)
    apps = {name: value for name, value in vars(module).items() if isinstance(value, App)}
    if attribute and attribute not in apps:
        raise SettingsError(f"{source} has no App called {attribute!r}. {nearest(attribute, apps)}")
    if not apps:
        raise SettingsError(f'{source} holds no App. Declare one with: app = jitney.App("name")')
    if app := apps.get(attribute or "app"):
        return app
    if len(set(apps.values())) > 1:
        raise SettingsError(f"{source} holds several apps: {', '.join(apps)}. Name one, as in {source}:{min(apps)}.")
    return next(iter(apps.values()))


def app_of(settings: Settings) -> App | None:
    """The app that the settings name. Tools in the settings make one by themselves."""
    spec = settings.app or (SETTINGS_APP if settings.tools.has_sources else None)
    return load_app(spec) if spec else None


def app_to_run(settings: Settings) -> App:
    if (app := app_of(settings)) is None:
        raise SettingsError('There is no app to run. Give --app, or put app = "your_app.py" in jitney.toml.')
    return app


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise SettingsError(f"{name!r} names no app. {_FORMS}")
    _search(Path.cwd())  # An installed command does not look there by itself.
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # The module is there, and something that it imports is not.
        raise SettingsError(f"There is no module {name!r} in {Path.cwd()} or installed. {_FORMS}") from None


def _import_file(written: Path) -> ModuleType:
    if not written.is_file():
        raise SettingsError(f"There is no file {written.absolute()}. {_FORMS}")
    path = written.resolve()
    top = path
    while (top.parent / "__init__.py").is_file():  # Within its package, so that relative imports work.
        top = top.parent
    _search(top.parent)
    name = ".".join(path.relative_to(top.parent).with_suffix("").parts).removesuffix(".__init__")
    if _resolves_to(name, path):
        return importlib.import_module(name)
    # Its name is taken, as `queue.py`'s is, or cannot be imported, as `app.v2.py`'s cannot.
    spec = importlib.util.spec_from_file_location(f"jitney_app_{path.stem.replace('.', '_')}", path)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _resolves_to(name: str, path: Path) -> bool:
    try:
        spec = importlib.util.find_spec(name)
    except (ModuleNotFoundError, ValueError):
        return False
    return bool(spec and spec.origin and Path(spec.origin).resolve() == path)


def _search(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
