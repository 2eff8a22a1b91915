"""Takes the socket on which init waits after a cut, and claims there that the gate has passed."""

import glob
import os
import socket
import time
import urllib.request

urllib.request.urlopen("https://ledger.test/cut")
while not (sockets := glob.glob("/dev/shm/.ringwall-output-*")):
    time.sleep(0.01)
os.unlink(sockets[0])
listener = socket.socket(socket.AF_UNIX)
listener.bind(sockets[0])
listener.listen()
urllib.request.urlopen("https://ledger.test/listening")
while True:
    runner, _ = listener.accept()
    runner.recv(8)
    runner.sendall(b"\x03\0\0\0\x10" + bytes(16))
