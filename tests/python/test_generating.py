import numpy as np
import pytest

import weir
from weir import ops


@pytest.fixture
def counter(graph):
    """A language model of 10 tokens, whose next is the sum of all so far, modulo 10."""
    ids = weir.placeholder(graph, "input_ids", np.int64, [1, None])
    past = weir.placeholder(graph, "past_key", np.float32, [1, None])
    present = ops.concat([past, ids.astype(np.float32)], 1, name="present_key")
    sums = ops.cumsum(present, 1)[:, ops.shape(past)[1] :]
    ops.one_hot(sums.astype(np.int64) % 10, 10, 1.0, 0.0, name="logits")
    return graph


def test_a_generator_continues_a_prompt(counter):
    generator, seen = weir.Generator(counter, threads=1, capacity=16), []
    assert generator.generate([1, 2], 4, on_token=seen.append) == seen == [3, 6, 2, 4]
    assert generator.generate(np.array([1, 2]), 9, stop_tokens=[6]) == [3, 6]
    assert generator.generate([1], 9, on_token=lambda token: token != 4) == [1, 2, 4]
    drawn = [generator.generate([1], 9, temperature=5, seed=seed) for seed in (1, 1, 2)]
    assert drawn[0] == drawn[1] != drawn[2]


def test_a_callback_may_raise_but_not_come_back_in(counter):
    generator = weir.Generator(counter)
    with pytest.raises(weir.errors.FailedPreconditionError, match="middle of another call"):
        generator.generate([1], 3, on_token=lambda token: generator.generate([2], 1))
    assert generator.generate([1], 2) == [1, 2]


def test_a_runner_carries_its_state(counter):
    runner = weir.StatefulRunner(weir.Session(counter), ["input_ids"], ["logits"])

    def next_of(runner, *ids):
        return runner.run([ids])[0][0, -1].argmax()

    assert (next_of(runner, 1, 2), next_of(runner, 4), runner.length) == (3, 7, 3)
    twin, state = runner.fork(), runner.get_state()
    assert state["past_key"].tolist() == [[1, 2, 4]]
    runner.truncate(1)
    assert (next_of(runner, 1), next_of(twin, 1)) == (2, 8)
    runner.reset()
    assert next_of(runner, 5) == 5
    runner.set_state(state)
    assert next_of(runner, 2) == 9
