"""libclang's cursors and types, turned into those of `syntax` and `types`."""

import re
from typing import Any

from outboard.kernels import libclang, types
from outboard.kernels.source import Source, printed
from outboard.kernels.syntax import Callee, Function, Node, Parameter
from outboard.kernels.types import Type

_DEEPEST = 250
"""Well short of Python's own limit, which libclang's callbacks would hit in silence."""

_SIGNED = {"CHAR_S", "SCHAR", "SHORT", "INT", "LONG"}
_UNSIGNED = {"CHAR_U", "UCHAR", "USHORT", "UINT", "ULONG"}
_ARRAYS = {"CONSTANTARRAY", "INCOMPLETEARRAY"}
_ALIKE = {
    "COMPOUND_STMT": "block", "DECL_STMT": "block", "NULL_STMT": "block", "IF_STMT": "if",
    "SWITCH_STMT": "switch", "CASE_STMT": "case", "DEFAULT_STMT": "case", "RETURN_STMT": "return",
    "BREAK_STMT": "break", "CONTINUE_STMT": "continue", "INIT_LIST_EXPR": "list",
    "ARRAY_SUBSCRIPT_EXPR": "index", "CONDITIONAL_OPERATOR": "choice",
    "FLOATING_LITERAL": "data", "STRING_LITERAL": "data",
}  # fmt: skip
_NUMBERS = {"INTEGER_LITERAL", "CHARACTER_LITERAL", "CXX_BOOL_LITERAL_EXPR", "CXX_UNARY_EXPR"}
_DECAYING = {
    "UNEXPOSED_EXPR",
    "BINARY_OPERATOR",
    "COMPOUND_ASSIGNMENT_OPERATOR",
    "CONDITIONAL_OPERATOR",
}
_NOTHING = Node("block")
_FOR = re.compile(r"^ *for \((.*?);(.*?);(.*)\)(?: \{)?$", re.M)
_SWIZZLE = re.compile(rb"\s*\.\s*(?:([xyzw]+)|[sS]([0-9a-fA-F]+))")


def functions(source: Source) -> dict[int, Function]:
    """Every function that the source defines, by key."""
    lowering = _Lowering(source)
    cursors = [cursor for cursor in source.declarations if cursor.kind.name == "FUNCTION_DECL"]
    found = {lowering.key(c): lowering.function(c) for c in cursors if c.is_definition()}
    for cursor in cursors:
        if lowering.key(cursor) in found:
            found[lowering.key(cursor)].declarations.append(cursor)
    return found


class _Lowering:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._types: dict[int, Type] = {}
        self._keys: dict[Any, int] = {}
        self._headers: list[tuple[str, ...]] = []

    def key(self, declaration: Any) -> int:
        return self._keys.setdefault(declaration.canonical, len(self._keys))

    def function(self, cursor: Any) -> Function:
        text = printed(cursor)
        # libclang leaves out the empty clauses of a `for`, and only the printed text tells which.
        self._headers = _FOR.findall(text)
        declared = list(cursor.get_arguments())
        actual = cursor.type.get_canonical().argument_types() if declared else ()
        parameters = tuple(
            Parameter(self.key(p), p.spelling, self._type(type_), p.type.spelling)
            for p, type_ in zip(declared, actual, strict=True)
        )
        body = self._node(list(cursor.get_children())[-1], 0)
        has_arrays = any(self._type(p.type).kind == "array" for p in declared)
        if self._headers or (has_arrays and re.search("typeof|__auto_type", text)):
            line = self._source.line_of(cursor.location)
            body = Node("strange", children=(body,), detail="this function", line=line)
        is_kernel = re.search(r"\b(__)?kernel\b", text.partition("{")[0]) is not None
        return Function(cursor.spelling, is_kernel, parameters, body)

    def _type(self, type_: Any) -> Type:
        identity = type_.data[0]
        if identity not in self._types:
            self._types[identity] = self._new_type(type_.get_canonical())
        return self._types[identity]

    def _new_type(self, type_: Any) -> Type:
        kind = type_.kind.name
        if kind in ("INVALID", "VOID", "FUNCTIONPROTO", "FUNCTIONNOPROTO"):
            return types.VOID
        size = max(type_.get_size(), 0)
        if kind in _SIGNED or kind in _UNSIGNED:
            return types.integer(size, signed=kind in _SIGNED)
        if kind in _ARRAYS:
            element = self._type(type_.element_type)
            return Type("array", size, dense=element.dense, element=element)
        match kind:
            case "BOOL":
                return types.BOOL
            case "OCLSAMPLER":
                return types.INT
            case "ENUM":
                return self._type(type_.get_declaration().enum_type)
            case "HALF" | "FLOAT" | "DOUBLE":
                return Type("float", size)
            case "EXTVECTOR":
                return types.vector(self._type(type_.element_type), type_.element_count, size)
            case "POINTER":
                target = type_.get_pointee()
                inner = None if target.kind.name == "RECORD" else self._type(target)
                stride = 1 if inner is types.VOID else max(target.get_size(), 1)
                return types.pointer(stride, target.get_address_space(), inner)
            case "RECORD" if type_.get_declaration().kind.name == "STRUCT_DECL":
                members = [
                    (field.spelling, field.get_field_offsetof() // 8, self._type(field.type))
                    for field in type_.get_fields()
                ]
                return types.struct(members, size)
        return types.IMAGE if kind.startswith("OCLIMAGE") else Type("other", size, dense=False)

    def _node(self, cursor: Any, depth: int) -> Node:
        kind = cursor.kind.name
        node = Node("strange", self._type(cursor.type), line=self._source.line_of(cursor.location))
        if (
            kind != "VAR_DECL"
            and (canonical := cursor.type.get_canonical()).is_volatile_qualified()
        ):
            node.volatile = canonical.get_address_space() in (types.LOCAL, types.GENERIC)
        if depth > _DEEPEST:
            node.detail = "nesting this deep"
            return node
        if kind in _NUMBERS:
            node.detail = libclang.integer_value(cursor)
            node.kind = "data" if node.detail is None else "number"
            return node
        if kind == "DECL_REF_EXPR":
            return self._reference(node, cursor.referenced, depth)

        clauses = self._headers.pop(0) if kind == "FOR_STMT" and self._headers else ()
        if kind == "VAR_DECL":
            inner = [first] if (first := libclang.initializer(cursor)) is not None else []
        else:
            inner = [child for child in cursor.get_children() if _matters(child.kind)]
        if kind == "CALL_EXPR":
            del inner[0]
        node.children = children = tuple([self._node(child, depth + 1) for child in inner])
        if kind in _DECAYING:
            node.type = _decayed(node.type)

        match kind:
            case _ if kind in _ALIKE:
                node.kind = _ALIKE[kind]
            case "PAREN_EXPR" | "UNEXPOSED_STMT" | "LABEL_STMT" if len(children) == 1:
                return children[0]
            case "UNEXPOSED_EXPR" if len(children) == 1:
                self._implicit(node, cursor, inner[0])
            case "CSTYLE_CAST_EXPR" | "COMPOUND_LITERAL_EXPR":
                node.kind, node.children = "cast", children[-1:]
            case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR":
                node.kind, node.detail = "binary", cursor.spelling
            case "UNARY_OPERATOR" if operator := libclang.unary_operator(cursor):
                if operator != "*":
                    node.type = _decayed(node.type)
                if operator != "&" or self._type(inner[0].type) is children[0].type:
                    node.kind, node.detail = "unary", operator
            case "MEMBER_REF_EXPR" if children:
                self._member(node, cursor, inner[0].type.get_canonical())
            case "CALL_EXPR" if (callee := cursor.referenced) is not None:
                key = None if callee.get_definition() is None else self.key(callee)
                node.kind, node.detail = "call", Callee(callee.spelling, key, cursor)
            case "VAR_DECL":
                node.kind = "declare"
                node.detail = self.key(cursor), cursor.type.get_canonical().get_address_space()
            case "WHILE_STMT" | "DO_STMT":
                test, body = children if kind == "WHILE_STMT" else children[::-1]
                node.kind, node.detail = "loop", kind == "WHILE_STMT"
                node.children = _NOTHING, test, _NOTHING, body
            case "FOR_STMT" if clauses and sum(bool(c.strip()) for c in clauses) == len(inner) - 1:
                given = iter(children)
                absent = _NOTHING, Node("number", types.INT, detail=1), _NOTHING
                header = [
                    next(given) if c.strip() else a for c, a in zip(clauses, absent, strict=True)
                ]
                node.kind, node.detail, node.children = "loop", True, (*header, children[-1])
        if node.kind == "strange":
            node.detail = (
                "goto" if "GOTO" in kind else "assembly" if "ASM" in kind else "this syntax"
            )
        return node

    def _reference(self, node: Node, target: Any, depth: int) -> Node:
        kind = target.kind.name
        if kind == "ENUM_CONSTANT_DECL":
            node.kind, node.detail = "number", target.enum_value
        elif kind not in ("VAR_DECL", "PARM_DECL"):
            node.detail = f"this use of {target.spelling}"
        elif (declared := target.type.get_canonical()).get_address_space() == types.GLOBAL and (
            kind == "VAR_DECL"
        ):
            node.kind, node.detail = "shared", f"the program-scope variable {target.spelling}"
        elif target.semantic_parent.kind.name == "FUNCTION_DECL":
            node.kind, node.detail = "variable", self.key(target)
            if kind == "PARM_DECL":
                node.type = _decayed(node.type)
        else:
            node.kind = "constant"
            if self._type(declared).slots and (first := libclang.initializer(target)) is not None:
                node.children = (self._node(first, depth + 1),)
        return node

    def _implicit(self, node: Node, cursor: Any, operand: Any) -> None:
        """Tell an implicit cast from a choice of lanes: libclang has one name for both."""
        given = node.children[0].type
        node.kind = "cast"
        if given.kind == "pointer":
            to_vector = given.element is not None and given.element.kind == "vector"
            if to_vector and node.type.kind not in ("pointer", "bool"):
                node.kind = "lanes"
        elif given.kind == "vector":
            node.kind = "lanes"
            end = cursor.extent.end
            if self._source.is_plain(end):
                text = self._source.between(operand.extent.end, end)
                if not text:
                    node.kind = "cast"
                elif named := _SWIZZLE.fullmatch(text):
                    letters, digits = named.groups(b"")
                    node.detail = [*map(b"xyzw".index, letters), *(int(chr(d), 16) for d in digits)]

    def _member(self, node: Node, cursor: Any, record: Any) -> None:
        if record.kind.name == "POINTER":
            record = record.get_pointee()
        elif record.kind.name in _ARRAYS:
            record = record.element_type
        if (bits := record.get_offset(cursor.spelling)) >= 0:
            node.kind, node.detail = "member", (cursor.spelling, bits // 8)


def _matters(kind: Any) -> bool:
    return bool(kind.is_expression() or kind.is_statement() or kind.name == "VAR_DECL")


def _decayed(type_: Type) -> Type:
    """libclang shows a parameter declared as an array, and sums with it, as still being arrays."""
    if type_.kind == "array" and type_.element:
        return types.pointer(type_.element.size, types.GENERIC, type_.element)
    return type_
