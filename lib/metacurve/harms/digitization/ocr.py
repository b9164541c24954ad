"""Read words from the file's own text, or else with Tesseract."""

import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
lazy import pytesseract

from metacurve.harms.digitization.page import Page, Word, create_error

TIMEOUT_SECONDS = 60
MAX_WORD_COUNT = 400
# Tesseract accepts an image of at most 32,767 rows.
_MAX_SHEET_LINE_COUNT = 450

type _Rendering = tuple[int, float, float]
"""The height of the glyphs in pixels, their horizontal stretch, and the gamma."""

_NUMBER_RENDERINGS = ((24, 1.0, 1.0), (32, 1.2, 1.5), (28, 1.1, 0.8))
_RETRY_RENDERINGS = ((22, 1.1, 1.2), (26, 1.0, 0.9), (30, 1.15, 1.3), (34, 1.05, 1.0))
_TEXT_RENDERING = (32, 1.0, 1.0)
_PREFIX = "88"
_LINE_PITCH, _MARGIN = 70, 20
_NUMBER_CHARACTERS = "0123456789.,%()"


def has_tesseract() -> bool:
    return shutil.which("tesseract") is not None


def can_read(words: Sequence[Word]) -> bool:
    """Test whether the file stores the text of ``words``, or Tesseract is installed."""
    return all(word.text is not None for word in words) or has_tesseract()


def read_phrases(page: Page, phrases: Iterable[Word | None]) -> dict[Word | None, str]:
    """Map each of ``phrases`` to its text. That of an illegible phrase or of None is ``""``."""
    words = list(filter(None, phrases))
    if has_tesseract() and any(word.text is None for word in words):
        texts = _recognize_lines([_render_word(page, word, *_TEXT_RENDERING) for word in words])
    else:
        texts = [word.text or "" for word in words]
    return {None: ""} | {
        word: text.strip(" —_|:;,~=") for word, text in zip(words, texts, strict=True)
    }


def read_numbers(page: Page, words: Sequence[Word]) -> list[list[str]]:
    """Return the alternative readings of each of ``words``, the most frequent first.

    A word is read in several renderings, so a single reading means that all of them agree.
    A disagreement is settled only by a second, unanimous set of renderings.
    """
    if all(word.text is not None for word in words):
        return [[str(word.text)] for word in words]
    if len(words) > MAX_WORD_COUNT:
        raise create_error("The image has too much text.", "Crop it to one figure.")
    readings = _read_renderings(page, words, _NUMBER_RENDERINGS, prefixes_all=False)
    disputed = [index for index, texts in enumerate(readings) if len(texts) > 1]
    if disputed:
        disputed_words = [words[index] for index in disputed]
        retries = _read_renderings(page, disputed_words, _RETRY_RENDERINGS, prefixes_all=True)
        for index, texts in zip(disputed, retries, strict=True):
            is_confirmed = len(texts) == 1 and texts[0] in readings[index]
            readings[index] = (
                texts if is_confirmed else list(dict.fromkeys(texts + readings[index]))
            )
    return readings


def _read_renderings(
    page: Page, words: Sequence[Word], renderings: Sequence[_Rendering], prefixes_all: bool
) -> list[list[str]]:
    """Return the distinct readings of each of ``words`` in ``renderings``, by frequency.

    Tesseract misreads a short number less often after other digits. ``_PREFIX`` precedes each
    single digit, or each word if ``prefixes_all`` is true.
    """
    samples = [
        (
            word,
            rendering,
            _PREFIX * (prefixes_all or min(word.box.width, word.box.height) < word.size),
        )
        for rendering in renderings
        for word in words
    ]
    images = [_render_word(page, word, *rendering, prefix) for word, rendering, prefix in samples]
    texts = _recognize_lines(images, f"-c tessedit_char_whitelist={_NUMBER_CHARACTERS}")
    texts = [
        text.replace(" ", "").removeprefix(prefix) if text.startswith(prefix) else ""
        for text, (*_, prefix) in zip(texts, samples, strict=True)
    ]
    readings = []
    for index, word in enumerate(words):
        word_texts = texts[index :: len(words)]
        if _starts_with_point(_crop_word(page, word, 0)):
            word_texts = [f".{text.lstrip('.,')}" for text in word_texts]
        readings.append([text for text, _ in Counter(word_texts).most_common()])
    return readings


def _starts_with_point(darkness: np.ndarray) -> bool:
    """Test whether the word ``darkness`` starts with a decimal point, which Tesseract omits."""
    height, width = darkness.shape
    is_ink = darkness > darkness.min() + 0.3 * np.ptp(darkness)
    (rows,) = np.nonzero(is_ink[:, : round(0.25 * height)].any(1))
    is_on_baseline = rows.size and rows[0] > 0.65 * height and rows[-1] > 0.8 * height
    return bool(is_on_baseline and width > 0.7 * height)


def _crop_word(page: Page, word: Word, margin: float) -> np.ndarray:
    """Return the darkness within ``margin`` pixels of ``word``, rotated to be upright."""
    return np.rot90(page.darkness[word.box.expand(margin).slices], -word.is_rotated)


def _render_word(
    page: Page, word: Word, height: int, stretch: float, gamma: float, prefix: str = ""
) -> Image.Image:
    """Crop ``word`` as black on white, with glyphs ``height`` pixels high, after ``prefix``."""
    image = Image.fromarray(_crop_word(page, word, max(1.6, 0.1 * word.size)))
    scale = height / word.size
    size = max(round(image.width * scale * stretch), 1), max(round(image.height * scale), 1)
    image = ImageOps.autocontrast(image.resize(size, Image.Resampling.LANCZOS), cutoff=(30, 1))
    prefix_width = len(prefix) * round(1.2 * height)
    line = Image.new("L", (prefix_width + image.width, image.height), 255)
    gray_levels = np.round(255 - 255 * (np.arange(256) / 255) ** gamma).astype(np.uint8)
    line.paste(Image.fromarray(gray_levels[np.asarray(image)]), (prefix_width, 0))
    baseline = (image.height + height) / 2
    ImageDraw.Draw(line).text((0, baseline), prefix, 0, _load_font(height), "ls")
    return line


@cache
def _load_font(digit_height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(1.4 * digit_height)


def _recognize_lines(lines: Sequence[Image.Image], options: str = "") -> list[str]:
    """Stack the images ``lines`` on one sheet, and return Tesseract's text for each."""
    if len(lines) > _MAX_SHEET_LINE_COUNT:
        sheets = batched(lines, _MAX_SHEET_LINE_COUNT, strict=False)
        return [text for sheet in sheets for text in _recognize_lines(sheet, options)]
    width = max(line.width for line in lines) + 2 * _MARGIN
    sheet = Image.new("L", (width, _LINE_PITCH * len(lines)), 255)
    for index, line in enumerate(lines):
        sheet.paste(line, (_MARGIN, index * _LINE_PITCH + (_LINE_PITCH - line.height) // 2))
    try:
        result = pytesseract.image_to_data(
            sheet,
            config=f"--psm 6 --dpi 300 {options}",
            output_type="dict",
            timeout=TIMEOUT_SECONDS,
            # Tesseract's threads cost more than they gain on a small sheet.
            env={"OMP_THREAD_LIMIT": "1"},
        )
    except RuntimeError as error:
        remedy = "Install Tesseract again, with its English data."
        raise create_error(f"Tesseract failed: {error}.", remedy) from None
    tokens: list[list[str]] = [[] for _ in lines]
    for text, top, height in zip(result["text"], result["top"], result["height"], strict=True):
        if text.strip():
            tokens[(top + height // 2) // _LINE_PITCH].append(text)
    return [" ".join(line_tokens) for line_tokens in tokens]
