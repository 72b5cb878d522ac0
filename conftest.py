"""Makes the tests independent of how pytest was started."""

import signal


def pytest_configure():
    """A script's background job ignores SIGINT, and so would each program that a test starts and interrupts."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
