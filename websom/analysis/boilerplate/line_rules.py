"""Heuristics that classify lines as quotations, headers, signatures, encoded data or references.

Each rule takes and returns bool masks over the lines of a LineTable.
"""

import numpy as np

from websom.analysis.boilerplate.scanner import hash_phrases
from websom.analysis.boilerplate.tables import DIGITS, HEX_LETTERS, LOWERCASE, UPPERCASE, LineTable
from websom.core.arrays import BoolArray, IntArray


def _split_phrases(comma_separated: str) -> list[str]:
    return [phrase.strip() for phrase in comma_separated.split(",")]


_SENDER_HEADERS = _split_phrases("from:, von:, de:, de :, da:, van:, från:, fra:")
_SUBJECT_HEADERS = _split_phrases(
    "subject:, betreff:, objet:, objet :, asunto:, assunto:, oggetto:, onderwerp:"
)
_OTHER_HEADERS = _split_phrases("""to:, cc:, bcc:, date:, sent:, reply-to:, sender:, received:,
    return-path:, message-id:, in-reply-to:, references:, mime-version:, content-, importance:, x-,
    newsgroups:, path:, organization:, lines:, nntp-, distribution:, followup-to:, article-i,
    originator:, news-software:, expires:, an:, gesendet:, datum:, À :, À:, envoyé, date :, para:,
    enviado, fecha:, a:, inviato:, data:, aan:, verzonden:""")
_ATTRIBUTION_SUFFIXES = _split_phrases("""wrote:, writes:, says:, said:, écrit :, écrit:, schrieb:,
    escribió:, escreveu:, scritto:, schreef:, skrev:, пишет:, написал:, 写道：, writes...""")
_ORIGINAL_MESSAGE_HASHES = hash_phrases(
    _split_phrases("""original message, ursprüngliche nachricht, message d'origine,
    mensaje original, mensagem original, messaggio originale, oorspronkelijk bericht""")
)
_FORWARDED_MESSAGE_HASHES = hash_phrases(
    _split_phrases("forwarded message, begin forwarded message, weitergeleitete nachricht")
)
_SIGN_OFF_HASHES = hash_phrases(
    _split_phrases("""regards, best regards, kind regards, warm regards, best wishes, sincerely,
    cheers, yours sincerely, sincerely yours, yours faithfully, thanks, many thanks,
    thanks in advance, mit freundlichen grüßen, viele grüße, cordialement, saludos, un saludo,
    atentamente, atenciosamente, cordiali saluti, met vriendelijke groet, с уважением""")
)
_REFERENCE_HEADING_HASHES = hash_phrases(
    _split_phrases("""references, bibliography, works cited, literature cited, references and notes,
    literatur, literaturverzeichnis, einzelnachweise, références, bibliographie, referencias,
    bibliografía, referências, bibliografia, литература, список литературы, 参考文献""")
)
_MAX_ATTRIBUTION_BYTES = 200
_MAX_SIGNATURE_LINES = 10
_MAX_CITATION_GAP_LINES = 5
# With less text than this above it, an "Original Message" is a forward rather than a reply.
_MIN_REPLY_BYTES = 200


def classify_lines(
    lines: LineTable, colon_mask: BoolArray, address_mask: BoolArray, encoded_word_mask: BoolArray
) -> BoolArray:
    """Apply all rules.

    Args:
        lines: The lines to classify.
        colon_mask: The lines that contain a colon.
        address_mask: The lines that contain a URL or an email address.
        encoded_word_mask: The lines that contain a span from `find_encoded_words`.

    Returns:
        The mask of the lines that are entirely boilerplate.
    """
    header_mask, subject_mask = _match_header_blocks(lines, colon_mask)
    quotation_mask = _match_quotations(lines, header_mask, address_mask)
    embedded_mask = quotation_mask | header_mask | _match_original_messages(lines)
    return (
        (embedded_mask & ~subject_mask)
        | _match_signatures(lines, embedded_mask, address_mask)
        | _match_encoded_data(lines, encoded_word_mask)
        | _match_reference_lists(lines, address_mask)
    )


def _match_header_blocks(lines: LineTable, colon_mask: BoolArray) -> tuple[BoolArray, BoolArray]:
    """Match runs of email headers that include a sender. Also return their subject lines."""
    is_sender = lines.match_prefixes(colon_mask, *_SENDER_HEADERS)
    if not is_sender.any():
        return is_sender, is_sender
    is_subject = lines.match_prefixes(colon_mask, *_SUBJECT_HEADERS)
    is_header = is_sender | is_subject | lines.match_prefixes(colon_mask, *_OTHER_HEADERS)
    # A line between two headers is a folded or an unknown header.
    is_header |= lines.mask_next(is_header) & lines.mask_previous(is_header)
    in_block = _filter_runs(lines, is_header, is_sender, min_length=3)
    return in_block, is_subject & in_block


def _match_quotations(
    lines: LineTable, header_mask: BoolArray, address_mask: BoolArray
) -> BoolArray:
    """Match attribution lines ("X wrote:"), and quoted lines in documents identified as email."""
    has_angle = lines.first_bytes == ord(">")
    has_pipe = (lines.first_bytes == ord("|")) & (lines.last_bytes != ord("|"))  # not a table row
    has_colon = lines.match_prefixes(lines.first_bytes == ord(":"), ": ", ":>")
    has_quote_prefix = has_angle | has_pipe | has_colon
    is_prompt = lines.match_prefixes(has_angle, ">>>")

    is_short = lines.lengths <= _MAX_ATTRIBUTION_BYTES
    precedes_quote = lines.mask_previous(has_quote_prefix & ~is_prompt) & is_short
    ends_with_colon = lines.last_bytes == ord(":")
    cites_article = lines.match_prefixes(address_mask & is_short, "in article")
    cites_article |= lines.match_prefixes(lines.first_bytes == ord("I"), "in article <")
    may_be_attribution = precedes_quote | (address_mask & is_short) | lines.mask_next(cites_article)
    is_attribution = lines.match_suffixes(may_be_attribution, *_ATTRIBUTION_SUFFIXES)
    is_attribution |= cites_article
    is_attribution |= (
        precedes_quote & address_mask & ends_with_colon & lines.mask_previous(has_angle)
    )
    # The first line of a wrapped attribution.
    is_attribution |= lines.match_prefixes(
        lines.mask_previous(is_attribution) & address_mask, "on "
    )

    # Markdown puts a space after `>`, so two consecutive lines without one indicate email.
    is_unspaced = has_angle & ~is_prompt & ~lines.match_prefixes(has_angle, "> ")
    is_unspaced &= lines.get_counts(LOWERCASE) >= 10
    in_email = lines.mask_documents(
        is_attribution | header_mask | (is_unspaced & lines.mask_next(is_unspaced))
    )
    return is_attribution | _filter_runs(lines, has_quote_prefix & in_email, ~is_prompt)


def _match_original_messages(lines: LineTable) -> BoolArray:
    """Match message separators, and the unquoted original message below a top-posted reply."""
    is_separator: BoolArray = lines.match_hashes(_ORIGINAL_MESSAGE_HASHES)
    is_separator &= lines.first_bytes == ord("-")
    indices = np.flatnonzero(is_separator)
    doc_starts, doc_stops = lines.get_document_ranges(indices)
    is_reply = lines.starts[indices] - lines.starts[doc_starts] >= _MIN_REPLY_BYTES
    in_original = lines.mask_ranges(indices[is_reply], doc_stops[is_reply])
    return is_separator | lines.match_hashes(_FORWARDED_MESSAGE_HASHES) | in_original


def _match_signatures(
    lines: LineTable, embedded_mask: BoolArray, address_mask: BoolArray
) -> BoolArray:
    """Match the last lines of the author's text, from a `--`, a sign-off or a horizontal rule.

    The author's text ends with the document or at the next line of `embedded_mask`: a quotation,
    a header or an original message.
    """
    is_punctuation = (lines.hashes == 0) & (lines.get_counts(DIGITS) == 0)
    is_delimiter = lines.match_prefixes(is_punctuation & (lines.lengths == 2), "--")
    is_sign_off = lines.match_hashes(_SIGN_OFF_HASHES) & (lines.first_bytes != ord("#"))
    is_rule = is_punctuation & (lines.lengths >= 3) & lines.mask_documents(embedded_mask)
    may_start = (is_delimiter | is_sign_off | is_rule) & lines.has_previous & ~embedded_mask
    starts = np.flatnonzero(may_start)
    _, doc_stops = lines.get_document_ranges(starts)
    embedded_indices = np.append(np.flatnonzero(embedded_mask), len(embedded_mask))
    stops = np.minimum(doc_stops, embedded_indices[embedded_indices.searchsorted(starts)])

    line_counts = stops - starts
    byte_counts = lines.ends[stops - 1] - lines.starts[starts]
    max_mean_line_bytes = np.where(is_sign_off[starts], 40, 100)
    is_short = (line_counts <= _MAX_SIGNATURE_LINES) & (
        byte_counts <= max_mean_line_bytes * line_counts
    )
    has_address = _count_in_ranges(address_mask, starts, stops) > 0
    is_signature = is_short & (~is_rule[starts] | is_delimiter[starts] | has_address)
    return lines.mask_ranges(starts[is_signature], stops[is_signature])


def _match_encoded_data(lines: LineTable, encoded_word_mask: BoolArray) -> BoolArray:
    """Match uuencoded data, hex dumps, PGP armor, and the short last line of base64 data."""
    lowercase_counts, digit_counts = lines.get_counts(LOWERCASE), lines.get_counts(DIGITS)
    hex_counts = lines.get_counts(HEX_LETTERS)

    # A full uuencoded line is "M" and 60 more characters, none in lowercase.
    is_uuencoded: BoolArray = (
        (lines.first_bytes == ord("M"))
        & (lowercase_counts == 0)
        & (np.abs(lines.lengths - 61) <= 1)
    )
    is_uuencoded = _filter_runs(lines, is_uuencoded, digit_counts > 0, min_length=2)
    is_uuencoded |= lines.mask_next(is_uuencoded) & (lowercase_counts == 0)
    is_uuencoded |= lines.match_prefixes(lines.mask_previous(is_uuencoded), "begin ")

    # A hex dump may have a column of text. A numeric table has too few of the letters a to f.
    non_hex_counts = lowercase_counts + lines.get_counts(UPPERCASE) - hex_counts
    min_hex_digits = np.maximum(24, 2 * non_hex_counts)
    is_hex_dump = (digit_counts >= 12) & (digit_counts + hex_counts >= min_hex_digits)
    has_hex_letters = (8 * hex_counts >= digit_counts) & (2 * hex_counts >= non_hex_counts)
    is_hex_dump = _filter_runs(
        lines, is_hex_dump, has_hex_letters & lines.mask_next(has_hex_letters), min_length=3
    )

    is_armor = lines.match_prefixes(lines.first_bytes == ord("-"), "-----begin ", "-----end ")
    is_armor |= lines.match_prefixes(lines.mask_next(is_armor), "version:", "hash:", "comment:")
    is_base64_end: BoolArray = lines.mask_next(encoded_word_mask) & (lines.last_bytes == ord("="))
    return is_uuencoded | is_hex_dump | is_armor | is_base64_end


def _match_reference_lists(lines: LineTable, address_mask: BoolArray) -> BoolArray:
    """Match from a heading such as "References" to the last of two or more close citations."""
    is_heading: BoolArray = lines.match_hashes(_REFERENCE_HEADING_HASHES) & lines.has_previous
    is_heading &= ~lines.match_suffixes(is_heading, ".", ",", ")")  # the end of a wrapped sentence
    if not is_heading.any():
        return is_heading
    digit_counts = lines.get_counts(DIGITS)
    is_name_dense = 8 * (digit_counts + lines.get_counts(UPPERCASE)) >= lines.get_counts(LOWERCASE)
    is_citation = (
        (is_name_dense & (digit_counts >= 4)) | address_mask | (lines.first_bytes == ord("["))
    )
    is_section = lines.match_prefixes(lines.lengths <= 60, "appendix")
    is_section |= lines.first_bytes == ord("#")

    indices = np.flatnonzero(is_heading | is_citation | is_section)
    starts_group = (
        (np.diff(indices, prepend=0) > _MAX_CITATION_GAP_LINES)
        | (np.diff(lines.documents[indices], prepend=-1) != 0)
        | (is_heading | is_section)[indices]
    )
    firsts = np.flatnonzero(starts_group)
    lasts = np.append(firsts[1:], len(indices)) - 1
    is_list = is_heading[indices[firsts]] & (lasts - firsts >= 2)
    return lines.mask_ranges(indices[firsts[is_list]], indices[lasts[is_list]] + 1)


def _filter_runs(
    lines: LineTable, mask: BoolArray, required_mask: BoolArray, min_length: int = 1
) -> BoolArray:
    """Keep the runs in `mask` of `min_length` lines or more that intersect `required_mask`."""
    starts, lasts = lines.find_runs(mask)
    stops = lasts + 1
    is_kept = (stops - starts >= min_length) & (_count_in_ranges(required_mask, starts, stops) > 0)
    return lines.mask_ranges(starts[is_kept], stops[is_kept])


def _count_in_ranges(mask: BoolArray, starts: IntArray, stops: IntArray) -> IntArray:
    """Count the true values of `mask` in each half-open range."""
    indices = np.flatnonzero(mask)
    return indices.searchsorted(stops) - indices.searchsorted(starts)
