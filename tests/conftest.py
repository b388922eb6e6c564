import gc
import os

import pytest
from as_python import functions_named, interpret
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep the kernels of the tests' models out of the user's own cache."""
    os.environ.setdefault("SIMSTUDY_CACHE", str(config.rootpath / ".pytest_cache" / "kernels"))


def pytest_collection_finish():
    """Thousands of tests and modules would otherwise be walked by every full collection."""
    gc.freeze()


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("loops"):
        metafunc.parametrize("loops", ["compiled", "python"], indirect=True)


@pytest.fixture(autouse=True)
def loops(request, monkeypatch):
    idle = set()
    if getattr(request, "param", None) == "python":
        idle = interpret(
            functions_named(request.node.get_closest_marker("loops").args), monkeypatch
        )
    yield
    assert not idle, f"The test doesn't reach {sorted(function.__name__ for function in idle)}."
