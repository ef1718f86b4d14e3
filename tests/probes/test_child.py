import signal
import threading

import psutil

from lab.sandbox import wait_for
from probes import child


def test_a_child_that_ignores_sigterm_dies_at_the_deadline_with_its_own_children():
    done = child.run(["sh", "-c", "trap '' TERM; sleep 600 & echo $!; wait"], deadline=1)
    assert done.status is None

    def gone():
        try:
            return psutil.Process(int(done.stdout)).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for("the grandchild to die", gone)


def test_output_that_is_not_utf8_is_kept():
    assert child.run(["sh", "-c", r"printf 'a\377b'; exit 3"], 30) == child.Finished(3, "a\ufffdb", "")


def test_an_interrupted_thread_loses_its_child_and_any_later_one(tmp_path):
    ends, started = [], tmp_path / "started"
    command = ["sh", "-c", f"touch {started}; sleep 600"]
    thread = threading.Thread(target=lambda: ends.extend(child.run(command, 600).status for _ in range(2)))
    thread.start()
    wait_for("the child", started.exists)
    child.interrupt(thread)
    thread.join()
    assert ends == [-signal.SIGKILL] * 2
    assert child.run(["true"], 30).status == 0
