"""shape.py DEVICE ADDRESS

Prints what sysfs and `rdma -j` have for a device while programs use it: names and kinds, no values.
"""

import json
import os
import re
import stat
import subprocess
import sys
import time

device, address = sys.argv[1:]


def rdma(words):
    output = subprocess.check_output(["rdma", "-j", "-d", *words.split()])
    return [one for one in json.loads(output) if one["ifname"] == device]


def wait_for(words, text):
    for _ in range(1200):
        if text in json.dumps(rdma(words)):
            return
        time.sleep(0.1)
    sys.exit(f"`rdma {words}` never shows {text}")


shape = set()
jobs = []
try:
    for command, words, text in [
            (f"rping -s -p 7999 -a {address}", "resource show cm_id", "LISTEN"),
            (f"rping -c -p 7999 -a {address}", "resource show qp", '"RC", "state": "RTS"'),
            (f"ibv_srq_pingpong -p 7999 -g 1 -q 1 -d {device}", "resource show srq", "lqpn")]:
        jobs.append(subprocess.Popen(command.split(), stdout=subprocess.DEVNULL))
        wait_for(words, text)
    for words in ["dev", "link", "resource", "statistic", "statistic mr", "statistic qp mode",
                  *(f"resource show {kind}" for kind in "qp cq mr pd cm_id ctx srq".split())]:
        shape |= {f"rdma {words}: {key} {type(value).__name__}"
                  for one in rdma(words) for key, value in one.items()}
finally:
    for job in jobs:
        job.kill()
shape |= {f"rdma system: {word}" for word in subprocess.getoutput("rdma system").split()}

roots = {"device": f"/sys/class/infiniband/{device}", "rdma_cm": "/sys/class/misc/rdma_cm"}
for name in os.listdir("/sys/class/infiniband_verbs"):
    path = f"/sys/class/infiniband_verbs/{name}"
    if os.path.islink(path) and open(f"{path}/ibdev").read().strip() == device:
        roots["uverbs"] = path
for title, root in roots.items():
    shape.add(f"{title} -> {os.path.dirname(os.readlink(root))}")
    for folder, folders, files in os.walk(f"{root}/"):
        for name in folders + files:
            path = os.path.join(folder, name)
            kind = stat.filemode(os.lstat(path).st_mode)[0]
            shape.add(f"{title}{re.sub(r'/[0-9]+$', '/N', path.removeprefix(root))} {kind}")
print(json.dumps(sorted(shape)))
