"""Stands in for AWS. It checks each signature with botocore's own signer, and prints each request.

A call to Bedrock goes on to the scripted model at model.test, and comes back as AWS's event stream.
"""

import base64
import hashlib
import http.server
import json
import os
import re
import ssl
import struct
import urllib.request
import zlib

from botocore import auth, awsrequest, credentials

KEYS = credentials.Credentials("AKIAMADEUP0123456789", "made-up/aws-secret-key", "made-up-session-token")
SIGNED = r"AWS4-HMAC-SHA256 Credential=(\w+)/\d+/(.+)/(.+)/aws4_request, SignedHeaders=(.+), Signature=(.+)"


def event(payload):
    fields = {":event-type": "chunk", ":content-type": "application/json", ":message-type": "event"}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    body = json.dumps({"bytes": base64.b64encode(payload).decode()}).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def read_body(self):
        if "chunked" not in self.headers.get("transfer-encoding", ""):
            return self.rfile.read(int(self.headers.get("content-length", 0)))
        body = b""
        while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
            body += chunk
        return body

    def signed_for(self, body):
        """Returns the service for which the request is rightly signed, if there is one."""
        found = re.fullmatch(SIGNED, self.headers.get("authorization", ""))
        if not found:
            return None
        key, region, service, names, signature = found.groups()
        headers = {name: self.headers[name] for name in names.split(";")}
        request = awsrequest.AWSRequest(self.command, f"https://{self.headers['host']}{self.path}", headers, body)
        request.context["timestamp"] = self.headers["x-amz-date"]
        signer = (auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth)(KEYS, service, region)
        expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        claimed = self.headers.get("x-amz-content-sha256", "UNSIGNED")
        is_right = (key, signature, headers.get("x-amz-security-token")) == (KEYS.access_key, expected, KEYS.token)
        is_whole = "UNSIGNED" in claimed or claimed == hashlib.sha256(body).hexdigest()
        covers_all = all(name.lower() in headers for name in self.headers if name.lower().startswith("x-amz-"))
        return service if is_right and is_whole and covers_all and "host" in headers else None

    def answer(self):
        body = self.read_body()
        service = self.signed_for(body)
        print(service or "UNSIGNED", self.command, self.path, len(body), flush=True)
        if self.path.endswith("/echo"):
            self.reply(200, "text/plain", f"{self.headers} {KEYS.secret_key}".encode())
        elif not service:
            self.reply(403, "application/json", b"{}")
        elif self.path.endswith("/invoke-with-response-stream"):
            asked = urllib.request.Request("http://model.test/v1/messages", body, {"x-api-key": "gateway"})
            lines = urllib.request.urlopen(asked).read().splitlines()
            events = b"".join(event(line[6:]) for line in lines if line.startswith(b"data: "))
            self.reply(200, "application/vnd.amazon.eventstream", events)
        elif service in ("sts", "iam"):
            action = re.search(rb"Action=(\w+)", body).group(1)
            self.reply(200, "text/xml", b"<Response><%sResult/></Response>" % action)
        else:
            self.reply(200, "application/json", b"" if service == "s3" else b"{}")

    def reply(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = answer


server = http.server.ThreadingHTTPServer((os.environ["ADDRESS"], 443), Handler)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
