"""The PyVISA example's recovery, with the real client on a loopback socket and on a pty."""

import os
import threading
from contextlib import closing

import anyio
import pytest
import pyvisa

from pba_asktell import aio

from scpi_bench import Driver
from scpi_simulator import Comparators, on_a_serial_port, on_a_socket

NEEDS_PTY = pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")


@pytest.mark.parametrize("failed_recoveries", [0, 1])
@pytest.mark.parametrize("serve", [on_a_socket, pytest.param(on_a_serial_port, marks=NEEDS_PTY)])
def test_a_late_reply_answers_no_later_query(serve, failed_recoveries):
    released, recoveries = threading.Event(), []
    device = Comparators([1.5], late_reply=3, delay=lambda: released.wait(30))
    levels = [0, 3, 3, 0, 3, 0, 0, 3, 0]

    async def measure(driver):
        def recover():
            if len(recoveries) == failed_recoveries:  # The late reply comes during this one.
                threading.Timer(0.03, released.set).start()
            recoveries.append(1)
            driver.resynchronise()

        oracle = aio.Instrument(retries=10, recover=recover).wrap(driver.trips)
        return [await oracle(0, volts) for volts in levels]

    with serve(device) as address, closing(pyvisa.ResourceManager("@py")) as manager:
        driver = Driver(manager, address)
        driver.session.timeout = 150
        answers = anyio.run(measure, driver)
    assert answers == [volts > 1.5 for volts in levels]
    assert len(recoveries) > failed_recoveries
