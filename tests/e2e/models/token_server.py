"""Plays an OAuth server that rotates refresh tokens, on loopback. Prints its address, and each grant.

Each access token is added to the file of keys that is named. A refresh token that is used twice ends
the login, as it does at OpenAI."""

import json
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

keys, lifetime = sys.argv[1], int(sys.argv[2])
valid = {"made-up-real-refresh-0"}
numbers = count(1)


class Server(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_good = request["refresh_token"] in valid and request["grant_type"] == "refresh_token" and request["client_id"]
        valid.clear()
        # A slow answer gives a second runner the time to use the same token.
        time.sleep(0.5)
        answer = {"error": "refresh_token_reused"}
        if is_good:
            number = next(numbers)
            answer = {"access_token": f"made-up-real-access-{number}", "refresh_token": f"made-up-real-refresh-{number}", "expires_in": lifetime}
            valid.add(answer["refresh_token"])
            print(answer["access_token"], file=open(keys, "a"), flush=True)
        print("granted" if is_good else "reused", flush=True)
        self.send_response(200 if is_good else 401)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Server)
print(f"http://127.0.0.1:{server.server_port}/oauth/token", flush=True)
server.serve_forever()
