"""What a model's tokens cost: the prices in its settings, or else the provider's list prices."""

from contextlib import suppress
from dataclasses import replace

from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.usage import RequestUsage

from jitney_core.settings.models import ModelSettings
from jitney_core.tasks.calls import Usage


class Prices:
    def __init__(self, settings: ModelSettings, model: Model) -> None:
        self._reading, self._writing = settings.input_price, settings.output_price
        self._name = settings.name
        sample = ModelResponse([], model_name=self._name, provider_name=model.system, provider_url=model.base_url)
        self._is_listed = self._list_price(sample, RequestUsage(input_tokens=1, output_tokens=1)) is not None
        unset = [name for name in ("input_price", "output_price") if getattr(settings, name) is None]
        self.missing = [] if self._is_listed else unset
        """The settings without which a call's cost cannot be known."""

    def usage_of(self, response: ModelResponse, read: int, written: int) -> Usage:
        """`read` and `written` may be estimates, where the response has no counts."""
        money = (read * (self._reading or 0) + written * (self._writing or 0)) / 1e6
        if self._reading is not None and self._writing is not None:
            return Usage(read, written, money)
        unpriced = RequestUsage(output_tokens=written if self._writing is None else 0)
        if self._reading is None:  # Tokens from a prompt cache have list prices of their own.
            unpriced.input_tokens = read
            unpriced.cache_read_tokens = response.usage.cache_read_tokens
            unpriced.cache_write_tokens = response.usage.cache_write_tokens
        # A search that finds no price is slow, and this name has been tried.
        is_unlisted = not self._is_listed and response.model_name == self._name
        listed = None if is_unlisted else self._list_price(response, unpriced)
        if listed is None and self._is_listed:  # A gateway may answer under a name of its own.
            listed = self._list_price(replace(response, model_name=self._name), unpriced)
        return Usage(read, written, money + (listed or 0), unpriced=listed is None)

    @staticmethod
    def _list_price(response: ModelResponse, usage: RequestUsage) -> float | None:
        with suppress(LookupError, ValueError):
            return float(replace(response, usage=usage).cost().total_price)
        return None
