"""Read the configuration file. Every error is one line: file, line, cause and cure."""

import difflib
import functools
import os
from collections.abc import Iterator
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from agent.config import quantities
from agent.config.fields import Section
from agent.config.schema import Config
from probes.text import UnreadableFile, printable, read_bytes

DEFAULT_PATH = "/etc/storage-proximity/config.yaml"
MAX_DEPTH, MAX_VALUES, MAX_LENGTH = 8, 5000, 4096
Key = tuple[str | int, ...]


class ConfigError(Exception):
    """A config or values file cannot be used. The message names the file, the line and the cure."""


class _Document:
    """Builds plain values from YAML's events, which keeps line numbers and stops early on absurd input.

    Scalars stay text, so that a host called `no` or `010` is not taken for a boolean or a number.
    """

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.lines: dict[Key, int] = {}
        self._anchors: dict[str, Any] = {}
        self._events: Iterator[Any] = yaml.parse(text, Loader=yaml.SafeLoader)
        self.value: Any = None
        try:
            for event in self._events:
                if isinstance(event, yaml.NodeEvent) and self.value is None:
                    self.value = self._build(event, ())
                elif isinstance(event, yaml.NodeEvent) and getattr(event, "value", None) != "":
                    raise self._error(event, "a second YAML document begins; remove the `---` above it")
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cures = {"'\\t'": "indent with spaces, not tabs", "'`'": "remove the ``` lines"}
            cure = next(
                (c for sign, c in cures.items() if sign in str(error.problem)), "check quotes and indentation"
            )
            raise ConfigError(f"{path}:{line}: not valid YAML ({error.problem}); {cure}") from error
        except (OverflowError, ValueError) as error:  # PyYAML's, for an escape such as \UFFFFFFFF
            line = max(self.lines.values(), default=1)
            cure = "write the character itself, or put the text in single quotes"
            raise ConfigError(f"{path}:{line}: a backslash escape names no character; {cure}") from error
        except yaml.reader.ReaderError as error:
            raise ConfigError(not_plain_text(path, text.encode(errors="replace"), error)) from None

    def _error(self, event: Any, message: str) -> ConfigError:
        return ConfigError(f"{self.path}:{_line(event)}: {message}")

    def _build(self, event: Any, key: Key) -> Any:
        self.lines.setdefault(key, _line(event))
        if len(key) > MAX_DEPTH or len(self.lines) > MAX_VALUES:
            raise self._error(event, "far more nested or longer than any config; is this the right file?")
        value: Any
        if isinstance(event, yaml.ScalarEvent) and len(event.value) > MAX_LENGTH:
            raise self._error(event, f"a value has over {MAX_LENGTH} characters; is this the right file?")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, "an alias can only repeat an earlier single value; write it out")
            return self._anchors[event.anchor]
        if isinstance(event, yaml.ScalarEvent):
            value = None if event.style is None and event.value in ("", "~", "null") else event.value
            self._anchors[event.anchor or ""] = value
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._build(item, (*key, n)) for n, item in enumerate(self._until_end())]
        else:
            value = self._mapping(key)
        return value

    def _mapping(self, key: Key) -> dict[str, Any]:
        mapping = {}
        for event in self._until_end():
            if not isinstance(event, yaml.ScalarEvent) or len(event.value) > MAX_LENGTH:
                raise self._error(event, "a key must be a plain word")
            child = (*key, event.value)
            if child in self.lines:
                first = self.lines[child]
                raise self._error(event, f"{_dotted(child)} is already set on line {first}; keep one")
            self.lines[child] = _line(event)
            # A key with nothing after it, as when its lines are commented out, keeps its default.
            if (value := self._build(next(self._events), child)) is not None:
                mapping[event.value] = value
            elif _dotted(child) not in known_keys(sections=True):
                mapping[event.value] = None
        return mapping

    def _until_end(self) -> Iterator[Any]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _dotted(key: Key) -> str:
    return printable(".".join(part for part in key if isinstance(part, str)), 80)


def known_keys(
    sections: bool = False, model: type[BaseModel] = Config, prefix: str = ""
) -> dict[str, FieldInfo]:
    keys = {}
    for name, field in model.model_fields.items():
        key, kind = f"{prefix}{field.alias or name}", field.annotation
        nested = kind if isinstance(kind, type) and issubclass(kind, Section) else None
        if sections or not nested:
            keys[key] = field
        if nested:
            keys |= known_keys(sections, nested, f"{key}.")
    return keys


def _explain(problem: Any) -> str:
    key = _dotted(problem["loc"])
    match problem["type"]:
        case "extra_forbidden" | "missing" | "model_type" if key.partition(".")[0] == "pools":
            return "each entry of pools needs name, pool and storageClasses, and takes no other key"
        case "extra_forbidden":
            keys, last = known_keys(sections=True), key.rpartition(".")[2].lower()
            misplaced = [known for known in keys if known.rpartition(".")[2].lower() == last]
            nearest = difflib.get_close_matches(key, misplaced or keys, n=1, cutoff=0)[0]
            return f"unknown key {key}; the nearest known key is {nearest}"
        case "value_error":
            return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
        case "model_type":
            return f"{key or 'the file'} must hold `key: value` lines, as in docs/configuration.md"
        case "tuple_type":
            return f"{key} must be a list; write it like [one, two]"
        case "bool_parsing" | "bool_type":
            return f"{key} must be true or false"
        case "string_type":
            return f"{key} must be a single value, not a list or section"
    return f"{key}: {problem['msg'].replace('Input should', 'it must')}"


def load(path: str | None) -> Config:
    """Without a path, the default file if there is one, and otherwise the defaults."""
    if path is None:
        if not os.path.exists(DEFAULT_PATH):
            return Config()
        path = DEFAULT_PATH
    try:
        data = read_bytes(path)
    except UnreadableFile as error:
        raise ConfigError(f"{error}; pass --config the right YAML file") from error
    try:
        # YAML's own reader knows the byte-order marks, and ends the text with a null character.
        text = yaml.reader.Reader(data).prefix(len(data)).removesuffix("\0")
    except yaml.reader.ReaderError as error:
        raise ConfigError(not_plain_text(path, data, error)) from None
    return parse(text, path)


def not_plain_text(path: str, data: bytes, error: yaml.reader.ReaderError) -> str:
    """The message for a YAML file that has a control character, or is in a legacy code page."""
    line = data.count(b"\n", 0, error.position) + 1
    problem = "it has a control character" if error.encoding == "unicode" else "it is not UTF-8"
    return f"{path}:{line}: {problem}; save it as plain UTF-8 text"


def parse(text: str, path: str) -> Config:
    document = _Document(path, text.replace("\N{NO-BREAK SPACE}", " "))
    try:
        return Config.model_validate(document.value or {})
    except ValidationError as error:
        problem = error.errors()[0]
        place = problem["loc"]
        while place and place not in document.lines:
            place = place[:-1]
        raise ConfigError(printable(f"{path}:{document.lines.get(place, 1)}: {_explain(problem)}")) from None


def effective(config: Config) -> dict[str, Any]:
    """Every key with the value in force, as a document that reads back to the same config."""
    document = config.model_dump(mode="json", by_alias=True)
    for key, field in known_keys().items():
        *sections, last = key.split(".")
        section = functools.reduce(dict.__getitem__, sections, document)
        for validator in field.metadata:
            if show := quantities.SHOW.get(validator.func):
                section[last] = show(section[last])
    return document
