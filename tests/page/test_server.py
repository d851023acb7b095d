"""Who may ask the server, and what it does with what it is sent."""

import http.client
import json
import re
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest
from browsing import serving


@pytest.fixture(scope="module")
def address():
    with serving() as found:
        yield urlsplit(found)


def ask(address, path, body=None, **headers):
    """The status, the content and the headers."""
    connection = http.client.HTTPConnection(address.netloc)
    if isinstance(body, dict):
        body, headers = json.dumps(body), headers | {"Content-Type": "application/json"}
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as answer:
        return answer.status, answer.read(), answer.headers


def test_the_first_line_is_an_address_on_the_loopback_with_a_long_token(address):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/[\w-]{32}/", address.geturl())
    status, content, headers = ask(address, address.path)
    assert status == 200 and b"<title>gradfit" in content
    assert "default-src 'self';" in headers["Content-Security-Policy"]


@pytest.mark.parametrize("name", ["", "main.js", "plotly.js", "session", "progress"])
def test_nothing_is_served_without_the_token(address, name):
    assert ask(address, address.path + name)[0] == 200
    for prefix in ("/", address.path[:-2] + "/", address.path[:-1] + "x/", "/%C3%A9/"):
        assert ask(address, prefix + name)[0] == 403
    assert ask(address, "/upload", b"1,2")[0] == 403


@pytest.mark.parametrize(
    "headers", [{"Host": "example.test"}, {"Origin": "http://example.test"}, {"Origin": "null"}], ids=str
)
def test_other_sites_are_refused_even_with_the_token(address, headers):
    assert ask(address, address.path + "cancel", {}, Origin=f"http://{address.netloc}")[0] == 200
    assert ask(address, address.path + "cancel", {}, **headers)[0] == 403
    assert ask(address, address.path, **headers)[0] == 403


def test_a_request_chooses_no_path(address, tmp_path):
    secret, target = tmp_path / "secret.csv", tmp_path / "written.png"
    secret.write_text("x,y\n1,31337\n2,4\n3,5\n")
    assert {ask(address, address.path + name)[0] for name in ("../server.py", "..%2Fserver.py")} == {404}
    sent = ask(address, f"{address.path}upload?name={target}", b"x,y\n1,2\n2,4\n3,7\n")[1]
    asked = {"file": json.loads(sent)["file"], "spec": {"model": "line"}}
    for job, change in [("table", {"file": str(secret)}), ("export", {"kind": f"/../..{target}"})]:
        answer = ask(address, address.path + job, asked | change)[1]
        assert "error" in json.loads(answer) and b"31337" not in answer
    assert not target.exists()


def test_too_large_an_upload_is_refused_before_it_is_read(address):
    status, content, _ = ask(address, address.path + "upload", b"", **{"Content-Length": str(257 << 20)})
    assert status == 413 and b"256 MiB" in content


def test_the_copies_go_when_the_server_stops(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    (file := tmp_path / "data.csv").write_text("1,2\n2,4\n")
    monkeypatch.setenv("TMPDIR", str(folder))
    with serving(file):
        assert [path.read_text() for path in folder.glob("*/*")] == ["1,2\n2,4\n"]
    assert not list(folder.iterdir())


def test_a_missing_file_or_a_taken_port_is_a_short_message():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for given, words in [("absent.csv", "no such file"), (f"--port={taken.getsockname()[1]}", "--port")]:
            done = subprocess.run(
                [sys.executable, "-m", "gradfit", "open", given], capture_output=True, text=True
            )
            assert (done.returncode, done.stdout) == (2, "")
            assert words in done.stderr and "Traceback" not in done.stderr
