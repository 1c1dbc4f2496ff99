"""libclang's cursors and types, turned into those of `syntax` and `types`.

Each node starts as `unsupported`, and stays so unless it is positively recognised.
"""

import re
from typing import Any

from outboard.kernels import libclang, types
from outboard.kernels.accessors import Accessors
from outboard.kernels.source import Source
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
_BY_FIRST_TOKEN = {
    "__builtin_astype": "bits", "__builtin_convertvector": "data",
    "__builtin_shufflevector": "data", ".": "data", "[": "data",
}  # fmt: skip
"""Expressions that libclang has no kind for. The last two begin designated initializers."""
_NUMBERS = {"INTEGER_LITERAL", "CHARACTER_LITERAL", "CXX_BOOL_LITERAL_EXPR", "CXX_UNARY_EXPR"}
_DECAYING = {
    "UNEXPOSED_EXPR",
    "BINARY_OPERATOR",
    "COMPOUND_ASSIGNMENT_OPERATOR",
    "CONDITIONAL_OPERATOR",
}
_NOTHING = Node("block")
_FOR = re.compile(r"\bfor \((.*?);(.*?);(.*)\)(?: \{)?$", re.M)


class Lowering:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._types: dict[int, Type] = {}
        self._keys: dict[Any, int] = {}
        self._definitions: dict[int, Any] = {}
        self._functions: dict[int, Function] = {}
        self._headers: list[tuple[str, ...]] = []
        self._accessors = Accessors()

    def reached(self, definition: Any) -> dict[int, Function]:
        """A function, then each that it calls, directly or not. By key."""
        keys = [self._key(definition)]
        self._definitions[keys[0]] = definition
        for key in keys:
            if key not in self._functions:
                self._functions[key] = self._function(self._definitions[key])
            called = {callee.function for callee in self._functions[key].callees}
            keys += sorted(self._definitions.keys() & called - {*keys})
        return {key: self._functions[key] for key in keys}

    def _key(self, declaration: Any) -> int:
        return self._keys.setdefault(declaration.canonical, len(self._keys))

    def _function(self, cursor: Any) -> Function:
        text = self._source.printed(cursor)
        # libclang leaves out the empty clauses of a `for`, and only the printed text tells which.
        self._headers = _FOR.findall(text)
        declared = list(cursor.get_arguments())
        actual = cursor.type.get_canonical().argument_types() if declared else ()
        parameters = tuple(
            Parameter(self._key(p), p.spelling, self._type(type_), p.type.spelling)
            for p, type_ in zip(declared, actual, strict=True)
        )
        body = self._tree(list(cursor.get_children())[-1], text, 0)
        has_arrays = any(self._type(p.type).kind == "array" for p in declared)
        if self._headers or (has_arrays and re.search("typeof|__auto_type", text)):
            line = self._source.line_of(cursor.location)
            body = Node("unsupported", children=(body,), detail="this function", line=line)
        return Function(cursor.spelling, parameters, body)

    def _tree(self, cursor: Any, printed: str, depth: int) -> Node:
        """A function's body or a variable's initializer, given its printed declaration."""
        outer, self._accessors = self._accessors, Accessors()
        node = self._node(cursor, depth)
        self._accessors.resolve(printed)
        self._accessors = outer
        return node

    # Types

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
                stride = 1 if inner is types.VOID else max(target.get_size(), 0)
                return types.pointer(size, stride, target.get_address_space(), inner)
            case "RECORD" if type_.get_declaration().kind.name == "STRUCT_DECL":
                fields = list(type_.get_fields())
                if not any(field.is_bitfield() for field in fields):
                    members = [
                        (field.spelling, field.get_field_offsetof() // 8, self._type(field.type))
                        for field in fields
                    ]
                    return types.struct(members, size)
        return types.IMAGE if kind.startswith("OCLIMAGE") else Type("other", size, dense=False)

    def _decayed(self, type_: Type) -> Type:
        """libclang shows a parameter declared as an array, and sums with it, as still arrays."""
        if type_.kind == "array" and type_.element:
            size = self._source.address_bits // 8
            return types.pointer(size, type_.element.size, types.GENERIC, type_.element)
        return type_

    # Statements and expressions

    def _node(self, cursor: Any, depth: int) -> Node:
        kind, declared = cursor.kind.name, cursor.type
        node = Node("unsupported", self._type(declared), line=self._source.line_of(cursor.location))
        if kind != "VAR_DECL" and (canonical := declared.get_canonical()).is_volatile_qualified():
            node.volatile = canonical.get_address_space() in (types.LOCAL, types.GENERIC)
        if depth > _DEEPEST:
            node.detail = "nesting this deep"
            return node
        if kind == "DECL_REF_EXPR":
            return self._reference(node, cursor, depth)

        clauses = self._headers.pop(0) if kind == "FOR_STMT" and self._headers else ()
        if kind == "VAR_DECL":
            inner = [first] if (first := libclang.initializer(cursor)) is not None else []
        else:
            inner = [child for child in cursor.get_children() if _matters(child.kind)]
        if kind == "CALL_EXPR":
            del inner[0]
        node.children = children = tuple([self._node(child, depth + 1) for child in inner])
        if kind in _DECAYING:
            node.type = self._decayed(node.type)

        match kind:
            case _ if kind in _ALIKE:
                node.kind = _ALIKE[kind]
            case _ if kind in _NUMBERS:
                _evaluate(node, cursor)
            case "PAREN_EXPR" | "LABEL_STMT" if len(children) == 1:
                return children[0]
            case "UNEXPOSED_STMT" if [child.kind for child in children] in (["loop"], ["block"]):
                return children[0]  # It only carries a hint, such as `#pragma unroll`.
            case "UNEXPOSED_EXPR":
                self._unexposed(node, cursor, inner)
            case "CSTYLE_CAST_EXPR" | "COMPOUND_LITERAL_EXPR":
                node.kind, node.children = "cast", children[-1:]
            case "BINARY_OPERATOR" | "COMPOUND_ASSIGNMENT_OPERATOR":
                node.kind, node.detail = "binary", cursor.spelling
            case "UNARY_OPERATOR" if operator := libclang.unary_operator(cursor):
                if operator != "*":
                    node.type = self._decayed(node.type)
                if operator != "&" or self._type(inner[0].type) is children[0].type:
                    node.kind, node.detail = "unary", operator
            case "MEMBER_REF_EXPR" if children:
                self._member(node, cursor, inner[0].type.get_canonical())
            case "CALL_EXPR":
                self._call(node, cursor.referenced)
            case "VAR_DECL":
                node.kind = "declare"
                node.detail = self._key(cursor), declared.get_canonical().get_address_space()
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
        if node.kind == "unsupported":
            node.detail = (
                "goto" if "GOTO" in kind else "assembly" if "ASM" in kind else "this syntax"
            )
        return node

    def _reference(self, node: Node, cursor: Any, depth: int) -> Node:
        target = cursor.referenced
        kind, declared = target.kind.name, target.type.get_canonical()
        if kind == "ENUM_CONSTANT_DECL":
            _evaluate(node, cursor)
        elif kind == "PARM_DECL":
            node.kind, node.detail = "variable", self._key(target)
            node.type = self._decayed(node.type)
        elif kind != "VAR_DECL":
            node.detail = f"this use of {target.spelling}"
        elif (space := declared.get_address_space()) != types.GLOBAL and (
            target.semantic_parent.kind.name == "FUNCTION_DECL"
        ):
            node.kind, node.detail = "variable", self._key(target)
        elif space == types.CONSTANT or declared.kind.name == "OCLSAMPLER":
            node.kind = "constant"
            if self._type(declared).slots and (first := libclang.initializer(target)) is not None:
                node.children = (self._tree(first, self._source.printed(target), depth + 1),)
        else:
            node.kind, node.detail = "shared", f"the program-scope variable {target.spelling}"
        return node

    def _unexposed(self, node: Node, cursor: Any, inner: list[Any]) -> None:
        """libclang has this one kind for implicit casts, swizzles, `as_int` and much else."""
        # A start stands for one token after expansion, so no macro can make two of them equal.
        if len(inner) == 1 and cursor.extent.start == inner[0].extent.start:
            self._cast_or_swizzle(node, cursor, inner[0])
        elif (token := libclang.first_token(cursor)) == "__builtin_offsetof":
            _evaluate(node, cursor)
        else:
            node.kind = _BY_FIRST_TOKEN.get(token, node.kind)

    def _cast_or_swizzle(self, node: Node, cursor: Any, operand: Any) -> None:
        # Inside a macro all ends are equal, so this proves something only if it is true.
        has_suffix = cursor.extent.end != operand.extent.end
        given = node.children[0].type
        if given.kind == "pointer" and given.element and node.type.kind not in ("pointer", "bool"):
            given, has_suffix = given.element, True
        if given.kind != "vector":
            node.kind = "unsupported" if has_suffix else "cast"
            return
        node.kind = "lanes"
        # Only an lvalue has an address space, and no cast makes one lvalue of another.
        keeps_lvalue = all(c.type.get_canonical().get_address_space() for c in (cursor, operand))
        certain = has_suffix or keeps_lvalue or node.type.lanes != given.lanes
        (self._accessors.certain if certain else self._accessors.unsure).append(node)

    def _member(self, node: Node, cursor: Any, record: Any) -> None:
        if record.kind.name == "POINTER":
            record = record.get_pointee()
        elif record.kind.name in _ARRAYS:
            record = record.element_type
        bits = record.get_offset(cursor.spelling)
        if bits >= 0 and not cursor.referenced.is_bitfield():
            node.kind, node.detail = "member", (cursor.spelling, bits // 8)
        self._accessors.certain.append(node)

    def _call(self, node: Node, callee: Any) -> None:
        if callee is not None and callee.kind.name == "FUNCTION_DECL":
            key = None
            if (definition := callee.get_definition()) is not None:
                self._definitions[key := self._key(callee)] = definition
            node.kind, node.detail = "call", Callee(callee.spelling, key)


def _evaluate(node: Node, cursor: Any) -> None:
    """Make it a number, if the compiler knows which."""
    if (value := libclang.integer_value(cursor)) is not None:
        node.kind, node.detail, node.children = "number", value, ()


def _matters(kind: Any) -> bool:
    return bool(kind.is_expression() or kind.is_statement() or kind.name == "VAR_DECL")
