"""`steer` with shorter pauses.

With KILL_AFTER="METHOD path's end" it dies once it has made that write.
With LISTS=file it notes the path of each LIST there.
"""

import os
import re
import signal

from agent.cli.main import main
from agent.controller.rescue import rescuer, stages
from agent.controller.rescue.stages import Stage
from agent.kube.api import Api

stages.DEADLINES |= {Stage.EVICTING: 5}
rescuer.RETRY_PAUSE = 1
call = Api.call


def mortal(self, method, path, body=None, query=None, **options):
    answer = call(self, method, path, body, query, **options)
    if answer.keys() & {"items", "rows"}:
        with open(os.environ.get("LISTS", os.devnull), "a") as lists:
            print(path, file=lists)
    said = f"{method} {path} {(body or {}).get('metadata', {}).get('name', '')}"
    if not query and re.search(os.environ.get("KILL_AFTER", "^$"), said):
        os.kill(os.getpid(), signal.SIGKILL)
    return answer


Api.call = mortal
main()
