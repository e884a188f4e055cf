"""JSON encoding of msgspec structs that hold settings.

The text goes through the standard `json` module, because `msgspec.json` rejects the lone surrogates with which Python
represents a file name that is not valid UTF-8.
"""

import json
from contextlib import suppress

import msgspec


def encode_struct(struct: msgspec.Struct, indent: int | None = None) -> str:
    """Return `struct` as ASCII JSON, with each field under its stored key."""
    # msgspec passes subclasses of str, such as the file names in a recipe, to the hook.
    return json.dumps(msgspec.to_builtins(struct, enc_hook=str), indent=indent)


def decode_struct[StructType: msgspec.Struct](text: str | bytes, struct_type: type[StructType]) -> StructType:
    """Parse the JSON `text` as `struct_type`, using the default for each field that is missing or invalid."""
    try:
        stored_values = json.loads(text)
    except ValueError, RecursionError:
        return struct_type()
    values = {}
    for field in msgspec.structs.fields(struct_type):
        # msgspec raises UnicodeEncodeError for text with a lone surrogate in a field of another type.
        with suppress(KeyError, TypeError, UnicodeEncodeError, msgspec.ValidationError):
            values[field.name] = msgspec.convert(stored_values[field.encode_name], field.type)
    return struct_type(**values)
