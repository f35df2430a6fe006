"""The forms of the filter panel, which add conditions and phrases to the search."""

from websom import InputError
from websom.search import SearchFilter

from .page_state import PageState, format_condition
from .request_parameters import MAX_PARAMETER_REPEATS

OPERATORS = ("=", "!=", ">=", "<=", ">", "<", "^=")


def build_filter_link(page: PageState) -> str:
    """Convert a submitted form into the link to the filtered search.

    Args:
        page: The search, and the form's inputs: `with` and `without`, or `field` with either `sign`
            and `value` or a range `from` and `to`. A range replaces the field's previous range.

    Returns:
        The link, which stays on the filter panel.

    Raises:
        InputError: The search is invalid, or the form would make it so.
    """
    if page.error:
        raise page.error
    field = page.get_string("field")
    conditions = page.get_strings("where")
    if "from" in page.values:
        conditions = page.get_conditions_without(f"{field}>=", f"{field}<=")
    operators = {"value": page.get_choice("sign", OPERATORS), "from": ">=", "to": "<="}
    for name, operator in operators.items():
        if value := page.get_string(name).strip():
            conditions.append(format_condition(field, value, operator))
    require, exclude = (
        [*page.get_strings(name), *filter(None, [page.get_string(input_name).strip()])]
        for name, input_name in (("require", "with"), ("exclude", "without"))
    )
    if max(map(len, (conditions, require, exclude))) > MAX_PARAMETER_REPEATS:
        raise InputError(f"a search can have at most {MAX_PARAMETER_REPEATS} filters of one type")
    page.atlas.select(SearchFilter.from_arguments(conditions, require, exclude))
    return page.build_link(where=conditions, require=require, exclude=exclude, tab="filters")
