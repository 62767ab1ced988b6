"""Four channels on each of two PyVISA instruments, with settling time and one late reply."""

import time
from contextlib import closing
from functools import partial

import anyio
import pyvisa

from pba_asktell import Search, aio

from scpi_simulator import Comparators, on_a_socket

SETTLING_SECONDS = 0.001


class Driver:
    def __init__(self, manager, address):
        options = {"read_termination": "\n", "write_termination": "\n", "timeout": 500}
        self.session = manager.open_resource(address, **options)
        self.identity = self.session.query("*IDN?")
        self.failed_recoveries = 0

    def trips(self, channel, volts):
        self.session.query(f"SOUR:VOLT {volts};*OPC?")
        time.sleep(SETTLING_SECONDS)
        return int(self.session.query(f"COMP:STAT? {channel}"))

    def resynchronise(self):
        """Drop every reply up to that of a query which nothing else can answer.

        A reply that is still to come survives clear() and, on a serial port, reopening too.
        """
        print("A call failed: resynchronising.")
        padding = self.failed_recoveries  # so that an earlier try's late reply does not match
        self.failed_recoveries += 1
        self.session.write("*OPC?;" * padding + "*IDN?")
        while self.session.read() != "1;" * padding + self.identity:
            pass
        self.failed_recoveries = 0


async def characterise(manager, addresses):
    jobs = {}
    for name, address in addresses.items():
        driver = Driver(manager, address)
        instrument = aio.Instrument(timeout=5, retries=3, recover=driver.resynchronise)
        for channel in range(4):
            oracle = instrument.wrap(partial(driver.trips, channel))
            jobs[name, channel] = Search(0.0, 3.3, tol=0.01), oracle
    return await aio.run_all(jobs)


if __name__ == "__main__":
    with (
        on_a_socket(Comparators([1.1, 1.2, 1.3, 1.4], late_reply=25)) as left,
        on_a_socket(Comparators([2.1, 2.2, 2.3, 2.4])) as right,
        closing(pyvisa.ResourceManager("@py")) as manager,
    ):
        results = anyio.run(characterise, manager, {"left": left, "right": right})

    for (name, channel), result in results.items():
        print(f"{name} {channel}: {result.x:.3f} V, {result.status}")
