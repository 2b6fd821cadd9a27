import doctest

import pytest

import rtbss


@pytest.mark.parametrize("name", ["separate", "separate_blocks", "Separator", "Profile"])
def test_the_example_runs(name):
    runner, examples = doctest.DocTestRunner(), doctest.DocTestFinder().find(getattr(rtbss, name))
    for example in examples:
        runner.run(example)
    assert runner.tries
    assert not runner.failures
