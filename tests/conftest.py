import os

# Before NumPy loads. Its threads would only fight the other test workers for the cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from pba_asktell._cli import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(params=["asyncio", "trio"])
def anyio_backend(request):
    return request.param


@pytest.fixture(params=[{"p": 0.8}, {}], ids=["known", "learned"])
def noise(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.jsonl"


@pytest.fixture
def cli(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(words, *more):
        code = main([*words.split(), *more])
        return code, *(printed.replace("\r\n", "\n") for printed in capfd.readouterr())

    return call
