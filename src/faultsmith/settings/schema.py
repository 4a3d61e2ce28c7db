"""Turn what Hydra composed into dataclasses, checking each value by its field's type.

OmegaConf's own structured configs know no ranges and no Literal, and would turn 1 into true.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, Union, get_args, get_origin, get_type_hints

from omegaconf import OmegaConf

from faultsmith.errors import InputError
from faultsmith.settings.rules import Rule

Kind = TypeVar("Kind", bound="Settings")
EXTRA = "extra"  # a field of this name takes the keys that no other field has


class SettingError(InputError):
    """A value breaks its field's rule. `complain` words that, given the key, which grows on the way out."""

    def __init__(self, key: str, complain: Callable[[str], str]) -> None:
        super().__init__(complain(key))
        self.key, self.complain = key, complain

    def __reduce__(self) -> tuple[Any, ...]:
        return InputError, self.args


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Checked whenever one is made: by `parse`, by its constructor, or by `dataclasses.replace`."""

    # A subclass is chosen for a mapping that has one of these values under each key.
    tags: ClassVar[dict[str, tuple[str, ...]]] = {}

    def __post_init__(self) -> None:
        for name, hint in _hints(type(self)).items():
            object.__setattr__(self, name, _convert(hint, getattr(self, name), name))

    @classmethod
    def parse(cls, given: Any) -> Self:
        """Build the subclass that fits a mapping best."""
        if isinstance(given, cls):
            return given
        given = dict(_container(given))
        kind = cls.variant(given)
        if missing := [name for name in _required(kind) if name not in given]:
            raise SettingError(missing[0], lambda key: f"give {key}=...")
        others = {key: given.pop(key) for key in list(given) if key not in _hints(kind) or key == EXTRA}
        if EXTRA in _hints(kind):
            given[EXTRA] = others
        elif unknown := [key for key in others if not kind.ignores(key)]:
            raise SettingError(unknown[0], lambda key: f"unknown setting {key!r}; --help lists them")
        return kind(**given)

    @classmethod
    def variant(cls, given: Mapping[str, Any]) -> type[Self]:
        """Choose among this class and those below it: by `tags`, and then by which keys are given."""

        def misfit(kind: type[Settings]) -> tuple[int, int]:
            tagged = sum(given.get(key) in values for key, values in kind.tags.items())
            return -tagged, len(given.keys() - _hints(kind).keys()) + len(set(_required(kind)) - given.keys())

        return min(cls.family(), key=misfit)

    @classmethod
    def family(cls) -> Iterator[type[Self]]:
        """Yield this class and all below it."""
        yield cls
        for kind in cls.__subclasses__():
            yield from kind.family()

    @classmethod
    def knows(cls, key: str) -> bool:
        """Whether this class, or one below it, has such a field."""
        return any(key in _hints(kind) for kind in cls.family())

    @classmethod
    def ignores(cls, key: str) -> bool:
        """Whether a key that is no field is dropped, and not refused."""
        return False

    def as_a(self, kind: type[Kind]) -> Kind:
        """Return these settings as the subclass that the caller needs."""
        if not isinstance(self, kind):
            raise InputError(f"{kind.__name__} is needed here, not {type(self).__name__}")
        return self

    def plain(self) -> dict[str, Any]:
        """Return primitives, as config.yaml and checkpoints hold them."""
        values = {name: _plain(getattr(self, name)) for name in _hints(type(self))}
        extra = values.pop(EXTRA, {})
        return values | extra


def leaves(settings: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every dotted key that does not hold a mapping, with its value."""
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from leaves(value, f"{key}.{name}" if key else str(name))
    else:
        yield key, settings


def _read_hints(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {name: hint for name, hint in hints.items() if ClassVar not in (hint, get_origin(hint))}


_hints: Callable[[type], dict[str, Any]] = cache(_read_hints)


def _required(kind: type[Settings]) -> list[str]:
    return [each.name for each in fields(kind) if each.default is each.default_factory is MISSING]


def _container(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value.plain() if isinstance(value, Settings) else value


def _convert(hint: Any, value: Any, key: str) -> Any:
    """Return `value` as a field of type `hint` holds it."""
    value, hint = _container(value), hint.__bound__ if isinstance(hint, TypeVar) else hint
    origin, parts = get_origin(hint), get_args(hint)

    def demand(holds: bool, wording: str) -> None:
        if not holds:
            raise SettingError(key, lambda key: f"{key} must be {wording.format(key)}, not {value!r}")

    if origin in (Union, UnionType):
        (other,) = (part for part in parts if part is not NoneType)
        return value if value is None else _convert(other, value, key)
    if origin is Annotated:
        value, rule = _convert(parts[0], value, key), parts[1]
        if not isinstance(rule, Rule):  # a TypedDict of the mapping's keys that have limits
            for name in (name for name in _hints(rule) if name in value):
                _convert(_hints(rule)[name], value[name], f"{key}.{name}")
            return value
        demand(rule.accepts(value), rule.wording)
        if rule.largest and value > rule.largest:
            raise SettingError(key, lambda key: f"{key}={value} is past the limit of {rule.largest:,}")
    elif origin is Literal and value not in parts:
        raise SettingError(key, lambda key: f"unknown {key} {value!r}; choose from {', '.join(parts)}")
    elif origin is list:
        demand(isinstance(value, list | tuple), "a list, as in {}=[A,B]")
        return [_convert(parts[0], item, f"{key}[{index}]") for index, item in enumerate(value)]
    elif origin is dict:
        demand(isinstance(value, Mapping), "given by name, as in {}.NAME=...")
        return {name: _convert(parts[1], item, f"{key}.{name}") for name, item in value.items()}
    elif hint is bool:
        demand(type(value) is bool, "true or false")
    elif hint is str:
        demand(isinstance(value, str) or type(value) is int, "a name")
        return str(value)
    elif isinstance(hint, type) and issubclass(hint, Settings):
        demand(isinstance(value, Mapping | hint), "given by name, as in {}.NAME=...")
        try:
            return hint.parse(value)
        except SettingError as error:
            raise SettingError(f"{key}.{error.key}", error.complain) from None
    return value
