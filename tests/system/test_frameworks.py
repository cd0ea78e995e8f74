"""libfabric, UCX and Open MPI, each run as docs/recipes.md says."""

import json
import re

import pytest

from testbed.links import CLIENT_IP, SERVER_IP, one_host_pair
from testbed.recipes import blocks_of

pytestmark = pytest.mark.uninstrumented

BLOCKS = blocks_of("recipes.md")


def has_raced_its_peers_exit(job):
    """fi_pingpong ends without a barrier. If the last completion and the peer's disconnect both
    come between two of rxm's polls, rxm destroys the QP, and itself reports the send as flushed."""
    return ("rdm" in job.argv and re.search(r"^1m +10 +=10 ", job.stdout, re.M)
            and job.stderr.endswith("cq_readerr: Work Request Flushed Error\n"))


def run_with_tcp_start(site, port, server_command, client_command, env=None):
    server = site.server.start(*server_command, env=env)
    server.wait_for_listener(port)
    client = site.client.start(*client_command, env=env)
    for job in (client, server):
        assert job.wait() == 0 or has_raced_its_peers_exit(job), f"{client}\n{server}"
    assert site.links_used() == {site.link}
    return client.stdout


@pytest.mark.parametrize("endpoint", ["msg", "rdm", "dgram"])
def test_fi_pingpong(site, endpoint):
    command = ["fi_pingpong", "-p", "verbs", "-c", "-e", endpoint]
    output = run_with_tcp_start(site, 47592, command, [*command, SERVER_IP])
    assert re.search(r"^1k +10 +=10 ", output, re.M)


@pytest.mark.parametrize("test", ["tag_lat", "tag_bw", "ucp_put_lat", "ucp_put_bw", "ucp_get",
                                  "ucp_add", "ucp_fadd", "ucp_swap", "ucp_cswap"])
def test_ucx_perftest(site, test):
    command = ["sh", "-c", 'exec ucx_perftest "$@" </dev/ptmx', "-"]
    output = run_with_tcp_start(site, 13337, command,
                                [*command, SERVER_IP, "-t", test, "-n", 500, "-w", 50],
                                dict(re.findall(r"(UCX_\w+)=(\S+)", BLOCKS["UCX"])))
    assert re.search(r"Final: +500 ", output)
    assert "WARN" not in output and "ERROR" not in output


@pytest.mark.parametrize("port, command, client_words", [
    (47592, ["fi_pingpong", "-p", "verbs", "-c", "-S", 1024, "-e", "msg"], []),
    (47592, ["fi_pingpong", "-p", "verbs", "-c", "-S", 1024, "-e", "dgram"], []),
    (13337, ["sh", "-c", 'exec ucx_perftest "$@" </dev/ptmx', "-"], ["-t", "tag_lat", "-n", 500]),
], ids=["msg", "dgram", "ucx"])
def test_on_infiniband(site, port, command, client_words):
    env = {**dict(re.findall(r"(UCX_\w+)=(\S+)", BLOCKS["UCX"])), "VERBENA_LINK_LAYER": "ib"}
    output = run_with_tcp_start(site, port, command, [*command, SERVER_IP, *client_words], env)
    assert re.search(r"^1k +10 +=10 |Final: +500 ", output, re.M) and "ERROR" not in output


def mpi_settings(name):
    """The words of a variable that the manual sets."""
    return re.search(rf'^{name}="(.*)"', BLOCKS["Open MPI"], re.M)[1].split()


@pytest.mark.parametrize("transport", ["ucx", "libfabric"])
@pytest.mark.slow
def test_open_mpi(site, sandbox, transport):
    hosts = ["--oversubscribe"]
    if site.link == "udp":
        # In place of ssh. Ranks on one machine tell their hosts apart by name.
        agent = sandbox.folder / "agent"
        agent.write_text(f"""#!/bin/sh
            shift
            exec nsenter --net=/proc/{site.client.host.holder}/ns/net unshare --uts \\
                sh -c "hostname other; $*"
        """)
        agent.chmod(0o755)
        hosts = ["--mca", "plm_rsh_agent", agent, "--host", f"localhost:4,{CLIENT_IP}:4"]
    counters = sandbox.folder / "ranks.jsonl"
    job = site.server.host.start_as_admin(
        "mpirun", "--allow-run-as-root", "-np", 8, *hosts, *mpi_settings("launch"),
        *mpi_settings("one_sided"), *mpi_settings(transport), sandbox.verbena, "run",
        *site.server.flags, "--counters", counters, "--", "bin/mpi_check",
        env={"TMPDIR": str(sandbox.folder)})
    assert job.finish().stdout == "8 ranks agree\n"

    sent = {}
    for line in map(json.loads, counters.read_text().splitlines()):
        sent[line["pid"]] = {name: link["sent_bytes"] for name, link in line["links"].items()}
    assert len(sent) == 8
    # A rank sends two largest messages to each other one, of which four may be on the other host.
    for rank in sent.values():
        assert rank["shm"] + rank["udp"] > 7 * 2 * 400_000
        assert rank[site.link] > 4 * 2 * 400_000


@pytest.mark.parametrize("title", list(BLOCKS)[1:])
@pytest.mark.slow
def test_each_recipe_runs_as_it_is_written(sandbox, title):
    (sandbox.folder / "my_program").symlink_to("bin/mpi_check")
    (sandbox.folder / "my_tests").symlink_to("/usr/bin/ibv_devinfo")
    # A server's failure counts too.
    script = f'PATH=$PWD/bin:$PATH\n{BLOCKS["Recipes"]}{BLOCKS[title]}wait ${{!:+"$!"}}'
    job = one_host_pair(sandbox).server.host.start("sh", "-ec", script, env={
        "TMPDIR": str(sandbox.folder),
        "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"})
    assert job.finish().stdout
