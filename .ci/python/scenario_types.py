"""Writes the scenario format's types for the Python and Node packages, from its JSON Schema.

With --check it writes nothing, and exits 1 if they are out of date.
"""

import json
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Schema = dict[str, Any]

CRATE = Path(__file__).resolve().parents[2] / "fake-omp"
NOTICE = "The scenario format. `.ci/python/scenario_types.py` writes this from its JSON Schema."

# Keys that only `ompkit check`, `ompkit judge` or an editor reads.
UNPLAYED = ["$schema", "format", "shows", "source", "driver", "files", "run"]


@dataclass(frozen=True)
class Language:
    """How it spells a type."""

    scalars: dict[str, str]
    literal: str
    array: str
    mapping: str


PYTHON = Language(
    {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "any": "Any"},
    "Literal[{}]",
    "Sequence[{}]",
    "Mapping[str, {}]",
)
TYPESCRIPT = Language(
    {
        "string": "string",
        "integer": "number",
        "number": "number",
        "boolean": "boolean",
        "any": "unknown",
    },
    "{}",
    "ReadonlyArray<{}>",
    "Record<string, {}>",
)


class Tables:
    """The tables that a scenario can hold, each after those that it uses."""

    def __init__(self, root: Schema, language: Language) -> None:
        self.definitions, self.language = root["$defs"], language
        self.found: dict[str, tuple[Schema, dict[str, str]]] = {}
        self.spell(root, "Scenario")

    def spell(self, schema: Schema | bool, name: str) -> str:
        if not isinstance(schema, dict) or not schema.keys() & {"$ref", "type", "anyOf", "oneOf"}:
            return self.language.scalars["any"]
        return " | ".join(dict.fromkeys(self.choices(schema, name)))

    def choices(self, schema: Schema, name: str) -> Iterator[str]:
        options = schema.get("anyOf") or schema.get("oneOf") or []
        constants = schema.get("enum") or [
            it["const"] for it in [schema, *options] if "const" in it
        ]
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            yield from self.choices(self.definitions[name], name)
        elif constants:
            yield from (self.language.literal.format(json.dumps(it)) for it in constants)
        elif "type" in schema and not options:
            kinds = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
            yield from (self.kind(kind, schema, name) for kind in kinds if kind != "null")
        for number, option in enumerate(options, 1):
            if "const" not in option:
                yield from self.choices(option, f"{name}{number}")

    def kind(self, kind: str, schema: Schema, name: str) -> str:
        if kind == "array":
            return self.language.array.format(self.spell(schema.get("items", True), name))
        if kind != "object":
            return self.language.scalars[kind]
        if "properties" not in schema:
            values = self.spell(schema.get("additionalProperties", True), name)
            return self.language.mapping.format(values)
        fields = schema["properties"].items()
        types = {key: self.spell(field, name + key.title()) for key, field in fields}
        self.found.setdefault(name, (schema, types))
        return name


def described(schema: Schema, indent: str, start: str, end: str) -> list[str]:
    text = " ".join(schema.get("description", "").split())
    lines = textwrap.wrap(text and start + text + end, 96, break_on_hyphens=False)
    return [indent + line for line in lines]


def python(root: Schema) -> list[str]:
    lines = [f'"""{NOTICE}"""', "", "from collections.abc import Mapping, Sequence"]
    lines += ["from typing import Any, Literal, TypedDict"]
    for name, (schema, types) in Tables(root, PYTHON).found.items():
        required = schema.get("required", [])
        fields: dict[bool, list[str]] = {True: [], False: []}
        for key, spelt in types.items():
            words = described(schema["properties"][key], "    ", '"""', '"""')
            fields[key in required] += [f"    {key}: {spelt.replace('] | Literal[', ', ')}", *words]
        # Python 3.10 has no `Required`.
        base = f"_{name}" if required else "TypedDict"
        if required:
            lines += ["", "", f"class {base}(TypedDict):", *fields[True]]
        lines += ["", "", f"class {name}({base}, total=False):"]
        lines += [*described(schema, "    ", '"""', '"""'), *fields[False]] or ["    pass"]
    return [line.replace("\\", "\\\\") for line in lines]


def typescript(root: Schema) -> list[str]:
    lines = [f"// {NOTICE}"]
    for name, (schema, types) in Tables(root, TYPESCRIPT).found.items():
        lines += ["", *described(schema, "", "/** ", " */"), f"export interface {name} {{"]
        for key, spelt in types.items():
            lines += described(schema["properties"][key], "  ", "/** ", " */")
            lines.append(f"  {key}{'' if key in schema.get('required', []) else '?'}: {spelt};")
        lines.append("}")
    return lines


def main() -> None:
    root = json.loads((CRATE / "scenario.schema.json").read_text(encoding="utf-8"))
    root["properties"] = {key: it for key, it in root["properties"].items() if key not in UNPLAYED}
    for name, write in [
        ("python/src/ompkit/scenario.py", python),
        ("node/src/scenario.ts", typescript),
    ]:
        path, text = CRATE / name, "\n".join(write(root)) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != text:
            sys.exit(f"{path} is out of date; run python3 {__file__}")


if __name__ == "__main__":
    main()
