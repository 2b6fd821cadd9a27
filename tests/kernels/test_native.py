import threading
import weakref

import numpy as np
import pytest
from numba.core.errors import NumbaError

from rtbss.kernels.jit import audio_kernel, kernel
from rtbss.kernels.native import Mailbox, Pinned, address_of, call, contents, take


@audio_kernel
def weigh(pinned, row):
    table, (weight, offset), inner = contents(pinned)
    return int(weight * table[row, 1, 2]) + offset + len(contents(inner))


@kernel
def through_c(function, state, row):
    return call(function, (state, row))


@kernel
def torn_reads(slot, last):
    """It lets go of the GIL, and reads until the value `last` has come."""
    torn = 0
    while True:
        numbers, _ = take(slot)
        torn += numbers.min() != numbers.max() or len(numbers) != 1000 + numbers[0] % 7
        if numbers[0] == last:
            return torn


def test_c_reaches_a_kernel_and_all_that_is_pinned_by_two_addresses():
    table = np.arange(24.0).reshape(2, 3, 4)
    pinned = Pinned((table, (0.5, -100), Pinned(np.zeros(3, bool))))
    table[1, 1, 2] = 50
    assert through_c(address_of(weigh, pinned, 0), pinned.address, 1) == weigh(pinned, 1) == 25 - 100 + 3
    with pytest.raises(TypeError, match="cannot be pinned"):
        Pinned(table.T)


def test_an_audio_kernel_that_would_allocate_does_not_compile():
    with pytest.raises((NumbaError, RuntimeError), match="NRT"):
        audio_kernel(lambda count: np.zeros(count)[0])(3)


def test_a_step_that_python_calls_refuses_and_does_not_crash():
    with pytest.raises(TypeError, match="only inside a kernel"):
        take(Mailbox(0).slot)


def test_a_value_lives_until_a_later_one_is_taken_and_no_longer():
    values = [np.full(1000 + number, number) for number in range(4)]
    alive, mailbox = [weakref.ref(value) for value in values], Mailbox(values.pop(0))
    mailbox.post(values.pop(0))
    torn_reads(mailbox.slot, 1)
    mailbox.post(values.pop(0))
    assert alive[1]() is not None
    torn_reads(mailbox.slot, 2)
    mailbox.post(values.pop(0))
    assert [value() is not None for value in alive[1:]] == [False, True, True]
    with pytest.raises(TypeError, match="misread"):
        mailbox.post(np.zeros(3))


def test_a_reader_on_another_thread_never_sees_a_freed_or_half_made_value():
    mailbox, torn = Mailbox(np.full(1000, 0)), []
    torn_reads(mailbox.slot, 0)
    reader = threading.Thread(target=lambda: torn.append(torn_reads(mailbox.slot, 5000)), daemon=True)
    reader.start()
    for number in range(1, 5001):
        mailbox.post(np.full(1000 + number % 7, number))
    reader.join()
    assert torn == [0]
