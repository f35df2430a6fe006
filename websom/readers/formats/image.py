"""The reader of image files, based on Pillow and OCR."""

from collections.abc import Iterator
from typing import IO

from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from websom.readers.context import ReadContext, UnreadableError, join_pages
from websom.readers.formats.pdf_hyphenation import dehyphenate_pages
from websom.readers.ocr import compute_scale, encode_page, page_recognizer
from websom.readers.path_filter import SkipReason
from websom.readers.records import ReadItem

_DECODERS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM")


def read_image(context: ReadContext, stream: IO[bytes]) -> Iterator[ReadItem]:
    """Yield one Document with the recognized text. Each frame of a TIFF file is a page."""
    if not context.options.ocr:
        raise UnreadableError(SkipReason.IMAGE, failed=False)
    try:
        image = Image.open(stream, formats=_DECODERS)
    except UnidentifiedImageError:
        raise UnreadableError("damaged: not a valid image") from None
    page_count = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    frames = ImageSequence.Iterator(image) if page_count > 1 else [image]
    texts = page_recognizer.get()(context.options.ocr, page_count, map(_encode_frame, frames))
    if None in texts:
        yield context.make_problem(f"tesseract failed on {texts.count(None)} of {page_count} pages")
    text, page_offsets = join_pages(dehyphenate_pages([text or "" for text in texts]))
    yield context.make_document(text, pages=page_offsets if page_count > 1 else ())


def _encode_frame(frame: Image.Image) -> bytes:
    x_dpi, y_dpi = (float(dpi) for dpi in frame.info.get("dpi", (1, 1)))
    aspect_ratio = x_dpi / y_dpi if 0 < y_dpi < x_dpi < 3 * y_dpi else 1  # a fax has 204 x 98 dpi
    frame = ImageOps.exif_transpose(frame)
    if frame.mode.startswith("I;16"):
        frame = frame.convert("I").point(lambda value: value / 256)
    elif frame.has_transparency_data:
        frame = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame.convert("RGBA"))
    width = frame.width
    height = frame.height * aspect_ratio
    scale = compute_scale(width, height, 1)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return encode_page(frame.convert("L").resize(size))
