"""Speaks both versions of HTTP with server.js."""

import os

import httpx

HOST = os.environ["HOST"]


def show(response):
    hop = ("connection", "keep-alive")
    headers = sorted(pair for pair in response.headers.multi_items() if pair[0] not in hop)
    print(response.http_version, response.status_code, headers, response.text)


for http2 in (False, True):
    options = dict(base_url=f"https://{HOST}", headers={"X-Api-Key": os.environ["KEY"]}, timeout=None)
    with httpx.Client(http2=http2, **options) as client:
        show(client.get("/echo", params={"a b": "ü", "token": "page2"}))
        show(client.post("/echo", content=(b"x" * 50_000 for _ in range(40))))
        show(client.post("/echo", data={"field": "a form"}))
        show(client.head("/last"))
        show(client.get("/last"))
        show(client.get("/hints"))
        if not http2:
            # This client reads only after it has sent its whole body.
            show(client.post("/refuse", content=b"x" * 20_000_000))
        try:
            client.get("/cut")
        except httpx.HTTPError as error:
            print(type(error).__name__)
    with httpx.Client(http2=http2, **options) as client:
        with client.stream("GET", f"/endless?{HOST}{http2}") as response:
            print(next(response.iter_lines()))
    show(httpx.get(f"https://{HOST}/await?{HOST}{http2}", timeout=None))
