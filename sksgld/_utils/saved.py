"""Typed objects to plain data and back, so that a saved model names no private class."""

from dataclasses import fields
from typing import Any, ClassVar

Plain = dict[str, Any]
_TAG = "__type__"


class Saved:
    """A frozen dataclass that a fitted model may hold.

    Its name and its fields are part of the saved format; the file that it lives in is not. Reading
    fills no field from its default, so a retuned default never reaches a model that was saved.
    """

    _types: ClassVar[dict[str, Any]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        Saved._types.setdefault(cls.__name__, cls)


def tagged(name: str, /, **values: Any) -> Any:
    """Return the plain form of the `Saved` type of that name."""
    return {_TAG: name} | values


def type_name(plain: dict[str, Any]) -> str:
    """Return the name of the `Saved` type that has this plain form."""
    return plain[_TAG]


def to_plain(value: Any) -> Any:
    """Return built-in types and NumPy arrays. The arrays are shared, not copied."""
    if isinstance(value, Saved):
        names = [item.name for item in fields(value)]  # type: ignore[arg-type]
        return tagged(type(value).__name__, **{n: to_plain(getattr(value, n)) for n in names})
    if isinstance(value, dict):
        return {name: to_plain(item) for name, item in value.items()}
    return type(value)(map(to_plain, value)) if type(value) in (list, tuple) else value


def from_plain(value: Any) -> Any:
    """Undo `to_plain`."""
    if type(value) in (list, tuple):
        return type(value)(map(from_plain, value))
    if not isinstance(value, dict):
        return value
    values = {name: from_plain(item) for name, item in value.items() if name != _TAG}
    if _TAG not in value:
        return values
    kind = Saved._types[value[_TAG]]
    if odd := {item.name for item in fields(kind)}.symmetric_difference(values):
        raise ValueError(f"The saved model is damaged: its {value[_TAG]} differs in {sorted(odd)}.")
    return kind(**values)
