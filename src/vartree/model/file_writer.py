"""Encoding a model as JSON."""

from typing import Any

import msgspec
import numpy as np

from vartree.data.schema import Column, compute_checksum
from vartree.errors import InputError
from vartree.model.file_format import (
    FORMAT_NAME,
    FORMAT_VERSION,
    STOP_REASON_NAMES,
    SerializedModel,
    SerializedNode,
)
from vartree.model.model import Model
from vartree.model.scenarios import Scenario
from vartree.model.tree import Tree
from vartree.model.validation import ValidationResult


def encode_model(model: Model) -> bytes:
    """Return JSON with one line for each column and each node."""
    tree = model.tree
    if not np.isfinite([tree.weight, tree.mean, tree.sd, tree.dispersion]).all():
        raise InputError(
            "The tree cannot be saved because a node's weight, mean or SD has overflowed. "
            "Scale the weights or the target down and fit again."
        )
    net_effects = tuple(subtree.net_effects for subtree in (tree, *model.smaller_trees))
    document = SerializedModel(
        format=FORMAT_NAME,
        version=FORMAT_VERSION,
        target=model.target,
        has_column_names=model.has_column_names,
        settings=model.settings,
        columns=_drop_unused_categories(model),
        nodes=_serialize_nodes(tree, model.features),
        smaller_trees=tuple(
            _serialize_nodes(subtree, model.features) for subtree in model.smaller_trees
        ),
        calendar_parts=model.calendar_parts,
        exposure=model.exposure,
        target_format=model.target_format,
        exposure_format=model.exposure_format,
        validation=model.validation,
        target_sign=model.target_sign,
        diagnostics=model.diagnostics,
        feature_ranges=model.feature_ranges,
        edit_history=model.edit_history,
        net_effects=net_effects if any(net_effects) else (),
    )
    try:
        encoded_fields = [
            _encode_field(name, _restore_defaults(value))
            for name, value in _list_fields(document)
            if value is not None and value != ()
        ]
    except UnicodeEncodeError as error:
        raise InputError(
            f"The tree cannot be saved because {error.object!r} is not valid Unicode. "
            "Read the table with its true encoding and fit again."
        ) from None
    return b"{\n%b\n}\n" % b",\n".join(encoded_fields)


def _restore_defaults(value: Any) -> Any:
    """Return `value` with each struct field that equals its default set to that object.

    msgspec's `omit_defaults` compares by identity, so equal models would be written differently.
    """
    if isinstance(value, tuple):
        return tuple(map(_restore_defaults, value))
    if not isinstance(value, msgspec.Struct):
        return value
    fields = {name: _restore_defaults(getattr(value, name)) for name in value.__struct_fields__}
    # The defaults belong to the last fields.
    for name, default in zip(reversed(fields), reversed(value.__struct_defaults__), strict=False):
        if fields[name] == default:
            fields[name] = default
    return msgspec.structs.replace(value, **fields)


def _list_fields(struct: msgspec.Struct) -> list[tuple[str, object]]:
    """Return each field's JSON key and value."""
    return list(zip(struct.__struct_encode_fields__, msgspec.structs.astuple(struct), strict=True))


def _encode_field(name: str, value: object, indent: bytes = b"  ") -> bytes:
    inner_indent = indent + b"  "
    if isinstance(value, list | tuple) and value:
        lines = (b",\n" + inner_indent).join(map(msgspec.json.encode, value))
        text = b"[\n%b%b\n%b]" % (inner_indent, lines, indent)
    elif isinstance(value, ValidationResult | Scenario):
        encoded_fields = [
            _encode_field(*field, inner_indent)
            for field in _list_fields(value)
            if field[1] is not None
        ]
        text = b"{\n%b\n%b}" % (b",\n".join(encoded_fields), indent)
    else:
        text = msgspec.json.encode(value)
    return b'%b"%b": %b' % (indent, name.encode(), text)


def _drop_unused_categories(model: Model) -> tuple[Column, ...]:
    """Keep only the categories that splits or linear leaves use, since they are training data."""
    used_codes: list[set[int]] = [set() for _ in model.features]
    for tree in (model.tree, *model.smaller_trees):
        route_column = np.repeat(tree.column, tree.route_count)
        for index, code in zip(route_column.tolist(), tree.route_category.tolist(), strict=True):
            used_codes[index].add(code)
        if tree.is_linear:  # a category without a term has a narrower interval than an unseen one
            term_columns = {
                term.column for formula in tree.formulas for term in formula.stored_terms
            }
            for index in term_columns.union(tree.used_columns):
                used_codes[index].update(range(len(model.features[index].categories)))
    return tuple(map(_keep_categories, model.columns, used_codes, strict=False))  # parts come last


def _keep_categories(column: Column, codes: set[int]) -> Column:
    """Keep the categories with these codes.

    A used column also keeps checksums of the others, to distinguish them from unseen categories.
    """
    if column.kind != "category" or column.ordered:
        return column
    checksums = set(column.unlisted_checksums)
    if codes:
        checksums.update(
            compute_checksum(category)
            for code, category in enumerate(column.categories)
            if code not in codes
        )
    return msgspec.structs.replace(
        column,
        categories=tuple(column.categories[code] for code in sorted(codes)),
        unlisted_checksums=tuple(sorted(checksums)),
    )


def _serialize_nodes(tree: Tree, features: tuple[Column, ...]) -> list[SerializedNode]:
    arrays = (tree.row_count, tree.weight, tree.mean, tree.sd, tree.stop_reason)
    nodes = [
        SerializedNode(
            index=index,
            row_count=row_count,
            weight=None if weight == row_count else weight,
            mean=mean,
            sd=sd,
            stop_reason=STOP_REASON_NAMES.get(stop_reason),
        )
        for index, (row_count, weight, mean, sd, stop_reason) in enumerate(
            zip(*(array.tolist() for array in arrays), strict=True)
        )
    ]
    for node, formula in zip(nodes, tree.formulas, strict=False):
        node.formula = _restore_defaults(formula)
    for name, array in (("value", tree.value_override), ("loss", tree.loss)):
        for node, value in zip(nodes, array.tolist(), strict=False):
            setattr(node, name, value)
    _add_splits(nodes, tree, features)
    return nodes


def _add_splits(nodes: list[SerializedNode], tree: Tree, features: tuple[Column, ...]) -> None:
    arrays = (
        tree.column,
        tree.first_child,
        tree.child_count,
        tree.training_missing_branch,
        tree.threshold,
    )
    for index, feature_index, first_child, child_count, missing_branch, threshold in zip(
        tree.splits.tolist(), *(array[tree.splits].tolist() for array in arrays), strict=True
    ):
        node, column = nodes[index], features[feature_index]
        node.column = column.name
        node.children = tuple(range(first_child, first_child + child_count))
        node.is_manual = bool(len(tree.is_manual) and tree.is_manual[index])
        if len(tree.default_branch_override):
            node.default_child = first_child + int(tree.default_branch_override[index])
        if missing_branch >= 0:
            node.missing_child = first_child + missing_branch
        if column.is_nominal:
            branch_categories: list[list[str]] = [[] for _ in range(child_count)]
            codes, branches = tree.get_routes(index)
            for code, branch in zip(codes.tolist(), branches.tolist(), strict=True):
                branch_categories[branch].append(column.categories[code])
            node.child_categories = tuple(map(tuple, branch_categories))
        elif threshold != np.inf:
            node.threshold = threshold
