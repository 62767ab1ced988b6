"""A source and four comparators that speak a little SCPI, for scpi_bench.py."""

import os
import random
import threading
import time
from contextlib import contextmanager, suppress
from itertools import count
from socketserver import StreamRequestHandler, ThreadingTCPServer


class Comparators:
    """The reading with the number `late_reply` is held back while `delay()` runs."""

    def __init__(self, trip_volts, late_reply=None, delay=lambda: time.sleep(0.75)):
        self.trip_volts, self.late_reply, self.delay = trip_volts, late_reply, delay
        self.volts, self.readings, self.rng = 0.0, count(), random.Random(0)

    def serve(self, lines, write):
        for line in lines:
            replies = [self.carry_out(*command.split()) for command in line.decode().split(";")]
            write(";".join(filter(None, replies)).encode() + b"\n")

    def carry_out(self, command, argument=None):
        match command:
            case "*IDN?":
                return "Simulated,Comparators,0,1.0"
            case "*OPC?":
                return "1"
            case "SOUR:VOLT":
                self.volts = float(argument)
            case "COMP:STAT?":
                if next(self.readings) == self.late_reply:
                    self.delay()
                tripped = self.volts + self.rng.gauss(0, 0.005) > self.trip_volts[int(argument)]
                return str(int(tripped))


@contextmanager
def on_a_socket(instrument):
    """Gives a VISA address on 127.0.0.1."""

    class Session(StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                instrument.serve(self.rfile, self.wfile.write)

    with ThreadingTCPServer(("127.0.0.1", 0), Session) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"TCPIP::127.0.0.1::{server.server_address[1]}::SOCKET"
        finally:
            server.shutdown()


@contextmanager
def on_a_serial_port(instrument):
    """Gives the VISA address of a pseudo-terminal. It needs pyserial, and not Windows."""
    device, port = os.openpty()

    def serve():
        with suppress(OSError), open(device, "r+b", buffering=0) as line:  # until the port closes
            instrument.serve(line, line.write)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield f"ASRL{os.ttyname(port)}::INSTR"
    finally:
        os.close(port)
        thread.join(5)
