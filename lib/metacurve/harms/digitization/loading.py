"""Load a PDF, SVG, PNG or JPEG file as a page."""

import math
import warnings
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image, ImageOps

from metacurve.errors import DataError
from metacurve.harms.digitization.page import Page, create_error
from metacurve.validation import require_choice
lazy from metacurve.harms.digitization.pdf import convert_svg, read_pdf_page

MAX_PIXEL_COUNT = 100_000_000
MAX_SVG_BYTES = 20_000_000
# A larger image is reduced to the second count, since more pixels add time and no accuracy.
MAX_WORKING_PIXEL_COUNT, REDUCED_PIXEL_COUNT = 9_000_000, 4_000_000
_STRIP_HEIGHT = 32
_EXPORT_REMEDY = "Save the figure again as PDF, SVG, PNG or JPEG."


def load_page(path: Path, page_number: int | None) -> Page:
    """Load page ``page_number`` of ``path``, counting from 1. The content determines the format."""
    try:
        with path.open("rb") as file:
            header = file.read(1024)
    except OSError as error:
        raise create_error(f"The file cannot be opened: {error.strerror}.", "") from None
    if b"%PDF-" in header:
        return read_pdf_page(path, page_number)
    require_choice("page", page_number or 1, [1])
    if header.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return read_pdf_page(convert_svg(_read_svg(path)), 1)
    return Page(_read_image(path))


def _read_svg(path: Path) -> str:
    if path.stat().st_size > MAX_SVG_BYTES:
        raise create_error(f"The SVG file exceeds {MAX_SVG_BYTES:,} bytes.", "Export one figure.")
    try:
        return ElementTree.canonicalize(from_file=path)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise create_error(f"The SVG file is damaged: {error}.", _EXPORT_REMEDY) from None


def _read_image(path: Path) -> Image.Image:
    """Decode ``path`` as RGB on white, with at most ``MAX_WORKING_PIXEL_COUNT`` pixels."""
    size_error = create_error(
        f"The image has more than {MAX_PIXEL_COUNT // 10**6} megapixels.", "Crop it or reduce it."
    )
    try:
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=["PNG", "JPEG"]) as source,
        ):
            if math.prod(source.size) > MAX_PIXEL_COUNT:
                raise size_error
            return _flatten_image(source)
    except Image.DecompressionBombError:
        raise size_error from None
    except DataError:
        raise
    except OSError, SyntaxError, ValueError:
        problem = "The file is damaged, or is not a PDF, SVG, PNG or JPEG file."
        raise create_error(problem, _EXPORT_REMEDY) from None


def _flatten_image(source: Image.Image) -> Image.Image:
    pixel_count = math.prod(source.size)
    is_large = pixel_count > MAX_WORKING_PIXEL_COUNT
    factor = math.ceil(math.sqrt(pixel_count / REDUCED_PIXEL_COUNT)) if is_large else 1
    image = Image.new("RGB", [math.ceil(length / factor) for length in source.size], "white")
    # Averaging 2 × 2 samples of each block is much faster than averaging all its pixels.
    sample_count = min(factor, 2)
    # Conversion by strips avoids a second copy of a large image.
    for top in range(0, image.height, _STRIP_HEIGHT):
        bottom = min(top + _STRIP_HEIGHT, image.height)
        strip = source.resize(
            (sample_count * image.width, sample_count * (bottom - top)),
            Image.Resampling.NEAREST,
            (
                0,
                top * source.height / image.height,
                source.width,
                bottom * source.height / image.height,
            ),
        )
        if strip.mode == "I;16":
            strip = strip.point(lambda value: value / 257)
        strip = strip.convert("RGBA").reduce(sample_count)
        image.paste(strip, (0, top), strip)
    image.getexif().update(source.getexif())
    ImageOps.exif_transpose(image, in_place=True)
    return image
