import re

import httpx
import pytest

from tests.support.commands import command


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Sec-Fetch-Site": "same-origin", "Origin": "https://behind-a-proxy.example"}, 200),
        ({"Origin": "https://ops.example", "Host": "ops.example"}, 200),
        ({"Origin": "https://ops.example", "X-Forwarded-Host": "ops.example"}, 200),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "http://ops.example:81", "Host": "ops.example"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_only_our_own_page_and_programs_may_write(embedded_stack, task, headers, status):
    response = embedded_stack.http.post("/v1/commands", json=command("register", task), headers=headers)

    assert response.status_code == status
    assert embedded_stack.send(command("register", task)).outcome == ("applied" if status == 403 else "unchanged")


@pytest.mark.parametrize("path", ["/", "/docs"])
def test_the_shells_need_no_token_and_load_only_our_own_files(embedded_stack, path):
    with httpx.Client(base_url=embedded_stack.url) as anonymous:
        shell = anonymous.get(path).raise_for_status()
        files = re.findall(r'(?:src|href)="([^"]+)"', shell.text)

        assert "default-src 'none'; script-src 'self';" in shell.headers["content-security-policy"]
        assert files and not [name for name in files if "//" in name]
        assert {anonymous.get(name).status_code for name in files} == {200}


def test_no_page_on_our_origin_runs_another_hosts_script(embedded_stack):
    for path in ("/redoc", "/execution/docs", "/execution/redoc"):
        assert "text/html" not in embedded_stack.http.get(path).headers.get("content-type", "")


@pytest.mark.parametrize("route", ["session", "overview", "tasks", "task", "decisions"])
def test_the_pages_routes_need_a_token_and_are_no_part_of_the_api(embedded_stack, route):
    assert embedded_stack.http.get(f"/ui/{route}", headers={"Authorization": ""}).status_code == 401
    assert f"/ui/{route}" not in embedded_stack.http.get("/openapi.json").json()["paths"]
