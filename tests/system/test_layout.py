"""The manual's account of the code: its folders, its names and its state machines."""

import re
from collections import Counter
from pathlib import Path

import pytest

pytestmark = pytest.mark.uninstrumented

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page.read_text()
         for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*.md")]}
PRODUCT = ("pool", "datapath", "provider", "tools", "lab")
FILES = [file.relative_to(ROOT) for top in (*PRODUCT, "tests", "bench", "cmake", ".ci")
         for file in (ROOT / top).rglob("*") if file.is_file() and "__pycache__" not in file.parts]
FILES += [file.relative_to(ROOT) for file in ROOT.iterdir() if file.is_file()]
# Without comments, which may be as stale as the manual.
CODE = {file: re.sub(r"//.*", "", (ROOT / file).read_text()) for file in FILES
        if file.suffix in (".cpp", ".hpp", ".py", ".txt") or file.name == "dev"}
CODE.pop(Path(__file__).relative_to(ROOT))
WORDS = {file: set(re.findall(r"\w+", text)) for file, text in CODE.items()}

# The names in the manual that belong to other projects, and that our code has no use for.
FOREIGN = re.compile(r"(ibv|rdma|rxe|mlx\w*|net|ucp|ucx|ib|fi|mpi|pthread)_\w+|[A-Z0-9_]+")


def quoted(page):
    """What a page has in backquotes, less the left column of the table that starts from rxe."""
    page = re.sub(r"^```.*?^```", "", page, flags=re.M | re.S)
    page = re.sub(r"^\| rxe \| verbena \|\n(?:\|.*\n)+",
                  lambda table: re.sub(r"^\|[^|]*", "", table[0], flags=re.M), page, flags=re.M)
    return set(re.findall(r"`([^`\n]+)`", page))


def is_defined(name):
    """`A::b` needs a file that declares A and has the word b."""
    *scopes, last = name.split("::")
    scope = rf"\b(class|struct|enum|namespace) [\w:]*\b{scopes[-1]}\b[^;]" if scopes else ""
    return any(last in words and re.search(scope, CODE[file]) for file, words in WORDS.items())


@pytest.mark.parametrize("page", sorted(PAGES))
def test_each_source_file_that_the_manual_names_exists(page):
    paths = {f"/{path}" for file in FILES for path in (file, *file.parents)}
    named = [text for text in quoted(PAGES[page])
             if re.fullmatch(r"[\w/]+\.(cpp|hpp|py|sh)", text)
             or re.fullmatch(rf"({'|'.join(PRODUCT)}|tests|bench)/[\w/.]*", text)]
    endings = {f"/{name.rstrip('/')}" for name in named}
    assert {ending for ending in endings if not any(p.endswith(ending) for p in paths)} == set()


@pytest.mark.parametrize("page", sorted(PAGES))
def test_each_function_and_class_that_the_manual_names_exists(page):
    names = [text.removesuffix("()") for text in quoted(PAGES[page])
             if re.fullmatch(r"[A-Za-z]\w*(::\w+)*(\(\))?", text)]
    ours = [name for name in names if re.search(r"_|::|^[A-Z]", name)
            and not FOREIGN.fullmatch(name)]
    assert sorted(name for name in ours if not is_defined(name)) == []


def test_a_name_that_does_not_exist_is_noticed():
    assert is_defined("Lane::post_send")
    assert not is_defined("Lane::no_such_function")
    assert not is_defined("Cq::post_send")


def test_the_architecture_page_has_each_folder():
    folders = {Path(*file.parts[:2]) for file in FILES
               if file.parts[0] in ("datapath", "provider") and len(file.parts) > 2}
    listed = re.findall(r"^\| `((?:datapath|provider)/\w+)/`", PAGES["architecture.md"], re.M)
    assert sorted(listed) == sorted(map(str, folders))


@pytest.mark.parametrize("top", ["datapath", "provider"])
def test_each_folder_includes_only_those_below_it_on_that_page(top):
    order = re.findall(r"^\| `(?:datapath|provider)/(\w+)/`", PAGES["architecture.md"], re.M)
    wrong = [(str(file), used) for file, text in CODE.items() if file.parts[0] == top
             for used in re.findall(r'#include "(\w+)/', text)
             if used in order and order.index(used) < order.index(file.parts[1])]
    assert wrong == []


def test_no_folder_of_the_product_is_crowded():
    counts = Counter(file.parent for file in FILES
                     if file.parts[0] in PRODUCT and file.suffix in (".cpp", ".hpp"))
    assert {str(folder): count for folder, count in counts.items() if count > 24} == {}


@pytest.mark.parametrize("task, driver", [
    ("requester", "requester.cpp"), ("responder", "rc_responder.cpp"),
    ("completer", "completer.cpp")])
def test_the_diagram_the_enum_and_the_driver_have_the_same_states(task, driver):
    header = CODE[Path("datapath/transport/states.hpp")]
    enum, names = re.search(rf"enum class {task.title()}State[^{{]*{{(.*?)}}.*?names{{(.*?)}}",
                            header, re.S).groups()
    *states, last = re.findall(r"\w+", enum)
    assert last == "done"
    assert re.findall(r"\w+", names) == [*states, last]
    source = CODE[Path("datapath/transport/rc", driver)]
    assert re.findall(r"enters\(State::(\w+)", source) == states

    diagram = re.search(rf"## The {task}\n.*?flowchart TD\n(.*?)```", PAGES["tasks.md"], re.S)[1]
    diagram = re.sub(r"\|.*?\|", "", diagram)
    assert set(re.findall(r"\w+", diagram)) == set(states)
    for sources, targets in re.findall(r"(.*) -[.-]-?> (.*)", diagram):
        assert (max(map(states.index, re.findall(r"\w+", sources)))
                < min(map(states.index, re.findall(r"\w+", targets))))
