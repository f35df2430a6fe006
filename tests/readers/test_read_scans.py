"""Detection of scans, and OCR with the real tesseract."""

import io
import os
import shutil

import pytest
from click.testing import CliRunner
from PIL import Image, ImageDraw
from read_results import read_file, write_files
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from sample_files import make_pdf, save_to_bytes

from websom import Index, InputError
from websom.cli import main
from websom.readers import ReadOptions

requires_tesseract = pytest.mark.skipif(
    not shutil.which("tesseract") and os.environ.get("CI") != "true", reason="needs tesseract"
)


def make_image(text):
    image = Image.new("L", (900, 300), "white")
    ImageDraw.Draw(image).text((60, 120), text, "black", font_size=44)
    return image


def make_stamped_scan(texts):
    canvas = Canvas(buffer := io.BytesIO(), (432, 144))
    for text in texts:
        canvas.drawImage(ImageReader(make_image(text)), 0, 0, 432, 144)
        canvas.drawString(10, 4, "Scanned with PhoneApp")
        canvas.showPage()
    canvas.save()
    return buffer.getvalue()


def test_summary_counts_scans_and_does_not_call_an_indexed_file_skipped(tmp_path):
    files = {"a.pdf": make_pdf(["Typed words.", None]), "b.pdf": make_stamped_scan(["x", "y"])}
    write_files(tmp_path / "in", files | {"c.png": b"png"})
    arguments = [str(tmp_path / "in"), "--index", str(tmp_path / "index")]
    output = CliRunner().invoke(main, ["index", *arguments]).output
    assert "Add --ocr to read the text in 2 scanned PDFs and 1 image." in output
    assert "Partly read a.pdf" in output
    assert "Could not read b.pdf: scanned" in output


@requires_tesseract
def test_ocr_is_remembered_and_not_repeated(tmp_path, monkeypatch):
    source = tmp_path / "in"
    write_files(source, {"a.pdf": make_stamped_scan(["The harbour is closed", "Bring a lantern"])})
    calls = []
    with Index.build(
        source, tmp_path / "index", ocr=True, progress=lambda *call: calls.append(call)
    ) as index:
        assert [call[1:] for call in calls if call[0] == "Recognizing text"][-1] == (2, 2)
        document = index.get("a.pdf")
        assert document.text[document.pages[1] :].startswith("Bring a lantern")
        make_image("Receipt for one kettle").save(source / "b.png")
        assert index.update().added == 1
        assert index.search("kettle")[0].id == "b.png"
        monkeypatch.setenv("PATH", "")
        assert not index.update().problems


@requires_tesseract
def test_each_tiff_frame_is_a_page(tmp_path):
    first, second = make_image("The first letter"), make_image("The second letter")
    content = save_to_bytes(lambda file: first.save(file, "TIFF", append_images=[second]))
    document = read_file(tmp_path, "a.tif", content, ocr="eng").single_document
    assert document.text[document.pages[1] :] == "The second letter"


def test_missing_tesseract_is_reported_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"apt install.*brew install.*winget install"):
        Index.build(tmp_path, tmp_path / "index", ocr=True)
    assert not (tmp_path / "index").exists()


def test_unset_ocr_keeps_the_hashed_representation_of_stored_indexes():
    assert repr(ReadOptions()).endswith("split=None, encoding=None, day_first=None)")
    assert repr(ReadOptions(ocr="eng")) != repr(ReadOptions())
