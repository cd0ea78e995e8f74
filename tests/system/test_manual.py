"""The commands that the manual shows. A block marked `sh` is run as it stands."""

import re
from pathlib import Path

import pytest

from testbed.links import one_host_pair

pytestmark = pytest.mark.uninstrumented

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page.read_text() for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
# By tests/apps/, test_frameworks.py and test_lab.py.
RUN_ELSEWHERE = {"applications.md", "recipes.md", "lifetimes.md"}
SH_BLOCK = re.compile(r"^```sh\n(.*?)^```", re.M | re.S)
BLOCKS = {f"{name}-{number}": block for name in sorted(PAGES.keys() - RUN_ELSEWHERE)
          for number, block in enumerate(SH_BLOCK.findall(PAGES[name]))}

# A person types too slowly to start the client before the server listens, but a script does not.
UNTIL_IT_LISTENS = "until ss -Htln | grep -q .; do kill -0 $!; sleep 0.01; done"


@pytest.mark.parametrize("block", BLOCKS)
def test_a_block_runs(sandbox, block):
    (sandbox.folder / "build").symlink_to(".")
    (sandbox.folder / "my_program").symlink_to("lib/verbena/verbena-transfer")
    script = BLOCKS[block].replace(" &\n", f" &\n{UNTIL_IT_LISTENS}\n")
    script = script.replace("/tmp/", f"{sandbox.folder}/")
    job = one_host_pair(sandbox).server.host.start(
        "sh", "-ec", f"PATH=$PWD/bin:$PATH\n{script}" + ("wait $!" if " &\n" in script else ""))
    assert job.finish().stdout or "my_program" in script


def test_the_commands_that_cannot_be_run_have_real_flags(sandbox):
    shown = {(subcommand, flag) for page in PAGES.values()
             for subcommand, rest in re.findall(r"^    (?:\S*/)?verbena (\w+)(.*)",
                                                page.replace("\\\n", ""), re.M)
             for flag in re.findall(r"--[a-z-]+", rest.split(" -- ")[0])}
    assert shown
    for subcommand, flag in shown:
        assert flag in sandbox.run_verbena(subcommand, "--help").finish().stdout


def test_each_link_leads_somewhere_and_the_readme_lists_each_page():
    for name, page in PAGES.items():
        folder = ROOT if (ROOT / name).exists() else ROOT / "docs"
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page):
            target = folder / (file or name)
            assert target.exists(), (name, file)
            assert not anchor or re.search(rf"^#+ {anchor.replace('-', '.+')}$",
                                           target.read_text(), re.M | re.I), (name, anchor)
        assert name == "README.md" or f"({(folder / name).relative_to(ROOT)})" in PAGES["README.md"]
