from xml.etree import ElementTree

import pytest


@pytest.fixture
def shown():
    """The pieces of text that a reader sees in a rendered drawing."""

    def texts(drawing):
        elements = ElementTree.fromstring(drawing.render("svg")).iter("{http://www.w3.org/2000/svg}text")
        return [(element.text or "").replace("\xa0", " ").strip() for element in elements]

    return texts


@pytest.fixture
def awkward_names():
    return ["w\\", "<in> <out>", "enc:0", "a\\|{b", "x&amp;y", "δ₁", "\\N\\n", '"q"', "<b>", "]]>"]
