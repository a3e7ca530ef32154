# The start of both runners: checks the confinement, and reads the request and its inputs.
import json
import os
import signal
import sys

try:
    child = os.fork()
except OSError:
    pass
else:
    if child == 0:
        os._exit(0)
    sys.exit("Not run: this container runtime does not enforce the ban on subprocesses.")

os.dup2(1, 2)  # one stream keeps the output in order
request = json.loads(sys.stdin.buffer.readline())
for given in request["inputs"] or []:
    os.makedirs(os.path.dirname(given["path"]), exist_ok=True)
    with open(given["path"], "wb") as copy:
        copy.write(sys.stdin.buffer.read(given["size"]))

# The plane enforces the time limit. This is for when the plane has died.
signal.signal(signal.SIGALRM, lambda *_: os._exit(124))
signal.alarm(request["seconds"] + 5)

