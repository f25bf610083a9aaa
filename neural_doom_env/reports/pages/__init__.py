"""Self-contained HTML pages. Every value is escaped, and every picture and video is inlined."""

import base64
import mimetypes
from pathlib import Path
from typing import Any

import jinja2

from neural_doom_env.support.storage import write_bytes


def data_url(path: Path) -> str:
    text = base64.b64encode(path.read_bytes()).decode()
    return f"data:{mimetypes.guess_type(path)[0]};base64,{text}"


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    write_bytes(path, environment.get_template(template).render(values).encode(errors="replace"))
