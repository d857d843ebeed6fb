"""What a model call costs."""

from functools import cache

from burnish.models.names import LOCAL_PREFIX

_Listing = tuple[str, str | None]
"""The name and the provider under which the table has a model."""


def price(model: str, input_tokens: int, output_tokens: int) -> float | None:
    """In US dollars at list price, from the table that genai-prices ships. None for a model that it lacks."""
    if model.startswith(LOCAL_PREFIX):
        return 0.0
    if (listing := _listing(model)) is None:
        return None
    return _calculate(listing, input_tokens, output_tokens)


@cache
def _listing(model: str) -> _Listing | None:
    provider, _, name = model.replace(":", "/", 1).partition("/")
    if provider == "projects":
        provider, name = "google", model.rpartition("/")[2]
    listing = (name, provider) if name else (model, None)
    try:
        _calculate(listing, 1, 1)
    except LookupError:
        return None
    return listing


def _calculate(listing: _Listing, input_tokens: int, output_tokens: int) -> float:
    from genai_prices import Usage, calc_price

    name, provider = listing
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    return float(calc_price(usage, name, provider_id=provider).total_price)
