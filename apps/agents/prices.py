"""What calls cost, by the prices that an admin has entered. Playhead knows none by itself."""

from decimal import Decimal

from django.db import transaction

from apps.accounts.models import User
from apps.agents.models import Price
from apps.audit import services as audit
from playhead import Usage


class PriceList:
    """Today's prices, read once."""

    def __init__(self) -> None:
        self._prices = {price.model: price for price in Price.objects.all()}

    def cost(self, model: str, usage: Usage) -> Decimal | None:
        """In US dollars, or None if the model has no price."""
        if (price := self._prices.get(model)) is None:
            return None
        cached = min(usage.cached_tokens, usage.input_tokens)
        cached_price = price.input if price.cached_input is None else price.cached_input
        fresh = (usage.input_tokens - cached) * price.input
        return (fresh + cached * cached_price + usage.output_tokens * price.output) / 1_000_000


@transaction.atomic
def save(price: Price, *, by: User) -> Price:
    action = "price.created" if price._state.adding else "price.changed"
    price.full_clean()
    price.save()
    audit.record(action, actor=by, target=price, model=price.model)
    return price


@transaction.atomic
def delete(price: Price, *, by: User) -> None:
    audit.record("price.deleted", actor=by, target=price, model=price.model)
    price.delete()
