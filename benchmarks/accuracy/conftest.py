"""These hold live measurements to tolerances, so they run only while the machine is quiet."""

import pytest

from support import quiet
from support.firefox import machine_to_itself


def decline_if_busy():
    if reason := quiet.objection():
        pytest.exit(reason, quiet.DECLINED)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with machine_to_itself():
        decline_if_busy()
        try:
            return (yield)
        except AssertionError:
            decline_if_busy()  # other work may have begun meanwhile
            raise
