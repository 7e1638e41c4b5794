"""A real `playhead worker`, beside a `Workbench`."""

import signal
import subprocess
import threading

import psycopg

from tests.processes import PATIENCE, eventually


def sql(bench, query, *values):
    with psycopg.connect(bench.database_url, autocommit=True, options="-c timezone=UTC") as connection:
        cursor = connection.execute(query, values or None)
        return cursor.fetchall() if cursor.description else []


class Worker:
    def __init__(self, bench, name):
        self.bench, self.name, self.output = bench, name, []

    def start(self):
        bench, count = self.bench, "SELECT coalesce(max(id), 0) FROM playhead_queue.procrastinate_workers"
        before = sql(bench, count)
        self.process = subprocess.Popen(
            [*bench.command, "worker", "--data-dir", bench.data_dir, *bench.flags],
            env=bench.env | {"WORKER_NAME": self.name},
            cwd=bench.data_dir.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self._reader = threading.Thread(target=self.output.extend, args=(self.process.stdout,), daemon=True)
        self._reader.start()
        eventually(lambda: self.process.poll() is not None or sql(bench, count) > before, "the worker to register")
        assert self.process.poll() is None, "".join(self.output)
        return self

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def stop(self):
        self.process.terminate()
        return self.reap()

    def kill(self):
        self.process.kill()
        self.reap()

    def reap(self):
        code = self.process.wait(PATIENCE)
        self._reader.join(PATIENCE)
        self.process.stdout.close()
        return code

    def __enter__(self):
        return self.start()

    def __exit__(self, kind, *exc_info):
        self.kill()
        log = "".join(self.output)
        if kind is None:
            assert "Traceback" not in log, log
        else:
            print(log)
