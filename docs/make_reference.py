"""Writes reference.md from the configs and the docstrings. A test fails if that page is out of date."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import partgcl
from partgcl import methods
from partgcl.cli import convert, info, partition, predict, report
from partgcl.errors import get_field_choices
from partgcl.methods import DwGCLConfig, HSCAConfig, SUBLIMEConfig, SupervisedConfig
from partgcl.runs.settings import GraphSource, TrainOptions
from partgcl.training.config import BatchConfig, RunConfig

PAGE = Path(__file__).with_name("reference.md")
HEADER = """# Reference

<!-- Made by docs/make_reference.py: edit the docstrings. -->

A setting is a flag (`--learning-rate 0.01`), a key of a `--config` file and a keyword of an estimator
(`learning_rate`). A boolean setting is disabled by `--no-NAME`.
"""


class SettingsGroup(NamedTuple):
    title: str
    scope: str
    config_type: type
    listed_base: type | None = None
    """A base class whose settings another group lists."""


GROUPS = [
    SettingsGroup("The graph", "Every command but `report`; in Python, `partgcl.load`.", GraphSource),
    SettingsGroup("Batches", "`train`, `partition`, `convert` and the estimators.", BatchConfig),
    SettingsGroup("Training", "`train` and the estimators.", RunConfig, BatchConfig),
    SettingsGroup("HSCA", "`--method hsca` and `partgcl.HSCA`.", HSCAConfig),
    SettingsGroup("Supervised", "`--method supervised` and `partgcl.Supervised`.", SupervisedConfig),
    SettingsGroup(
        "DwGCL",
        "`--method dwgcl` and `partgcl.DwGCL`, in addition to all of Supervised's but `precompute_ax`.",
        DwGCLConfig,
        SupervisedConfig,
    ),
    SettingsGroup("SUBLIME", "`--method sublime` and `partgcl.SUBLIME`.", SUBLIMEConfig),
    SettingsGroup("partgcl train", "The command only.", TrainOptions),
    SettingsGroup("partgcl predict", "`run` is a positional argument.", predict.PredictOptions),
    SettingsGroup("partgcl report", "`runs` are positional arguments.", report.ReportOptions),
    SettingsGroup("partgcl partition", "The command only.", partition.PartitionOptions),
    SettingsGroup("partgcl convert", "The command only.", convert.ConvertOptions),
    SettingsGroup("partgcl info", "The command only.", info.InfoOptions),
]
METHOD_INTERFACE = ["Method", "Output", "TrainingContext", "NodeTable", "MethodConfig", "MemoryEstimate"]


def parse_definition(definition: Any) -> Any:
    return ast.parse(textwrap.dedent(inspect.getsource(definition))).body[0]


def get_field_docstrings(config_type: type) -> dict[str, str]:
    return {
        field.target.id: " ".join(docstring.value.value.split())
        for base in reversed(config_type.__mro__)
        if base.__module__.startswith("partgcl")
        for field, docstring in pairwise(parse_definition(base).body)
        if isinstance(field, ast.AnnAssign) and isinstance(docstring, ast.Expr)
    }


def format_settings(group: SettingsGroup) -> Iterator[str]:
    yield f"\n### {group.title}\n\n{group.scope}\n"
    yield "| Setting | Default | Meaning |\n|---|---|---|"
    docstrings = get_field_docstrings(group.config_type)
    listed_defaults = {field.name: field.default for field in fields(group.listed_base)} if group.listed_base else {}
    for field in fields(group.config_type):
        if field.name in listed_defaults and listed_defaults[field.name] == field.default:
            continue
        value = str(field.default).lower() if field.type is bool else field.default
        default = "" if value in (None, (), "") else f"`{value}`"
        choices = ", ".join(f"`{choice}`" for choice in get_field_choices(field) if isinstance(choice, str))
        meaning = f"{docstrings[field.name]} One of {choices}." if choices else docstrings[field.name]
        yield f"| `{field.name}` | {default} | {meaning} |"


def format_signature(function: Any) -> str:
    arguments = parse_definition(function).args
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return re.sub(r"^(self|cls)(, )?", "", ast.unparse(arguments))


def format_docstring(definition: Any) -> str:
    """Convert a Google-style docstring to Markdown."""
    text = re.sub(r"\n {8}", " ", inspect.cleandoc(definition.__doc__)).replace("``", "`")
    text = re.sub(r"(?m)^Returns:\n {4}(.*(?:\n {4}.*)*)", lambda match: f"Returns: {' '.join(match[1].split())}", text)
    text = re.sub(r"(?m)^(Args|Attributes|Raises):$", r"\1:\n", text)
    return re.sub(r"(?m)^ {4}([*\w]+):", r"- `\1`:", text)


def format_entry(name: str, definition: Any) -> Iterator[str]:
    namespace = vars(definition) if inspect.isclass(definition) else {"__init__": definition}
    yield f"\n### `{name}`\n"
    has_settings = "config_type" in namespace  # the tables list an estimator's keywords
    if inspect.isfunction(namespace.get("__init__")) and not is_dataclass(definition) and not has_settings:
        yield f"`{name}({format_signature(namespace['__init__'])})`\n"
    yield format_docstring(definition)

    members = []
    if is_dataclass(definition):
        members += [f"- `{field}`: {docstring}" for field, docstring in get_field_docstrings(definition).items()]
    for key in namespace:
        member = getattr(definition, key, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        if key[0] != "_" and is_method and member.__doc__ and member.__module__.startswith("partgcl"):
            description = " ".join(format_docstring(member).replace("\n- ", "\n").split())
            members.append(f"- `{key}({format_signature(member)})`: {description}")
    if members:
        yield "\nMembers:\n\n" + "\n".join(members).replace("``", "`")


def build_page() -> str:
    lines = [HEADER + "\n## Settings"]
    for group in GROUPS:
        lines += format_settings(group)
    lines.append("\n## Python")
    for module in (partgcl, partgcl.losses):
        for name in module.__all__:
            definition = getattr(module, name)
            if not inspect.ismodule(definition):
                lines += format_entry(f"{module.__name__}.{name}", definition)
    lines.append("\n## The method interface")
    for name in METHOD_INTERFACE:
        lines += format_entry(f"partgcl.methods.{name}", getattr(methods, name))
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build_page())
