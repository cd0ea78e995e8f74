"""What the tarball's programs need from a system, and what they add to a process."""

import re
import subprocess

import pytest

GLIBC = r"lib(c|m|dl|rt|pthread)\.so\.\d|ld-linux.*"
OF_LIBIBVERBS = r"libibverbs\.so\.1|libnl(-route)?-3\.so\.200"


@pytest.fixture(scope="module")
def headers(unpacked):
    """The dynamic sections and the symbol versions of all programs and libraries."""
    files = [file for file in unpacked.rglob("*") if file.is_file() and not file.is_symlink()
             and file.read_bytes().startswith(b"\x7fELF")]
    assert len(files) == 6
    return subprocess.check_output(["readelf", "-dV", *files], text=True)


def test_it_needs_only_glibc_and_what_libibverbs_needs(headers):
    needed = set(re.findall(r"Shared library: \[(.*)\]", headers))
    assert {name for name in needed if not re.fullmatch(f"{GLIBC}|{OF_LIBIBVERBS}", name)} == {
        "libverbena-isal.so"}


def test_glibc_2_28_is_enough(headers):
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers))) <= 28


def test_no_library_is_sought_outside_the_tarball(headers):
    paths = ":".join(re.findall(r"Library r\w*path: \[(.*)\]", headers)).split(":")
    assert [path for path in paths if not path.startswith("$ORIGIN")] == []


def test_no_symbol_of_the_cpp_runtime_is_exported_or_imported(unpacked):
    def symbols(library, *flags):
        return subprocess.check_output(
            ["nm", "--dynamic", "--format=just-symbols", *flags,
             unpacked / f"lib/verbena/libverbena-{library}.so"], text=True).split()

    assert symbols("rdmav34", "--defined-only") == []
    of_cpp = r"_Z[NSnd]|_Unwind|__gxx|__cxa_(throw|begin|guard)"
    assert [name for name in symbols("rdmav34") + symbols("shim") if re.match(of_cpp, name)] == []
