"""file_server.py MODE FOLDER serves a folder on port 8002 of loopback, and logs requests to `requests`.

The modes are `plain`, `tls` with `key.pem` and `certificate.pem`, and three that fail: `silent`, `slow`
and `cut`.
"""

import ssl
import sys
import time
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

mode, folder = sys.argv[1:]


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        with open("requests", "a") as log:
            print(self.path, file=log)
        if mode == "silent":
            time.sleep(100)
        super().do_GET()

    def copyfile(self, source, output):
        while mode == "slow":
            output.write(source.read(1))
            time.sleep(0.1)
        output.write(source.read()[:-1] if mode == "cut" else source.read())


server = ThreadingHTTPServer(("127.0.0.1", 8002), lambda *request: Handler(*request, directory=folder))
if mode == "tls":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificate.pem", "key.pem")
    server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
