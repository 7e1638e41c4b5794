import json
from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from apps.common import bounded_json
from apps.common.text import printable


class JSONObjectField(forms.CharField):
    """Held to the API's limits, which Django's own JSON field answers with a crash."""

    def to_python(self, value: Any) -> Any:
        try:
            return bounded_json.load_object(super().to_python(value) or "{}")
        except ValueError as error:
            raise ValidationError(f"This {error}") from None

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        text = json.dumps(value, ensure_ascii=False)
        return text if text == printable(text) else json.dumps(value)
