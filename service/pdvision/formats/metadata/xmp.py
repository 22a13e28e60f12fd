"""A picture's XMP packet, cut down to a list of properties.

Credits, rights, captions, keywords and the facts of the shot are kept. Thumbnails, embedded originals, depth maps,
faces' regions, an editor's settings and history, and the pixels' size and orientation are not.
"""

import re
from collections.abc import Iterator
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_ANY = ".*"
# For each namespace, a pattern of the properties that are kept.
_KEPT = {
    "http://purl.org/dc/elements/1.1/": "(?!format).*",
    "http://ns.adobe.com/xap/1.0/": "CreateDate|ModifyDate|CreatorTool|Label|Rating|Nickname|Identifier",
    "http://ns.adobe.com/xap/1.0/rights/": _ANY,
    "http://ns.adobe.com/photoshop/1.0/": (
        "AuthorsPosition|CaptionWriter|Category|City|Country|Credit|DateCreated|Headline|Instructions|Source|State"
        "|SupplementalCategories|TransmissionReference|Urgency"
    ),
    "http://ns.adobe.com/lightroom/1.0/": "hierarchicalSubject",
    "http://ns.adobe.com/tiff/1.0/": "Make|Model|Artist|Copyright|ImageDescription",
    "http://ns.adobe.com/exif/1.0/": "GPS.*|DateTime.*|Exposure.*|FNumber|FocalLength.*|ISOSpeedRatings|UserComment",
    "http://ns.adobe.com/exif/1.0/aux/": "Lens|LensInfo|LensID",
    "http://cipa.jp/exif/1.0/": "Lens.*|PhotographicSensitivity",
    "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/": _ANY,
    "http://iptc.org/std/Iptc4xmpExt/2008-02-29/": "(?!ImageRegion).*",
    "http://ns.useplus.org/ldf/xmp/1.0/": _ANY,
    "http://creativecommons.org/ns#": _ANY,
    "http://ns.google.com/photos/1.0/panorama/": _ANY,
    # A drone's pose, which photogrammetry needs.
    "http://www.dji.com/drone-dji/1.0/": "(?i:gps).*|.*(Altitude|Latitude|Longitude|Degree)|Rtk.*|Calibrated.*",
}
_LOCATION = re.compile("(?i)gps.*|.*(altitude|latitude|longitude)|rtk.*|location.*|city|state|country.*|coverage")
_MOST_TAGS = 2**16  # More would take long to parse, and are an editor's history.


def _is_kept(node: minidom.Element | minidom.Attr, location: bool) -> bool:
    name = node.localName or ""
    pattern = _KEPT.get(node.namespaceURI or "")
    if pattern is None or not re.fullmatch(pattern, name):
        return False
    return location or not _LOCATION.fullmatch(name)


def _children(parent: minidom.Element) -> Iterator[minidom.Element]:
    """Yield the child elements, and remove the text and the comments between them."""
    for child in list(parent.childNodes):
        if isinstance(child, minidom.Element):
            yield child
        else:
            parent.removeChild(child)


def _filter(description: minidom.Element, location: bool) -> int:
    """Remove the properties that are not on the list, and count the others. Each is an attribute or an element."""
    kept = 0
    for attribute in list(description.attributes.values()):
        if _is_kept(attribute, location):
            kept += 1
        elif attribute.namespaceURI not in (XMLNS_NAMESPACE, _RDF):
            description.removeAttributeNode(attribute)
    for child in _children(description):
        if _is_kept(child, location):
            kept += 1
        else:
            description.removeChild(child)
    return kept


def _packet(document: minidom.Document, location: bool) -> bytes | None:
    graphs = document.getElementsByTagNameNS(_RDF, "RDF")
    if not graphs:
        return None
    graph = graphs[0]
    for description in _children(graph):
        if not _filter(description, location):
            graph.removeChild(description)
    if not graph.childNodes:
        return None
    # The wrapper is made anew, so the namespaces that the old one declared move inside.
    if isinstance(graph.parentNode, minidom.Element):
        for name, value in graph.parentNode.attributes.items():
            if name.startswith("xmlns:") and not graph.hasAttribute(name):
                graph.setAttribute(name, value)
    text = f'<x:xmpmeta xmlns:x="adobe:ns:meta/">{graph.toxml()}</x:xmpmeta>'
    return f'<?xpacket begin="\N{BOM}" id="W5M0MpCehiHzreSzNTczkc9d"?>{text}<?xpacket end="w"?>'.encode()


def still_true(packet: bytes | None, location: bool = True) -> bytes | None:
    """Return a packet of the listed properties, or None if there are none or the packet is damaged."""
    if not packet or packet.count(b"<") > _MOST_TAGS:
        return None
    try:
        return _packet(minidom.parseString(packet.strip(b"\0 \t\r\n")), location)
    except (ExpatError, ValueError, LookupError, RecursionError):
        return None
