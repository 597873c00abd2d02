"""An .xlsx file as a ZIP archive of XML parts. A part that is not edited is copied byte for byte.

Elements and relationships are matched by local name, because strict and transitional OOXML differ in their namespaces.
"""

import posixpath
import shutil
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from urllib.parse import unquote
from zipfile import ZIP64_LIMIT, ZIP_DEFLATED, ZipFile, ZipInfo

from lxml import etree

from simindex.errors import ContentError

_CONTENT_TYPES_PART = "[Content_Types].xml"


class Relationship(NamedTuple):
    """A link from one part to another."""

    id: str
    kind: str
    """The last segment of its type, such as "worksheet" or "drawing"."""
    part_name: str
    element: Any


class XlsxPackage:
    """The parts of the workbook in `archive`. The elements that it returns are edited in place, and then saved.

    Its methods raise ContentError for a part that is missing or is not well-formed XML.
    """

    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._entries_by_name = {entry.filename.lower(): entry for entry in archive.infolist()}
        self._roots_by_name: dict[str, Any] = {}
        self.workbook_part = next(iter(self.list_related_parts("", "officeDocument")), "xl/workbook.xml")

    def load_part(self, part_name: str) -> Any:
        """Return the root element of `part_name`, which is parsed once."""
        if part_name not in self._roots_by_name:
            parser = etree.XMLParser(resolve_entities=False, huge_tree=True)
            try:
                content = self._archive.read(self._entries_by_name[part_name])
                self._roots_by_name[part_name] = etree.fromstring(content, parser)
            except KeyError, etree.XMLSyntaxError:
                reason = f"the part {part_name} of the workbook cannot be rewritten; save the file again as .xlsx"
                raise ContentError("damaged", reason) from None
        return self._roots_by_name[part_name]

    def iter_relationships(self, part_name: str) -> Iterator[Relationship]:
        """Yield the relationships from `part_name`, or from the package if it is "", to the other parts."""
        directory, file_name = posixpath.split(part_name)
        relationships_part = posixpath.join(directory, "_rels", f"{file_name}.rels")
        if relationships_part not in self._entries_by_name:
            return
        for element in self.load_part(relationships_part).findall("{*}Relationship"):
            target = posixpath.normpath(posixpath.join(directory, unquote(element.get("Target", ""))))
            target = target.lstrip("/").lower()
            if element.get("TargetMode") != "External" and target in self._entries_by_name:
                yield Relationship(element.get("Id"), posixpath.basename(element.get("Type", "")), target, element)

    def list_related_parts(self, part_name: str, *kinds: str) -> list[str]:
        """Return the parts to which `part_name` has a relationship of one of `kinds`."""
        return [link.part_name for link in self.iter_relationships(part_name) if link.kind in kinds]

    def list_sheet_parts(self) -> dict[str, str]:
        """Return the part of each sheet, by the sheet's name."""
        parts_by_id = {link.id: link.part_name for link in self.iter_relationships(self.workbook_part)}
        return {
            sheet.get("name"): parts_by_id[value]
            for sheet in self.load_part(self.workbook_part).iter("{*}sheet")
            for attribute, value in sheet.items()
            if attribute.endswith("}id") and value in parts_by_id
        }

    def remove_related_parts(self, part_name: str, kind: str) -> None:
        """Remove the parts to which `part_name` has a relationship of `kind`, and the entries that declare them."""
        for link in list(self.iter_relationships(part_name)):
            if link.kind == kind:
                del self._entries_by_name[link.part_name]
                remove_element(link.element)
                for override in self.load_part(_CONTENT_TYPES_PART.lower()).findall("{*}Override"):
                    if override.get("PartName", "").lower() == f"/{link.part_name}":
                        remove_element(override)

    def save_archive(self, file: IO[bytes]) -> None:
        """Write the workbook to `file`, which need not be seekable."""
        with ZipFile(_AppendOnlyFile(file), "w") as output:
            for part_name, source_entry in self._entries_by_name.items():
                entry = ZipInfo(source_entry.filename, source_entry.date_time)
                entry.compress_type = ZIP_DEFLATED
                with output.open(entry, "w", force_zip64=source_entry.file_size > ZIP64_LIMIT // 2) as part_file:
                    if (root := self._roots_by_name.get(part_name)) is not None:
                        part_file.write(etree.tostring(root, encoding="UTF-8", standalone=True))
                    else:
                        with self._archive.open(source_entry) as source_file:
                            shutil.copyfileobj(source_file, part_file)


class _AppendOnlyFile:
    """Hides `seek` from ZipFile, which would otherwise go back to patch headers in an appending or compressing file."""

    def __init__(self, file: IO[bytes]) -> None:
        self.write = file.write
        self.flush = file.flush
        self.close = file.flush


def remove_element(element: Any) -> None:
    element.getparent().remove(element)


def get_local_name(element: Any) -> str:
    """Return the tag of `element` without its namespace."""
    return str(element.tag).rpartition("}")[2]


def append_child(parent: Any, local_name: str, **attributes: str) -> Any:
    """Append a new element in the namespace of `parent`, and return it."""
    return etree.SubElement(parent, etree.QName(etree.QName(parent).namespace, local_name), attributes)
