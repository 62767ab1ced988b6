"""Draw the README's picture: python examples/picture.py docs/search.png"""

import random
import sys

from pba_asktell import Search, plot, run

rng = random.Random(0)
search = Search(0.0, 3.3, tol=0.005)
run(search, lambda volts: volts + rng.gauss(0, 0.03) > 1.2345)
plot(search).savefig(sys.argv[1] if len(sys.argv) > 1 else "search.png", dpi=90)
print(search.result())
