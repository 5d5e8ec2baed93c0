import subprocess
import sys
import textwrap

import numpy as np
import pytest

import weir


@pytest.fixture
def graph():
    return weir.Graph()


@pytest.fixture
def evaluate(graph):
    """The value of one tensor that needs no feed."""
    return lambda output: weir.Session(graph).run({}, [output])[0]


@pytest.fixture
def random():
    generator = np.random.default_rng(1)
    return lambda *shape: generator.standard_normal(shape, np.float32)


@pytest.fixture
def run_script(tmp_path):
    """Runs code in a process of its own, and gives what it printed."""

    def run(code, **options):
        path = tmp_path / "script.py"
        path.write_text("import numpy as np, weir\n" + textwrap.dedent(code))
        command = [sys.executable, path]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
