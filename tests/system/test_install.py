"""What `cmake --install` and CPack make."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.uninstrumented

TOOLS = Path(__file__).parents[2] / "tools"


def test_the_tree_works_after_a_move_to_a_path_with_a_space(sandbox):
    sandbox.here.configure("cmake", "--install", sandbox.build, "--prefix", "first")
    prefix = (sandbox.folder / "first").rename(sandbox.folder / "my tools")
    verbena = prefix / "bin/verbena"
    assert "has arrived intact" in sandbox.here.start(verbena, "doctor").finish().stdout
    assert "late-reference" in sandbox.here.start(verbena, "lab").finish().stdout
    for file in ("share/man/man1/verbena.1", "share/bash-completion/completions/verbena"):
        assert (prefix / file).is_file()


@pytest.mark.slow
def test_only_the_optional_package_depends_on_dpdk(sandbox):
    sandbox.here.configure("cpack", "--config", sandbox.build / "CPackConfig.cmake", "-B", "debs")
    needs = {file.name.split("_")[0]: sandbox.here.configure("dpkg-deb", "--field", file, "Depends")
             for file in sandbox.folder.glob("debs/*.deb")}
    assert needs.keys() == {"verbena", "verbena-dpdk"}
    assert "libibverbs1" in needs["verbena"] and "libisal2" in needs["verbena"]
    assert "librte" not in needs["verbena"] and "librte-ethdev" in needs["verbena-dpdk"]


def test_the_man_page_has_every_subcommand_and_flag(sandbox):
    page = (TOOLS / "verbena.1").read_text().replace("\\-", "-")
    usage = sandbox.run_verbena("--help").finish().stdout
    for subcommand in set(re.findall(r"^  verbena (\w+)", usage, re.M)) - {"lab"}:
        assert f"verbena {subcommand}" in page
        text = sandbox.run_verbena(subcommand, "--help").finish().stdout
        for flag in re.findall(r"^  (--[\w-]+)", text, re.M):
            assert f"{flag}\\fR" in page


@pytest.mark.parametrize("line, choices", [
    ("do", "doctor"),
    ("run --dp", "--dpdk --dpdk-poll --dpdk-queues"),
    ("run --log w", "warn"),
    ("run --netdev lo ibv_rc_p", "ibv_rc_pingpong"),
    ("run --check ibv_rc_p", "ibv_rc_pingpong"),
    ("run -- ibv_devinfo --d", ""),
    ("ls --j", "--json"),
    ("inject 1 port", "port-down port-up"),
])
def test_completion(sandbox, line, choices):
    script = """source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
                _verbena "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
    output = sandbox.here.configure("bash", "-c", script, TOOLS / "completion.bash",
                                    sandbox.verbena, *line.split())
    assert set(output.split()) == set(choices.split())
