"""Sends mangled requests to a server of our own on loopback. It must stay silent, keep serving, and guard its token.

PYTHONPATH=. python tests/fuzz_server.py [REQUESTS [SEED]]
"""

import contextlib
import io
import random
import re
import socket
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import nfcodec

FILE = Path(__file__).parents[1] / "spec" / "conformance" / "valid" / "v2_overviews_masked_bands.nfz"
PIECES = [
    b"/",
    b"..",
    b"%",
    b"%00",
    b"?",
    b"#",
    b"\0",
    b"\xff",
    b"\xc3\xa9",
    b" ",
    b"\r\n",
    b"\n",
    b":",
    b"[",
    b"-",
    b",",
]
PIECES += [b"9" * 30, b"x" * 70_000, b".aux.xml", b"HTTP/0.9", b"HTTP/2.0", b"POST", b"Host: [::", b"\r\n "]
HEADERS = [
    b"Content-Length: 5",
    b"Transfer-Encoding: chunked",
    b"Expect: 100-continue",
    b"Connection: close",
    b"Host: x",
]


def request_for(url, rng):
    path = rng.choice([url.path, url.path, url.path.rpartition("/")[0] + "/", url.path + ".aux.xml"])
    first, last = (rng.choice(["", 0, rng.randrange(2 ** rng.randrange(1, 24)), 2**63]) for _ in range(2))
    lines = [
        f"{rng.choice(['GET', 'GET', 'HEAD'])} {path} HTTP/1.1",
        f"Host: {url.netloc}",
        f"Range: bytes={first}-{last}",
    ]
    data = bytearray(b"\r\n".join([*map(str.encode, lines), *rng.sample(HEADERS, rng.randrange(2)), b"", b""]))
    for _ in range(rng.choice([0, 1, 1, 2, 5])):
        at = rng.randrange(len(data) + 1)
        data[at : at + rng.choice([0, 0, 1, 9])] = rng.choice([*PIECES, rng.randbytes(2), b""])
    return bytes(data) * rng.choice([1, 1, 1, 2])


def answer_to(url, request):
    answer = b""
    with socket.create_connection((url.hostname, url.port), timeout=30) as connection:
        # The server may hang up on a request that is too long before all of it is sent.
        with contextlib.suppress(OSError):
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionResetError):
            while part := connection.recv(2**20):
                answer += part
    return answer


def main(requests, seed=0):
    rng = random.Random(seed)
    statuses = Counter()
    errors = []
    with contextlib.redirect_stderr(io.StringIO()) as printed, nfcodec.serve(FILE, on_error=errors.append) as server:
        url = urlsplit(server.paths[str(FILE)].removeprefix("/vsicurl/"))
        token = url.path.split("/")[1].encode()
        whole = f"GET {url.path} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode()
        before = answer_to(url, whole).partition(b"\r\n\r\n")[2]
        for _ in range(requests):
            request = request_for(url, rng)
            answer = answer_to(url, request)
            found = re.findall(rb"HTTP/1\.1 (\d{3}) ", answer)
            assert token in request or not (token in answer or {b"200", b"206"} & set(found)), request
            assert b"500" not in found and not errors and not printed.getvalue(), (request, errors, printed.getvalue())
            statuses.update(status.decode() for status in found[:1])
        assert answer_to(url, whole).partition(b"\r\n\r\n")[2] == before != b""
    return statuses


if __name__ == "__main__":
    print(dict(main(*map(int, sys.argv[1:] or [100_000]))))
