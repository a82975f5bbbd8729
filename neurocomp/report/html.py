"""Fills the HTML templates. Every value is escaped, so a user's names stay text."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import jinja2

from neurocomp.report.tables import Table


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(loader=jinja2.PackageLoader("neurocomp.report"), autoescape=True)


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(**values)


def as_html(tables: Iterable[Table]) -> str:
    return render("tables.html", tables=tables)
