"""Searches inside an asyncio application that keeps running, with results streaming in."""

import asyncio
import random

from pba_asktell import Search, aio


def receiver(sensitivity_dbm):
    rng = random.Random(sensitivity_dbm)

    async def packet_arrives(power_dbm):
        await asyncio.sleep(0.002)
        return power_dbm + rng.gauss(0, 0.3) > sensitivity_dbm

    return packet_arrives


async def heartbeat():
    while True:
        print("The application is alive.")
        await asyncio.sleep(0.1)


async def main():
    other_work = asyncio.create_task(heartbeat())
    jobs = {f"radio {n}": (Search(-120, -60, tol=0.2), receiver(-97.3 + n)) for n in range(6)}
    async with aio.as_completed(jobs) as finished:
        async for name, result in finished:
            print(f"{name}: {result.x:.1f} dBm, {result.status}")
    other_work.cancel()


asyncio.run(main())
