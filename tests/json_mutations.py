"""Changing one element of a JSON document, to test the validation of model files."""

import json

REMOVE = object()


def mutate_json(content, key_path, value):
    """Return `content` with the element at `key_path` set to `value`, or deleted for `REMOVE`."""
    document = parent = json.loads(content)
    for key in key_path[:-1]:
        parent = parent[key]
    if value is REMOVE:
        del parent[key_path[-1]]
    else:
        parent[key_path[-1]] = value
    return json.dumps(document).encode()


def iter_key_paths(value, prefix=()):
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        yield (*prefix, key)
        yield from iter_key_paths(value[key], (*prefix, key))
