"""What a user may say about a data file that can be read in more than one way."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

_NAMED_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


class Dialect(BaseModel):
    """Each field is a CLI flag and a form field of uploads. Left out, it comes from the file."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    separator: str | None = Field(None, description="One character, `tab` or `space`.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark.")
    encoding: str = Field("utf-8-sig", description="The text encoding, such as cp1252.")
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        None, description="The order of day, month and year in dates such as 01/02/2024."
    )
    sheet: str | None = Field(None, description="The worksheet's name.")
    header_row: int | None = Field(
        None, ge=0, le=10_000, description="The line of the column names, from 1; 0 for none."
    )
    na: list[str] = Field([], description="Texts that mean a missing value in any column.")
    text: list[str] = Field([], description="Columns to keep exactly as they are written.")

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        separator = _NAMED_SEPARATORS.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError("give one character other than a quote, or tab, or space")
        return separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("there is no such encoding; try utf-8, utf-16 or cp1252") from None
        return encoding
