"""Optical character recognition (OCR) with the tesseract program."""

import io
import math
import os
import subprocess
from collections.abc import Callable, Iterable
from contextvars import ContextVar

lazy from PIL import Image

from websom.errors import InputError
from websom.readers import limits
lazy from websom.analysis.languages import LANGUAGES, resolve_language

OCR_HINT = "--ocr reads"  # in the cause of each Problem that the option would solve
OCR_DPI = 300

# Takes the languages, the page count and the encoded pages. A page that failed gives None.
type PageRecognizer = Callable[[str, int, Iterable[bytes]], list[str | None]]
# Takes the increments of the finished and of the total page count.
type OcrProgressCallback = Callable[[int, int], None]

_MISSING_TESSERACT = (
    "ocr (--ocr) needs the program tesseract on the PATH. Install it with "
    "`sudo apt install tesseract-ocr` (Debian, Ubuntu), `sudo dnf install tesseract` (Fedora), "
    "`brew install tesseract` (macOS) or `winget install UB-Mannheim.TesseractOCR` (Windows; then "
    "add its directory to the PATH)"
)
_DEFAULT_MODEL = "eng"
_MODELS_BY_LANGUAGE = {"chinese": ["chi_sim", "chi_tra"], "serbian": ["srp", "srp_latn"]}


def select_models(ocr: object, language: str | None) -> tuple[str | None, list[str]]:
    """Choose among tesseract's installed language models.

    Args:
        ocr: The user's option: True, False or None.
        language: The name or code of the collection's language, or None if it is not given.

    Returns:
        The models, such as "deu+eng", or None unless `ocr` is True; and a warning if the model of
        `language` is not installed.

    Raises:
        InputError: tesseract or its models are not installed, or an argument is invalid.
    """
    if not isinstance(ocr, bool | None):
        raise InputError(f"ocr must be True or False, got {ocr!r}")
    if not ocr:
        return None, []
    installed = _run_tesseract(["--list-langs"]).stdout.decode(errors="replace").splitlines()[1:]
    language = resolve_language(language or "none")
    codes = [code for code in LANGUAGES.get(language, "").split() if code.islower()]
    expected = _MODELS_BY_LANGUAGE.get(language) or [code for code in codes if len(code) == 3][:1]
    models = [model for model in dict.fromkeys([*expected, _DEFAULT_MODEL]) if model in installed]
    if not (models := models or [model for model in installed if model != "osd"][:1]):
        raise InputError("tesseract has no language model; install one, such as tesseract-ocr-eng")
    if not expected or set(expected) & set(models):
        return "+".join(models), []
    return models[0], [
        f"tesseract has no model for {language.title()}, so scans are read with {models[0]!r}; "
        f"install {expected[0]!r} (Debian: tesseract-ocr-{expected[0].replace('_', '-')}, "
        "Homebrew: tesseract-lang) and index again with --ocr"
    ]


def compute_scale(width: float, height: float, preferred_scale: float) -> float:
    """Return `preferred_scale`, or less if the scaled page would be too large for OCR."""
    width, height = max(width, 1), max(height, 1)
    return min(
        preferred_scale,
        math.sqrt(limits.MAX_OCR_PIXELS / (width * height)),
        limits.MAX_OCR_SIDE_PIXELS / max(width, height),
    )


def encode_page(image: Image.Image) -> bytes:
    """Return `image` as PGM. tesseract never gets a user's file: it may read one as a path list."""
    image.convert("L").save(buffer := io.BytesIO(), "PPM")
    return buffer.getvalue()


def recognize_page(models: str, image: bytes) -> str | None:
    """Run tesseract on one core.

    Args:
        models: As from `select_models`.
        image: A page from `encode_page`, in any of the four orientations.

    Returns:
        The text, or None if tesseract crashed or timed out.

    Raises:
        InputError: tesseract or one of `models` is not installed.
    """
    try:
        result = _run_tesseract(["stdin", "stdout", "-l", models, "--psm", "1"], image)
    except subprocess.TimeoutExpired:
        return None
    if b"Could not initialize tesseract" in result.stderr:
        raise InputError(f"tesseract cannot load {models!r}; install it, or pass --ocr again")
    text = result.stdout.decode(errors="replace").replace("\r\n", "\n").strip()
    return None if result.returncode else text


def _run_tesseract(arguments: list[str], image: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["tesseract", *arguments],
            input=image,
            capture_output=True,
            check=False,
            timeout=limits.OCR_PAGE_TIMEOUT_SECONDS,
            env={**os.environ, "OMP_THREAD_LIMIT": "1"},
            start_new_session=True,  # so that Ctrl-C is not recorded as a failed page
        )
    except FileNotFoundError, PermissionError:
        raise InputError(_MISSING_TESSERACT) from None


def _recognize_serially(models: str, page_count: int, images: Iterable[bytes]) -> list[str | None]:
    return [recognize_page(models, image) for image in images]


# A parser process sets one that delegates to its parent, which shares the cores among all parsers.
page_recognizer: ContextVar[PageRecognizer] = ContextVar("recognizer", default=_recognize_serially)
