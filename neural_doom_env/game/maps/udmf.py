"""UDMF, the text format of most scenarios: blocks such as `vertex { x = 0.0; y = 64.0; }`."""

import codecs
import re
from typing import Any

import msgspec

from neural_doom_env.errors import UserError
from neural_doom_env.game.maps.records import (
    LIMITS,
    Line,
    Map,
    Sector,
    Side,
    Thing,
    Vertex,
    check_limit,
)

# Its settings, and a list of blocks for each kind.
Document = dict[str, Any]

_KINDS = {"vertex": Vertex, "linedef": Line, "sidedef": Side, "sector": Sector, "thing": Thing}
# To one player of Doom, in an engine that draws no glow.
_HARMLESS = re.compile(r"comment|dm|coop|class\d+|skill\d+|user_\w+|\w+glow(color|height)")

# Nothing is matched twice, so no text takes long.
_GAP = r"(?:\s++|//[^\n]*+|/\*.*?\*/)*+"
_VALUE = r'"(?:[^"\\]|\\.)*+"|[-+\w.]{1,40}+'
_STATEMENT = re.compile(
    rf"(?:(?P<name>\w++){_GAP}(?:\{{|={_GAP}(?P<value>{_VALUE}){_GAP};)|\}}){_GAP}", re.DOTALL
)
_FIRST_GAP = re.compile(_GAP, re.DOTALL)


def parse(data: bytes) -> Document:
    text, document = data.removeprefix(codecs.BOM_UTF8).decode("latin-1").rstrip("\0"), Document()
    block, place = document, next(_FIRST_GAP.finditer(text)).end()
    try:
        while place < len(text):
            if not (found := _STATEMENT.match(text, place)):
                raise ValueError
            name, value = found["name"], found["value"]
            if value:
                block[name.lower()] = _value(value)
            elif bool(name) != (block is document):  # a block in a block, or a stray brace
                raise ValueError
            else:
                block = _new_block(document, name.lower()) if name else document
            place = found.end()
        if block is not document:
            raise ValueError
    except UserError:
        raise
    except ValueError:
        line = text.count("\n", 0, place) + 1
        raise UserError(f"its TEXTMAP is damaged at line {line}") from None
    return document


def _new_block(document: Document, kind: str) -> dict[str, Any]:
    if not isinstance(blocks := document.setdefault(kind, []), list):
        raise ValueError
    blocks.append({})
    if kind in LIMITS:
        check_limit(kind, len(blocks))
    return blocks[-1]


def _value(text: str) -> Any:
    if text[0] == '"':
        return re.sub(r"\\(.)", r"\1", text[1:-1], flags=re.DOTALL)
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?(\d+|0x[\da-f]+)", text, re.IGNORECASE):
        return int(text, 16 if "x" in text.lower() else 10)
    return float(text)


def write(document: Document) -> bytes:
    def statements(block: dict[str, Any]) -> str:
        return "".join(
            f"{name}={_text(x)};" for name, x in block.items() if not isinstance(x, list)
        )

    kinds = ((kind, x) for kind, x in document.items() if isinstance(x, list))
    blocks = (f"{kind}{{{statements(block)}}}" for kind, own in kinds for block in own)
    return "\n".join([statements(document), *blocks]).encode("latin-1")


def _text(value: Any) -> str:
    if isinstance(value, str):
        return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'
    return str(value).lower()


def to_map(document: Document) -> Map:
    own, unread = {}, set(document) - {"namespace", *_KINDS}
    for kind, record in _KINDS.items():
        if not isinstance(blocks := document.get(kind, []), list):
            raise UserError(f"its {kind} is no block")
        keys = {key for block in blocks for key in block} - set(record.__struct_fields__)
        unread |= {f"{kind}.{key}" for key in keys if not _HARMLESS.fullmatch(key)}
        own[kind] = [{key: _capitals(x) for key, x in block.items()} for block in blocks]
    namespace = str(document.get("namespace", "")).lower()
    try:
        return msgspec.convert(own | {"namespace": namespace, "unread": unread}, Map)
    except msgspec.ValidationError as error:
        raise UserError(str(error)) from None


def _capitals(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


def to_document(level: Map) -> Document:
    return {key: x for key, x in msgspec.to_builtins(level).items() if key != "unread"}
