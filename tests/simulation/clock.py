"""An event loop whose time passes only when nothing is left to run, and then at once."""

import asyncio


class _Idle:
    def __init__(self):
        self.now = 0.0

    def select(self, timeout):
        if timeout is None:
            raise RuntimeError("every task waits, and no timer is set")
        self.now += timeout
        return []


class VirtualLoop(asyncio.BaseEventLoop):
    """It has no sockets and no threads, so nothing but its own queue orders the callbacks."""

    def __init__(self):
        super().__init__()
        self._selector = _Idle()

    def time(self):
        return self._selector.now

    def _process_events(self, event_list):
        pass

    def _write_to_self(self):
        pass
