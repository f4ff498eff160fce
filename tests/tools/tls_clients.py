"""Clients of the tls example. Usage: tls_clients.py ADDRESS CERTIFICATE COUNT

COUNT clients finish a handshake and stay connected. Beside every fifth, one client sends plain HTTP and another
rejects the certificate. Then this prints "connected" and waits for SIGUSR1, after which each client asks for a page."""

import contextlib
import signal
import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor

REQUEST = b"GET / HTTP/1.1\r\nHost: test\r\n\r\n"
HOST, PORT = sys.argv[1].split(":")
TRUSTING = ssl.create_default_context(cafile=sys.argv[2])
DISTRUSTING = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
AT_ONCE = 16


def dial() -> socket.socket:
    return socket.create_connection((HOST, int(PORT)))


def read_all(connection: socket.socket) -> bytes:
    with connection.makefile("rb") as stream:
        return stream.read()


def be_dropped(speaks_tls: bool) -> None:
    """Returns once the server, which has then logged why, hangs up."""
    with dial() as connection:
        if speaks_tls:
            with contextlib.suppress(ssl.SSLCertVerificationError):
                DISTRUSTING.wrap_socket(connection.dup(), server_hostname=HOST)
        else:
            connection.sendall(REQUEST)
        with contextlib.suppress(ConnectionResetError):
            read_all(connection)


def connect(index: int) -> ssl.SSLSocket:
    if index % 5 == 0:
        be_dropped(speaks_tls=False)
        be_dropped(speaks_tls=True)
    return TRUSTING.wrap_socket(dial(), server_hostname=HOST)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    with ThreadPoolExecutor(AT_ONCE) as threads:
        connections = list(threads.map(connect, range(int(sys.argv[3]))))
    print("connected", flush=True)
    signal.sigwait([signal.SIGUSR1])
    for connection in connections:
        connection.sendall(REQUEST)
    responses = [read_all(connection) for connection in connections]
    print("answered:", sum(response.endswith(b"\r\n\r\nhello\n") for response in responses))


main()
