"""The docs' links lead somewhere, and their lists leave nothing out."""

import re
from pathlib import Path

import typer.main

from attemptlog import Settings
from attemptlog.cli.app import app
from attemptlog_events.decoding import COMMAND_TYPES
from attemptlog_events.policy import PolicyFields

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted([*ROOT.glob("*.md"), *DOCS.glob("*.md"), *ROOT.glob("services/**/*.md"), *ROOT.glob("tests/**/*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return [it for it in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in it]


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def code_in_first_column(page):
    cells = re.findall(r"^\| (.+?) \|", prose(page), re.MULTILINE)
    return re.findall(r"`(.+?)`", " ".join(cells))


def test_every_link_and_anchor_resolves():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    assert [f"{page.name}: {link}" for page, link in found if not resolves(page, link)] == []


def test_the_index_has_every_page():
    indexed = {link.partition("#")[0] for link in links(DOCS / "README.md")}
    assert {page.name for page in DOCS.glob("*.md")} - indexed == {"README.md"}


def test_every_command_and_setting_of_the_command_line_has_a_row():
    listed = {code.split()[0] for code in code_in_first_column(DOCS / "cli.md")}
    assert set(typer.main.get_command(app).commands) - listed == set()
    assert {name.upper() for name in Settings.model_fields} - listed == set()


def test_every_command_and_policy_field_is_described():
    page = DOCS / "commands.md"
    described = {*code_in_first_column(page), *re.findall(r"\*\*`(.+?)`\*\*", prose(page))}
    assert {*COMMAND_TYPES, *PolicyFields.model_fields} - described == set()


def test_every_route_has_a_row(embedded_stack):
    paths = embedded_stack.http.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods}
    assert routes == {code for code in code_in_first_column(DOCS / "http-api.md") if " /" in code}
