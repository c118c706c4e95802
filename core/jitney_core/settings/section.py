from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A group of settings. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True, hide_input_in_errors=True
    )
