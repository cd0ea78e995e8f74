"""The verbena command, with input as people type it."""

import json
import signal

import pytest

from testbed.links import dpdk_flags


def test_run_becomes_the_command(sandbox):
    job = sandbox.run_verbena("run", "--", "sh", "-c", "echo $$; exit 7")
    assert job.wait() == 7
    assert int(job.stdout) == job.process.pid
    assert sandbox.run_verbena("run", "--", "sh", "-c", "kill $$").wait() == -signal.SIGTERM


@pytest.mark.parametrize("separator", [["--"], []])
def test_the_commands_words_are_left_alone(sandbox, separator):
    words = ["--netdev", "--help", "a b", "", "--", "$HOME", "[x,y]", "++", "-h"]
    job = sandbox.run_verbena("run", *separator, "printf", r"%s\n", *words).finish()
    assert job.stdout.splitlines() == words


@pytest.mark.uninstrumented
def test_an_existing_preload_is_kept_and_nesting_adds_nothing(sandbox):
    job = sandbox.run_verbena("run", "--", sandbox.verbena, "run", "--", "printenv", "LD_PRELOAD",
                              env={"LD_PRELOAD": "libm.so.6"}).finish()
    assert job.stdout == f"libm.so.6:{sandbox.folder}/lib/verbena/libverbena-shim.so\n"


@pytest.mark.uninstrumented
def test_env_survives_eval_from_an_awkward_path(sandbox):
    home = sandbox.folder / "it's $(here) `too`"
    home.mkdir()
    home.chmod(0o777)
    for part in ("bin", "lib"):
        (sandbox.folder / part).rename(home / part)
    counters = home / 'a "b".jsonl'
    job = sandbox.here.start("sh", "-c", 'eval "$("$0" env --counters "$1")" && ibv_devinfo',
                             home / "bin/verbena", counters).finish()
    assert "verbena0" in job.stdout
    assert json.loads(counters.read_text())["links"]["shm"]["sent_pkts"] == 0


def test_a_workaround_for_libfabric_is_set_unless_the_user_has_chosen(sandbox):
    def values(env):
        return sandbox.run_verbena("run", "printenv", "FI_PROVIDER", "FI_MR_CACHE_MAX_COUNT",
                                   env=env).finish().stdout.split()
    assert values({}) == ["^ofi_rxd", "0"]
    assert values({"FI_PROVIDER": "udp", "FI_MR_CACHE_MAX_COUNT": "9"}) == ["udp", "9"]


def test_a_variable_stands_for_its_flag_and_the_flag_wins(sandbox):
    env = {"VERBENA_NETDEV": "nosuch0"}
    assert '"nosuch0": no such interface' in refusal(sandbox.run_verbena("run", "true", env=env))
    job = sandbox.run_verbena("run", "--netdev=lo", "printenv", "VERBENA_NETDEV", env=env)
    assert job.finish().stdout == "lo\n"


def refusal(job, status=125):
    assert job.wait() == status, job
    assert job.stdout == ""
    (line,) = job.stderr.splitlines()
    assert line.startswith("verbena: ")
    return line


def eal(arguments):
    return ["--dpdk", f"--no-huge -m 64 --no-pci {arguments}", "--addr", "198.18.0.1/24"]


@pytest.mark.parametrize("flags, cause", [
    (["--netdve", "lo"], 'unknown flag "--netdve"'),
    (["--netdev", "no\nsuch"], r'"no\nsuch": no such interface; choose from'),
    (["--netdev", ""], "--netdev: needs a value"),
    (["--netdev", "lo", *eal("")], "--netdev and --dpdk exclude each other"),
    (["--addr", "198.18.0.1/24"], "--addr is for --dpdk only"),
    (["--dpdk", "--no-pci"], "--dpdk needs the port's address"),
    (["--dpdk", "--no-pci", "--addr", "198.18.0.1"], "has no prefix length"),
    (["--dpdk", "--no-pci", "--addr", "198.18.0.1/33"], "from 0 to 32"),
    (["--dpdk", "--no-pci", "--addr", "198.18.0.256/24"], "is not an IPv4 address"),
    (["--dpdk", "--no-pci", "--addr", "224.0.0.1/24"], "is not a host's address"),
    (eal("--no-hueg"), "'--no-hueg'"),
    (eal("stray"), '"stray" is not an EAL option'),
    (eal("--vdev=net_nosuch"), "net_nosuch"),
    (eal(""), "no port came up"),
    (["--limits", "max_pq=1"], 'no limit is named "max_pq"'),
    (["--limits", "max_sge=31"], "max_sge takes a whole number from 1 to 30"),
    (["--devices", "0"], "give a whole number from 1 to 16"),
    (["--devices", "17"], "give a whole number from 1 to 16"),
    (["--devices", "two"], '--devices "two"'),
    (["--name", "rxe0/1"], '"rxe0/1": use only letters'),
    (["--name", ".."], '"..": use only letters'),
    (["--name", "x" * 64], "shorten it to 63"),
    (["--name", "verbena1", "--devices", "2"], 'two devices would be named "verbena1"'),
    (["--name", "a,b", "--devices", "1"], "leave out --devices"),
    (["--link-layer", "infinband"], "the nearest is infiniband"),
    (["--fabric-dir", "/nosuch"], '"/nosuch": No such file'),
    (["--fabric-dir", "bin/verbena"], "Not a directory"),
    (["--check=loud"], "say on, off or fatal"),
    (["--check", "fatal"], "as in --check=fatal"),
    (["--check", "ON"], "as in --check=ON"),
    (["--fabric", "x" * 65], "shorten it to 64"),
    (["--counters", "/nosuch/file"], '"/nosuch/file": No such file'),
])
def test_a_wrong_flag_is_named_before_the_command_starts(sandbox, flags, cause):
    assert cause in refusal(sandbox.run_verbena("run", *flags, "--", "echo", "started"))


@pytest.mark.parametrize("words, status, cause", [
    ([], 125, "say `run` or `env`"),
    (["ibv_devices"], 125, 'unknown subcommand "ibv_devices"'),
    (["run"], 125, "no command to run"),
    (["env", "ibv_devices"], 125, "takes no command"),
    (["run", "--", "nosuch"], 127, 'cannot run "nosuch"'),
    (["run", "--", "/"], 126, 'cannot run "/"'),
])
def test_a_wrong_command_is_named(sandbox, words, status, cause):
    assert cause in refusal(sandbox.run_verbena(*words), status)


def test_a_wrong_variable_that_bypasses_the_command_is_named_too(sandbox):
    job = sandbox.run_verbena("run", "env", "VERBENA_NETDEV=nosuch0", "ibv_devices").finish()
    assert "verbena0" not in job.stdout
    assert 'verbena: --netdev "nosuch0": no such interface' in job.stderr


def test_the_device_opens_though_its_counters_cannot_be_kept(sandbox):
    job = sandbox.run_verbena("run", "env", "VERBENA_COUNTERS=/nosuch/file", "ibv_devinfo").finish()
    assert "PORT_ACTIVE" in job.stdout
    assert '"/nosuch/file": No such file or directory; going on without it' in job.stderr


def test_a_memif_client_without_a_server_is_told_so(sandbox):
    vdev = f"net_memif,role=client,socket={sandbox.folder}/none.sock,socket-abstract=no"
    job = sandbox.run_verbena("run", *dpdk_flags("alone", vdev, "198.18.0.2"), "ibv_devinfo")
    assert job.wait() != 0
    assert "is its server, role=server, running?" in job.stderr
