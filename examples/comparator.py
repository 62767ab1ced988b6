"""Find the trip point of a simulated comparator, without knowing how noisy it is."""

import random

from pba_asktell import Search

TRIP_VOLTS, NOISE_VOLTS = 1.2345, 0.004
rng = random.Random(0)


def comparator_trips(volts):
    return volts + rng.gauss(0, NOISE_VOLTS) > TRIP_VOLTS


search = Search(0.0, 3.3, tol=0.001)
while not search.done:
    volts = search.ask()
    search.tell(comparator_trips(volts))
    if len(search.history) % 20 == 0:
        low, high = search.result().interval
        print(f"{len(search.history):4} readings: between {low:.4f} and {high:.4f} V")

print(search.result())
print(f"The true trip point is {TRIP_VOLTS} V.")
