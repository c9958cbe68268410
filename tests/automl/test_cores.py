import json
import subprocess
import sys

from automl.cores import frequent_thread_switches

# In a process of its own, since the tests' process holds the limit already.
TWO_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
from automl.cores import one_thread

def blas_threads():
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")

with ThreadPoolExecutor(1) as setter:
    setter.submit(threadpool_limits, 2).result()
first, second = one_thread(), one_thread()
with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
    one.submit(first.__enter__).result()
    other.submit(second.__enter__).result()
    inside = blas_threads()
    one.submit(first.__exit__, None, None, None).result()
    other.submit(second.__exit__, None, None, None).result()
print([inside, blas_threads()])
"""


def test_threads_that_overlap_leave_the_limit_as_it_was():
    printed = subprocess.run([sys.executable, "-c", TWO_THREADS], capture_output=True, check=True).stdout
    assert json.loads(printed) == [1, 2]


def test_the_switch_interval_is_put_back():
    usual = sys.getswitchinterval()
    with frequent_thread_switches():
        assert sys.getswitchinterval() < usual
    assert sys.getswitchinterval() == usual
