"""PDF text repairs, form values, annotations, attachments and placeholder titles."""

import io

import pypdfium2 as pdfium
import pytest
from read_results import read_file
from reportlab.pdfgen.canvas import Canvas
from sample_files import make_pdf, save_to_bytes


def make_drawn_pdf(operators):
    canvas = Canvas(buffer := io.BytesIO())
    canvas.addLiteral(f"BT /F1 11 Tf 60 760 Td {operators} ET")
    canvas.save()
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("operators", "expected"),
    [
        (r"[(Dr M)-111(\250)444(uller)]TJ", "Dr Müller"),
        ("[(read)-110(the)-110(final)-110(edition)]TJ", "read the final edition"),
        ("[(W)80(ater)-20(proofing)]TJ", "Waterproofing"),
        ("[(N)-220(E)-220(W)-800(P)-220(L)-220(A)-220(N)]TJ", "NEW PLAN"),
        ("(grades A B C D)Tj", "grades A B C D"),
        ("(metformin)Tj /F1 7 Tf 4 Ts (12)Tj", "metformin 12"),
        ("(sha256 and base64)Tj", "sha256 and base64"),
        ("13 TL (one)Tj (two)' (three)' T* (four)'", "one\ntwo\nthree\n\nfour"),
    ],
)
def test_text_is_repaired_from_glyph_positions(tmp_path, operators, expected):
    assert read_file(tmp_path, "a.pdf", make_drawn_pdf(operators)).single_document.text == expected


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        (["Some asbestos-\ncontaining panels"], "asbestos-containing"),
        (["An inter-\nnational treaty"], "international"),
        (["A DNA-\nbased test"], "DNA-based"),
        (["Ask for reim-", "Header\nbursement today"], "reimbursement\n\nHeader\ntoday"),
    ],
)
def test_only_real_hyphens_are_kept(tmp_path, pages, expected):
    assert expected in read_file(tmp_path, "a.pdf", make_pdf(pages)).single_document.text


def test_form_values_comments_and_attachments_are_read_but_not_passwords(tmp_path):
    canvas = Canvas(buffer := io.BytesIO())
    canvas.drawString(60, 760, "Claim form")
    canvas.acroForm.textfield(name="name", value="Lovelace")
    canvas.acroForm.textfield(name="pin", value="opensesame", fieldFlags="password")
    canvas.textAnnotation("Check the total")
    canvas.showPage()
    canvas.save()
    pdf = pdfium.PdfDocument(buffer.getvalue())
    pdf.new_attachment("notes.txt").set_data(b"Attached words")
    form, attachment = read_file(tmp_path, "a.pdf", save_to_bytes(pdf.save)).documents
    assert form.text == "Claim form\n\nLovelace\n\nCheck the total"
    assert (attachment.id, attachment.text) == ("a.pdf/notes.txt", "Attached words")


@pytest.mark.parametrize("title", ["(anonymous)", "Untitled spreadsheet", "v7.odp", "Unbenannt 1"])
def test_placeholder_title_is_ignored(tmp_path, title):
    result = read_file(tmp_path, "budget.pdf", make_pdf(["Some words"], title))
    assert result.single_document.title == "budget"
