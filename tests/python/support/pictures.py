"""Reads the picture of a plan."""

from html.parser import HTMLParser


class Element:
    def __init__(self, tag, attributes):
        self.tag, self.attributes, self.children = tag, dict(attributes), []

    @property
    def text(self):
        return "".join(child if isinstance(child, str) else child.text for child in self.children)

    def descendants(self):
        for child in self.children:
            if isinstance(child, Element):
                yield child
                yield from child.descendants()

    def find(self, name):
        """By tag or by class."""
        return [x for x in self.descendants() if name in (x.tag, *x.attributes.get("class", "").split())]

    def texts(self, name):
        return [element.text for element in self.find(name)]


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open = [Element("document", ())]

    def handle_starttag(self, tag, attributes):
        element = Element(tag, attributes)
        self.open[-1].children.append(element)
        if tag != "meta":
            self.open.append(element)

    def handle_endtag(self, tag):
        assert self.open.pop().tag == tag

    def handle_data(self, data):
        self.open[-1].children.append(data)


def parse(html):
    parser = _Parser()
    parser.feed(html)
    (document,) = parser.open
    return document


def lines_of(element):
    """The operations beside each source line."""
    return {"".join(line.texts("t-text")): line.texts("t-operation") for line in element.find("t-line")}
