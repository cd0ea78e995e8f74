"""Runs commands in the guest, which has no sshd.

    agent.py serve              in the guest
    agent.py ADDRESS COMMAND... on the host, with the command's output and status
"""

import json
import socket
import socketserver
import subprocess
import sys

PORT = 7000


class Runner(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        argv = json.loads(self.rfile.readline())
        with subprocess.Popen(["timeout", "170", *argv], stdout=subprocess.PIPE, text=True,
                              stderr=subprocess.STDOUT, errors="replace") as child:
            for line in child.stdout or ():
                self.reply(line)
        self.reply(child.returncode)

    def reply(self, value: int | str) -> None:
        self.wfile.write(f"{json.dumps(value)}\n".encode())


def call(address: str, *argv: str) -> int | str:
    with socket.create_connection((address, PORT)) as connection:
        connection.sendall(f"{json.dumps(argv)}\n".encode())
        for value in map(json.loads, connection.makefile()):
            if isinstance(value, int):
                return value
            print(value, end="", flush=True)
    return "the guest has gone"


if sys.argv[1] == "serve":
    with socketserver.ThreadingTCPServer(("", PORT), Runner) as server:
        print("the agent is ready", flush=True)
        server.serve_forever()
else:
    sys.exit(call(*sys.argv[1:]))
