"""Threads, signals, child processes and the GPU."""

import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import weir

# A loop that counts to whatever it is fed.
ENDLESS = """
graph = weir.Graph()
n = weir.placeholder(graph, "n", np.int64, [])
count = weir.while_loop([n * 0], lambda i: i < n, lambda i: i + 1)
session = weir.Session(graph)
"""


def test_a_run_releases_the_gil_and_answers_ctrl_c(run_script):
    printed = run_script(
        ENDLESS
        + """
import os, signal, threading
for _ in range(2):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        session.run({n: 1 << 62}, count)
    except KeyboardInterrupt as interrupt:
        print("interrupted", interrupt.__context__, *session.run({n: 3}, count))
"""
    )
    assert printed == "interrupted None 3\n" * 2


def test_a_programs_own_handler_does_not_end_a_run(run_script):
    printed = run_script(
        ENDLESS
        + """
import os, signal, threading
signal.signal(signal.SIGINT, lambda *_: print("handled"))
timer = threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT))
timer.start()
try:
    session.run({n: 1 << 62}, count, timeout=0.2)
except TimeoutError:
    timer.join()
    print("timed out")
"""
    )
    assert printed == "handled\ntimed out\n"


def test_a_process_can_end_while_a_daemon_thread_runs(run_script):
    code = """
import threading, time
def work():
    while True:
        session.run({n: 10}, count)
threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    assert run_script(ENDLESS + code) == ""


def test_threads_share_a_session(graph):
    x = weir.placeholder(graph, "x", np.float32)
    y, session = (x @ x).sum(), weir.Session(graph, threads=1)
    start = threading.Barrier(4)

    def work(value):
        start.wait()
        return {session.run({x: np.full((8, 8), value, "f")}, [y])[0].item() for _ in range(200)}

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{512.0 * i * i} for i in range(4)]


def product_in(graph):
    return weir.Session(graph, threads=2).run({"x": np.ones((256, 256), "f")})[0].sum()


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_graph_runs_in_a_child_process(method, graph):
    x = weir.placeholder(graph, "x", np.float32, [None, 256])
    weir.ops.identity(x @ np.ones((256, 256), "f"), name="y")
    session = weir.Session(graph, threads=2)  # Its threads are alive at the fork.
    session.run({x: np.ones((256, 256), "f")})
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(product_in, [graph]) == 256**3


def test_the_program_is_in_the_package():
    program = [sys.executable, "-m", "weir"]
    printed = subprocess.check_output([*program, "--version"], text=True)
    assert printed.startswith(f"weir {weir.__version__}\n")
    assert subprocess.call([*program, "fly"]) == 2


@pytest.mark.skipif(
    "WEIR_EMULATED_GPU" not in os.environ, reason="only the build has the emulation"
)
def test_arrays_on_the_gpu_stay_there_and_honour_streams(run_script):
    code = """
        class Foreign:
            def __init__(self, array):
                self.array = array
            def __dlpack_device__(self):
                return self.array.__dlpack_device__()
            def __dlpack__(self, stream, **options):
                print("stream", stream)
                return self.array.__dlpack__(stream=stream, **options)

        graph = weir.Graph()
        x = weir.placeholder(graph, "x", np.float32, [2])
        plan = weir.Session(graph, device="gpu").compile([x], [x * 2, x])
        doubled, _ = plan.run([1, 2])
        print(doubled, doubled.__dlpack_device__())
        again, view = plan.run(Foreign(doubled))
        out = [plan.run([0, 0])[0] for _ in range(2)]
        runner = plan.bind([[2]])
        runner.enqueue(Foreign(view), out=out, stream=0)
        del doubled, view
        runner.wait()
        print(np.asarray(again), *map(np.asarray, out))
    """
    environment = os.environ | {"WEIR_CUDA_PLUGIN": os.environ["WEIR_EMULATED_GPU"]}
    assert run_script(code, env=environment).splitlines() == [
        "<weir.GpuArray float32[2]> (2, 0)",
        "stream 1",
        "stream 1",
        "[4. 8.] [4. 8.] [2. 4.]",
    ]
