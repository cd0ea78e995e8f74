"""The shell blocks of the manual, which the tests run as they are written."""

import re

from .sandbox import CHECKOUT


def blocks_of(page: str) -> dict[str, str]:
    """Returns the first block under each heading that has one."""
    text = (CHECKOUT / "docs" / page).read_text()
    return dict(re.findall(r"^#+ ([^\n]*)(?:(?!^#+ ).)*?^```sh\n(.*?)^```", text, re.M | re.S))
