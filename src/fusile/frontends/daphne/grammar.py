"""DaphneDSL's grammar, and Lark's parser for it. The parser's table is kept in the code cache."""

import functools
import io

import lark

from fusile.runtime import cache

# The table is built on a cold start, so it is kept small: `parsing` applies the operators' precedence.
# `break` and `continue` are names, which scripts may define.
GRAMMAR = r"""
start: statement*

?statement: expression ";"                                          -> evaluate
    | expressions "=" expression ";"                                -> assign
    | block
    | IF "(" expression ")" statement [_ELSE statement]              -> branch
    | WHILE "(" expression ")" statement                            -> while_loop
    | DO statement WHILE "(" expression ")" ";"?                    -> do_loop
    | FOR "(" NAME "in" expression ":" expression step ")" statement -> for_loop
    | "def" NAME "(" parameters ")" results block                   -> function
    | RETURN [expressions] ";"                                      -> leave
    | IMPORT LITERAL [AS LITERAL] ";"                               -> include
block: LBRACE statement* "}" ";"?
?step: [":" expression]

parameters: (parameter ("," parameter)* ","?)?
parameter: NAME [":" type]
results: ("->" type ("," type)*)?
type: VALUE_TYPE | DATA_TYPE | DATA_TYPE LESS VALUE_TYPE MORE

expressions: expression ("," expression)*
?optional: [expression]
?expression: operation | expression QUESTION expression ":" operation -> conditional
?operation: signed (operator signed)*
operator: (OPERATOR | SIGN | LESS | MORE) hint
?hint: ["::" NAME]
?signed: operand | SIGN signed                                      -> unary

?operand: LITERAL                                                   -> constant
    | DOLLAR NAME                                                   -> argument
    | name
    | name hint "(" arguments ")"                                   -> call
    | "(" expression ")"
    | AS "." type "(" expression ")"                                -> cast
    | operand LSQB selector "," selector "]"                        -> index
    | operand FILTER optional "," optional "]" "]"                  -> index
    | LSQB [expressions] "]"                                        -> matrix
    | LSQB expressions "]" "(" optional "," optional ")"            -> matrix
    | LBRACE column ("," column)* "}"                               -> frame_by_columns
    | LBRACE expressions "}"                                        -> frame_by_rows
?selector: optional | optional COLON optional                       -> span
column: expression ":" expression
name: NAME ("." NAME)*
arguments: (passed ("," passed)* ","?)?
passed: expression | NAME "=" expression

IF: "if"
_ELSE: "else"
WHILE: "while"
DO: "do"
FOR: "for"
RETURN: "return"
IMPORT: "import"
AS: "as"
LBRACE: "{"
LSQB: "["
FILTER: "[["
COLON: ":"
QUESTION: "?"
DOLLAR: "$"
LESS: "<"
MORE: ">"
SIGN: /\+|-(?!>)/
OPERATOR.2: /\|\||&&|[=!<>]=|[*%^@]|\/(?![\/*])/
DATA_TYPE.2: /(matrix|frame|scalar)\b/
VALUE_TYPE.2: /(f64|f32|[su]i(64|32|8)|str|bool)\b/
LITERAL.2: /(true|false|nanf?|inff?)\b/
    | /(0|[1-9]([_']?[0-9])*)((\.[0-9]([_']?[0-9])*([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)f?|ull|u|l|z|)/
    | /"[^"\\]*(\\[\s\S][^"\\]*)*"/
NAME: /[A-Za-z_][A-Za-z0-9_]*/
%ignore /[ \t\r\n]+/
%ignore /(#|\/\/)[^\r\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""


@functools.cache
def parser() -> lark.Lark:
    key = cache.portable_key("grammar", lark.__version__, GRAMMAR)
    if (table := cache.read(key)) is not None:
        return lark.Lark.load(io.BytesIO(table))
    built, file = lark.Lark(GRAMMAR, parser="lalr", lexer="basic"), io.BytesIO()
    built.save(file)
    cache.write(key, file.getvalue())
    return built
