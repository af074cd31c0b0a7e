import os

# The tests' tensors are tiny, so further threads only wait for each other, and for the tests that run beside them.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
