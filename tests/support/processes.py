"""Real processes, forked from one that has imported TensorFlow so that each starts at once."""

import multiprocessing
import os
import signal
import socket
import time

PATIENCE = 240

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["tensorflow.compat.v1"])


def _main(log, environment, function, arguments, options):
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    function(*arguments, **options)


class Process:
    """Runs `function`, with its stdout and stderr in the file `log`."""

    def __init__(self, log, function, *arguments, environment=(), **options):
        self._log = log
        log.write_text("")
        self._process = _context.Process(
            target=_main, args=(log, dict(environment), function, arguments, options)
        )
        self._process.start()
        self.pid = self._process.pid

    @property
    def output(self):
        return self._log.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while True:
            alive = self._process.is_alive()
            if condition():
                return
            assert alive and time.monotonic() < deadline, self.output
            time.sleep(0.002)

    def wait_for(self, text):
        self.wait_until(lambda: text in self.output)

    def send(self, number):
        if self._process.is_alive():
            os.kill(self._process.pid, number)

    def status(self):
        self._process.join(PATIENCE)
        assert self._process.exitcode is not None, self.output
        return self._process.exitcode

    def kill(self):
        self.send(signal.SIGKILL)
        return self.status()


def command(*argv):
    from tf1train.cli.main import main

    main([str(argument) for argument in argv])


def loopback_hosts(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    hosts = [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]
    for listener in listeners:
        listener.close()
    return hosts
