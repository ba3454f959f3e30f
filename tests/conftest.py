import gc

from hypothesis import settings

gc.set_threshold(50_000)  # Each test process holds every library, which is slow to go through.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
