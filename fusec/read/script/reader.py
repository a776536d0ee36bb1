"""From a script to a fusion: finding the definition, and following the statements around it."""

import ast
import re
from collections import ChainMap, Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from fusec.errors import Location, Refusal
from fusec.ir.fusion import Fusion, Source, StepText
from fusec.ir.sizes import check_requirements, reshape_scalars, size_requirements
from fusec.read.limits import MAX_STATEMENTS
from fusec.read.parser import parse_document
from fusec.read.paste import sections
from fusec.read.script.body import block_of, defines, find_body, method_calls, names_in
from fusec.read.script.definition import Definition, example_values
from fusec.read.script.expressions import Evaluator, Scope, needs_running
from fusec.read.script.paste import Unread, python_in
from fusec.read.script.values import Val, listed, noun
from fusec.read.spellings import blank_match
from fusec.read.steps import read_step

_SCHEDULE = r"(?m)^[^\S\n]*%schedule\b[^}]*\}?"


def read_script(text: str, source_name: str) -> Source:
    text = re.sub("[\ufeff\u200b]", "", re.sub(r"\r\n?", "\n", text)).replace("\xa0", " ")
    statements = python_in(re.sub(_SCHEDULE, blank_match, text))
    try:
        fusion, examples = _read(statements, source_name)
    except Refusal as refusal:
        raise refusal.at(Location(source_name, 1, 1)) from None
    except RecursionError:
        raise Refusal("the script is nested too deeply", Location(source_name)) from None
    return Source(fusion, _steps(text, source_name), examples)


def _read(statements: list[ast.stmt], source: str) -> tuple[Fusion, dict[str, bool | int | float]]:
    """For any sizes; or, if the script's own inputs fit only so, with their sizes of 1 fixed."""
    script = _Script(statements, source)
    general = script.read()
    if script.unfit:
        with suppress(Refusal):
            again = _Script(statements, source, script.unfit)
            concrete = again.read()
            return general if again.unfit else concrete
    return general


def _steps(text: str, source_name: str) -> tuple[StepText, ...]:
    """Those of any `%schedule` sections, which the .fir grammar reads."""
    if not re.search(_SCHEDULE, text):
        return ()
    alone = re.sub(rf"{_SCHEDULE}|(?P<other>.)", lambda m: " " if m["other"] else m[0], text)
    kept, _ = sections(alone + "\n%kernel {}", source_name)
    document = parse_document(kept, source_name)
    return tuple(map(read_step, document.steps))


class _Script:
    def __init__(
        self, statements: list[ast.stmt], source: str, arguments: Sequence[Any] = ()
    ) -> None:
        self.statements = statements
        self.body = find_body(statements, source)
        variables = [name for each in self.body.statements for name in names_in(each)]
        self.definition = Definition(variables, arguments)
        self.unfit: list[Any] = []  # the script's inputs, if they do not fit the definition
        self.evaluator = Evaluator(self.definition, source)
        self.is_defined = False
        self.home: Scope = {}  # the scope around the definition
        self.inputs: dict[str, tuple[Any, Location]] = {}  # "execute"'s, and the variable's

    def read(self) -> tuple[Fusion, dict[str, bool | int | float]]:
        if self.body.owner:
            self._follow_scope(self.statements, {})
        if not self.is_defined:
            self._define(ChainMap({}, self.home))
        fusion = self.definition.finish()
        return fusion, self._examples(fusion)

    # Around the definition, whatever cannot be followed is refused only if it is used.

    def _follow_scope(self, statements: Sequence[ast.stmt], scope: Scope) -> None:
        functions: list[ast.FunctionDef] = []
        self._follow(statements, scope, functions)
        for function in functions:
            self._follow_scope(function.body, self._parameters(function, scope))

    def _follow(
        self, statements: Sequence[ast.stmt], scope: Scope, functions: list[ast.FunctionDef]
    ) -> None:
        owner = self.body.owner
        for statement in statements:
            if statement is owner and isinstance(owner, ast.FunctionDef):
                self.home = self._parameters(owner, scope)
            elif statement is owner:
                self._define(scope)
            elif isinstance(statement, ast.FunctionDef):
                functions.append(statement)
            elif isinstance(statement, ast.ClassDef):
                self._follow([s for s in statement.body if block_of(s)], scope, functions)
            elif block_of(statement):
                self._follow_block(statement, scope, functions)
            else:
                self._follow_calls(statement, scope)
                try:
                    self._run(statement, scope)
                except Refusal as refusal:
                    refusal.at(self.evaluator.locate(statement))
                    scope.update(dict.fromkeys(names_in(statement, ast.Store), refusal))
                    self._forget_changed(statement, scope)
                if "inputs" in names_in(statement, ast.Store) and "inputs" in scope:
                    self.inputs["variable"] = scope["inputs"], self.evaluator.locate(statement)

    def _follow_block(
        self, statement: ast.stmt, scope: Scope, functions: list[ast.FunctionDef]
    ) -> None:
        """What a loop or a branch assigns is unknown, except to a definition inside it."""
        is_main = isinstance(statement, ast.If) and "__name__" in names_in(statement.test)
        if is_main or isinstance(statement, ast.With):
            self._follow(block_of(statement), scope, functions)
            return
        unknown = dict.fromkeys(names_in(statement, ast.Store), self._unknown(statement))
        scope.update(unknown)
        self._forget_changed(statement, scope)
        self._follow(block_of(statement), ChainMap({}, scope), functions)

    def _unknown(self, statement: ast.stmt) -> Refusal:
        return needs_running(statement).at(self.evaluator.locate(statement))

    def _forget_changed(self, statement: ast.stmt, scope: Scope) -> None:
        """A list whose item is assigned, or whose method is called, is no longer known."""
        for node in ast.walk(statement):
            is_stored = isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load)
            if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.value, ast.Name):
                is_list = isinstance(scope.get(node.value.id), list)
                if is_list and (is_stored or isinstance(node, ast.Attribute)):
                    scope[node.value.id] = self._unknown(statement)

    def _attempt(self, node: ast.expr, scope: Scope) -> Any:
        try:
            return self.evaluator.value(node, scope)
        except Refusal as refusal:
            return refusal

    def _parameters(self, function: ast.FunctionDef, scope: Scope) -> Scope:
        own: dict[str, Any] = {}
        given = function.args
        for each in (*given.posonlyargs, *given.args, *given.kwonlyargs):
            problem = f"the parameter {each.arg} has no value unless the script runs"
            own[each.arg] = Refusal(problem, self.evaluator.locate(function))
        defaults = [*zip(given.args[::-1], given.defaults[::-1], strict=False)]
        defaults += [(a, d) for a, d in zip(given.kwonlyargs, given.kw_defaults, strict=True) if d]
        own |= {each.arg: self._attempt(default, scope) for each, default in defaults}
        return ChainMap(own, scope)

    def _follow_calls(self, statement: ast.stmt, scope: Scope) -> None:
        """The call of the definition's function, and that of `execute`."""
        owner = self.body.owner
        for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call)):
            keywords = {each.arg: each.value for each in call.keywords if each.arg}
            name = getattr(call.func, "id", None)
            if isinstance(owner, ast.FunctionDef) and name == owner.name and not self.is_defined:
                names = (each.arg for each in owner.args.args)
                given = dict(zip(names, call.args, strict=False)) | keywords
                values = {key: self._attempt(node, scope) for key, node in given.items()}
                self._define(ChainMap(values, self.home))
        for call in method_calls(statement, "execute"):
            for node in [*call.args, *(k.value for k in call.keywords if k.arg == "inputs")][:1]:
                found = self._attempt(node, scope), self.evaluator.locate(node)
                self.inputs.setdefault("execute", found)

    def _run(self, statement: ast.stmt, scope: Scope) -> None:
        match statement:
            case ast.Import() | ast.ImportFrom():
                module = getattr(statement, "module", None)
                for alias in statement.names:
                    if module or alias.asname:
                        path = ".".join(filter(None, [module, alias.name]))
                        scope[alias.asname or alias.name] = self.evaluator.imported(path)
            case ast.AugAssign(ast.Name(name)) if isinstance(scope.get(name), list):
                # In place, so that the list's other names see the change.
                scope[name][:] = listed(self.evaluator.value(_operation(statement), scope), name)
            case ast.Assign() | ast.AnnAssign() | ast.AugAssign():
                targets, node = _assignment(statement)
                value = node and self.evaluator.value(node, scope)
                for target in targets:
                    scope.update(_unpacked(target, value))
            case ast.Expr(
                value=ast.Call(func=ast.Attribute(ast.Name(name), "append"), args=[item])
            ) if isinstance(scope.get(name), list):
                scope[name].append(self.evaluator.value(item, scope))
            case ast.Expr(value=ast.Call(func=ast.Name("print")) | ast.Constant()):
                pass
            case ast.Expr():
                self.evaluator.value(statement.value, scope)
            case ast.Pass() | ast.Assert():
                pass
            case Unread():
                raise Refusal(f"this is not Python: {statement.problem}")
            case _:
                raise needs_running(statement)

    # The definition itself.

    def _define(self, scope: Scope) -> None:
        owner, receiver, statements = self.body
        self.is_defined = True
        marks = [at for at, each in enumerate(statements) if defines(each, receiver)]
        if not marks:
            raise Refusal("the definition must be held by a variable, such as `fd`")
        first, end = 0 if owner else marks[0], marks[-1] + 1
        if end - first > MAX_STATEMENTS:
            problem = f"the definition has more statements than the limit of {MAX_STATEMENTS:,}"
            raise Refusal(problem, self.evaluator.locate(statements[first + MAX_STATEMENTS]))
        self._follow(statements[:first], scope, [])
        scope[receiver] = self.definition
        own = [part for each in statements[first:end] for part in _one_by_one(each)]
        left = Counter(name for each in own for name in names_in(each, ast.Store))
        calls = (call for each in own for call in method_calls(each, "add_output"))
        outputs = {getattr(call.args[0], "id", "") for call in calls if call.args}
        for statement in own:
            left.subtract(names_in(statement, ast.Store))
            try:
                self._statement(statement, scope, left, outputs)
            except Refusal as refusal:
                raise refusal.at(self.evaluator.locate(statement)) from None
        del scope[receiver]
        self._follow(statements[end:], scope, [])

    def _statement(
        self, statement: ast.stmt, scope: Scope, left: Counter[str], outputs: set[str]
    ) -> None:
        """Run it, and name the values that it makes after their variables."""
        definition, builder = self.definition, self.definition.builder
        variables = list(dict.fromkeys(names_in(statement, ast.Store)))
        is_plain = isinstance(statement, ast.Assign | ast.AnnAssign) and len(variables) == 1
        definition.target = variables[0] if is_plain else ""
        stem = variables[0] if variables else f"out{len(definition.fusion.outputs)}"
        builder.begin(re.sub(r"\W", "_", stem, flags=re.ASCII))
        self._run(statement, scope)
        is_alias = isinstance(
            getattr(statement, "value", None), ast.Name | ast.Subscript | ast.Tuple
        )
        renamed: dict[Val, Val] = {}
        for variable in variables:
            value = scope.get(variable)
            if not isinstance(value, Val) or not isinstance(operand := value.operand, str):
                continue
            is_new = operand.startswith(stem + ".") or not operand.isidentifier()
            is_input = operand in definition.fusion.inputs[-1:] and not definition.target
            if value not in renamed and (is_new or not (is_alias or is_input)):
                is_final = not left[variable]
                name = definition.name_for(variable, is_final)
                renamed[value] = Val(
                    definition.named(operand, name, is_final and variable in outputs)
                )
            scope[variable] = renamed.get(value, value)

    def _examples(self, fusion: Fusion) -> dict[str, bool | int | float]:
        """What the script would be run on. Inputs that cannot be followed cost only a note."""
        names = [name for name in fusion.inputs if name != self.definition.seed]
        if found := self.inputs.get("execute") or self.inputs.get("variable"):
            flat = []
            try:
                if isinstance(found[0], Refusal):
                    raise found[0]
                entries = listed(found[0], "what is executed")
                flat = [
                    x for each in entries for x in (each if type(each) in (list, tuple) else [each])
                ]
                if len(flat) != len(names):
                    raise Refusal(f"it gives {len(flat)} where the definition has {len(names)}")
                return _checked(fusion, dict(zip(names, flat, strict=True)))
            except Refusal as refusal:
                self.unfit = flat
                advice = f"the script's inputs give no sizes: {refusal.message}"
                fusion.note(advice, refusal.location or found[1])
        with suppress(Refusal):
            return _checked(fusion, self.definition.examples)
        return {}


def _checked(fusion: Fusion, given: dict[str, Any]) -> dict[str, bool | int | float]:
    values = example_values(fusion, given)
    for name in reshape_scalars(fusion):
        if values.get(name) == -1:  # whatever size the reshape leaves
            del values[name]
    sizes = {name: value for name, value in values.items() if isinstance(value, int)}
    check_requirements(size_requirements(fusion), sizes)
    return values


def _one_by_one(statement: ast.stmt) -> list[ast.stmt]:
    """`a, b = f(), g()` as two statements, so that each value is made under its own name."""
    match statement:
        case ast.Assign(targets=[ast.Tuple(targets)], value=ast.Tuple(values)):
            is_swap = {*names_in(statement, ast.Store)} & {*names_in(statement, ast.Load)}
            if len(targets) == len(values) and not is_swap:
                pairs = zip(targets, values, strict=True)
                return [ast.copy_location(ast.Assign([t], v), statement) for t, v in pairs]
    return [statement]


def _assignment(
    statement: ast.Assign | ast.AnnAssign | ast.AugAssign,
) -> tuple[Sequence[ast.expr], ast.expr | None]:
    if isinstance(statement, ast.Assign):
        return statement.targets, statement.value
    if isinstance(statement, ast.AnnAssign):
        return [statement.target] if statement.value else [], statement.value
    return [statement.target], _operation(statement)


def _operation(statement: ast.AugAssign) -> ast.expr:
    return ast.copy_location(ast.BinOp(statement.target, statement.op, statement.value), statement)


def _unpacked(target: ast.expr, value: Any) -> dict[str, Any]:
    if isinstance(target, ast.Name):
        return {target.id: value}
    if not isinstance(target, ast.Tuple | ast.List):
        raise needs_running(target)
    if not isinstance(value, list | tuple) or len(value) != len(target.elts):
        given = f"{len(value)} values" if isinstance(value, list | tuple) else noun(value)
        raise Refusal(f"{len(target.elts)} variables cannot take {given}")
    pairs = zip(target.elts, value, strict=True)
    return {name: item for each in pairs for name, item in _unpacked(*each).items()}
