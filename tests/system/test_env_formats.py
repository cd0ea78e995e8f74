"""verbena env --format, for services and CI jobs."""

import os

import pytest

pytestmark = pytest.mark.uninstrumented

AWKWARD = r"""it's "$HOME" `a` \n #é"""


def written(sandbox, name, *flags, env=None):
    return sandbox.run_verbena("env", "--format", name, *flags, env=env).finish().stdout


@pytest.mark.parametrize("name, value, text", [
    ("sh", AWKWARD, r"""export VERBENA_FABRIC='it'\''s "$HOME" `a` \n #é'"""),
    ("systemd", AWKWARD, r'''VERBENA_FABRIC="it's \"\$HOME\" \`a\` \\n #é"'''),
    ("systemd", "a\nb", 'VERBENA_FABRIC="a\nb"'),
    ("docker", AWKWARD, f"VERBENA_FABRIC={AWKWARD}"),
    ("github", AWKWARD, f"VERBENA_FABRIC={AWKWARD}"),
    (" GitHub", "a\nEND\nPATH=b", "VERBENA_FABRIC<<END_\na\nEND\nPATH=b\nEND_"),
])
def test_each_format_has_its_own_quoting(sandbox, name, value, text):
    assert written(sandbox, name, "--fabric", value).endswith(f"\n{text}\n")


@pytest.mark.parametrize("name, value, cause", [
    ("docker", "a\nPATH=b", "cannot hold VERBENA_FABRIC, whose value has a line break"),
    ("github", "a\rb", "has a control character"),
    ("systemd", b"a\xffb", "is not UTF-8"),
    ("dokcer", "a", "the nearest is docker"),
])
def test_what_a_format_cannot_hold_is_refused_and_nothing_is_printed(sandbox, name, value, cause):
    job = sandbox.run_verbena("env", "--format", name, "--fabric", os.fsdecode(value))
    assert job.wait() == 125 and job.stdout == "" and cause in job.stderr


@pytest.mark.parametrize("name", ["systemd", "docker"])
def test_a_service_or_container_gets_nothing_from_this_shell_or_host(sandbox, name):
    text = written(sandbox, name, "--netdev", "only-there0", "--pcap", "theirs.pcap",
                   env={"LD_PRELOAD": "libm.so.6"})
    assert "only-there0" in text and "libm.so" not in text
    assert not (sandbox.folder / "theirs.pcap").exists()


def test_a_github_job_keeps_its_preloads(sandbox):
    assert "LD_PRELOAD=libm.so.6:/" in written(sandbox, "github", env={"LD_PRELOAD": "libm.so.6"})


def test_the_variables_alone_give_the_device(sandbox):
    settings = written(sandbox, "docker", "--devices", 2).splitlines()
    job = sandbox.here.start("env", "-i", *settings, "/usr/bin/ibv_devices")
    assert "verbena1" in job.finish().stdout
