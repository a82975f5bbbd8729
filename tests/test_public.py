"""Every public name says what it is for, and what it takes and gives."""

import doctest
import inspect
import re
import subprocess
import sys
from functools import cached_property
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import neurocomp as nc
from neurocomp.api.executable import Executable
from neurocomp.cost.counts import Counts
from neurocomp.cost.estimate import Cost

UNTYPED = (
    "neurocomp.runs.compiled.Compiled.summary",  # JSON, whose shape no type would make plainer.
    "neurocomp.models.equations.Equations.through_substeps",  # Only targets call it.
)


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("neurocomp")


def function_of(member):
    if isinstance(member, property):
        return member.fget
    return member.func if isinstance(member, cached_property) else inspect.unwrap(member)


def walk(name, thing):
    """(name, thing, docstring) of all that is public in it. An override may inherit its text."""
    if inspect.ismodule(thing):
        yield name, thing, thing.__doc__
        own = [
            key
            for key, value in vars(thing).items()
            if key[0] != "_" and getattr(value, "__module__", None) == thing.__name__
        ]
        for key in getattr(thing, "__all__", own):
            yield from walk(f"{name}.{key}", getattr(thing, key))
    elif inspect.isclass(thing):
        # A dataclass with no docstring is given its signature as one.
        made_up = (thing.__doc__ or "").startswith(f"{thing.__name__}(")
        yield name, thing, None if made_up else thing.__doc__
        texts = {"__init__": thing.__doc__}
        for base in filter(is_ours, reversed(thing.__mro__)):
            for key, member in vars(base).items():
                if inspect.isfunction(own := function_of(member)) and (
                    key in texts or key[0] != "_"
                ):
                    texts[key] = own.__doc__ or texts.get(key)
                    yield f"{name}.{key}", own, texts[key]
    elif inspect.isfunction(own := function_of(thing)):
        yield name, own, own.__doc__


def faults(thing, docstring):
    if not docstring:
        yield "no docstring"
    if inspect.isfunction(thing):
        signature = inspect.signature(thing)
        types = {
            name: parameter.annotation
            for name, parameter in signature.parameters.items()
            if parameter.kind != parameter.VAR_KEYWORD
        }
        for name, annotation in (types | {"return": signature.return_annotation}).items():
            if re.search(r"\bAny\b", str(annotation)):
                yield f"Any in {name}"


@pytest.mark.parametrize("name", [*nc.__all__, "Executable", "Cost", "Counts"])
def test_public_names_have_docstrings_and_real_types(name):
    if name == "training":
        pytest.importorskip("torch")
    returned = {"Executable": Executable, "Cost": Cost, "Counts": Counts}
    public = walk(name, returned.get(name) or getattr(nc, name))
    found = [
        f"{place}: {fault}"
        for place, thing, docstring in public
        if inspect.ismodule(thing)
        or not f"{thing.__module__}.{thing.__qualname__}".startswith(UNTYPED)
        for fault in faults(thing, docstring)
    ]
    assert not found, "\n".join(found)


def public():
    return [found for name in nc.__all__ for found in walk(name, getattr(nc, name))]


def test_the_docstrings_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner, parser = doctest.DocTestRunner(), doctest.DocTestParser()
    for text, place in {text: place for place, _, text in public() if text}.items():
        runner.run(parser.get_doctest(text, {"nx": nx, "np": np, "nc": nc}, place, None, 0))
    assert runner.tries > 40
    assert not runner.failures


def test_the_reference_has_every_public_name(tmp_path):
    docs = Path(__file__).parents[1] / "docs"
    subprocess.run([sys.executable, "-m", "sphinx", "-qW", docs, tmp_path], check=True)
    listed = set(
        re.findall(
            r'id="(?:module-)?neurocomp\.([\w.]+)"', (tmp_path / "api.html").read_text("utf-8")
        )
    )
    assert {place for place, _, _ in public() if not place.endswith("__init__")} <= listed
