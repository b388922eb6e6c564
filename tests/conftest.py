import gc
import os

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep the kernels of the tests' models out of the user's own cache."""
    os.environ.setdefault("SIMSTUDY_CACHE", str(config.rootpath / ".pytest_cache" / "kernels"))


def pytest_collection_finish():
    """Thousands of tests and modules would otherwise be walked by every full collection."""
    gc.freeze()
