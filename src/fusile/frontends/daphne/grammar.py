"""DaphneDSL's grammar, and Lark's parser for it. The parser's table is kept in the code cache."""

import functools
import io

import lark

from fusile.runtime import cache

# `!` keeps a rule's punctuation, for its position. `break` and `continue` are names, which scripts may define.
GRAMMAR = r"""
start: statement*

?statement: expression ";"                                      -> evaluate
    | expressions "=" expression ";"                            -> assign
    | block
    | IF "(" expression ")" statement [_ELSE statement]          -> branch
    | WHILE "(" expression ")" statement                        -> while_loop
    | DO statement WHILE "(" expression ")" ";"?                -> do_loop
    | FOR "(" NAME "in" expression ":" expression [":" expression] ")" statement -> for_loop
    | "def" NAME "(" [parameters] ")" ["->" types] block        -> function
    | RETURN [expressions] ";"                                  -> leave
    | IMPORT STRING [AS STRING] ";"                             -> include
block: LBRACE statement* "}" ";"?

parameters: parameter ("," parameter)* ","?
parameter: NAME [":" type]
types: type ("," type)*
type: VALUE_TYPE | DATA_TYPE | DATA_TYPE "<" VALUE_TYPE ">"

expressions: expression ("," expression)*
?expression: either | expression QUESTION expression ":" either -> conditional
!?either: both | either "||" both                               -> binary
!?both: comparison | both "&&" comparison                       -> binary
!?comparison: sum | comparison ("==" | "!=" | "<" | "<=" | ">" | ">=") sum -> binary
!?sum: term | sum ("+" | "-") hint? term                        -> binary
!?term: remainder | term ("*" | "/") hint? remainder            -> binary
!?remainder: power | remainder "%" power                        -> binary
!?power: product | power "^" product                            -> binary
!?product: signed | product "@" signed                          -> binary
!?signed: postfix | ("+" | "-") signed                          -> unary
hint: "::" NAME

?postfix: atom
    | postfix LSQB [selector] "," [selector] "]"                -> index
    | postfix FILTER [expression] "," [expression] "]]"         -> index
?selector: expression | [expression] COLON [expression]         -> span

?atom: (INTEGER | FLOAT | SPECIAL | BOOLEAN | STRING)           -> constant
    | DOLLAR NAME                                               -> argument
    | name
    | name [hint] "(" [arguments] ")"                           -> call
    | "(" expression ")"
    | AS "." type "(" expression ")"                            -> cast
    | LSQB [expressions] "]"                                    -> matrix
    | LSQB [expressions] "]" "(" [expression] "," [expression] ")" -> matrix
    | LBRACE expression ":" expression ("," expression ":" expression)* "}" -> frame_by_columns
    | LBRACE expressions "}"                                    -> frame_by_rows
name: NAME ("." NAME)*
arguments: passed ("," passed)* ","?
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
DATA_TYPE.2: /(matrix|frame|scalar)(?![A-Za-z0-9_])/
VALUE_TYPE.2: /(f64|f32|[su]i(64|32|8)|str|bool)(?![A-Za-z0-9_])/
SPECIAL.2: /(nan|inf)f?(?![A-Za-z0-9_])/
BOOLEAN.2: /(true|false)(?![A-Za-z0-9_])/
NAME: /[A-Za-z_][A-Za-z0-9_]*/
FLOAT.2: /(0|[1-9]([_']?[0-9])*)(\.[0-9]([_']?[0-9])*([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)f?/
INTEGER: /(0|[1-9]([_']?[0-9])*)(ull|u|l|z)?/
STRING: /"[^"\\]*(\\[\s\S][^"\\]*)*"/
%ignore /[ \t\r\n]+/
%ignore /(#|\/\/)[^\r\n]*/
%ignore /\/\*[\s\S]*?\*\//
"""


@functools.cache
def parser() -> lark.Lark:
    def build() -> bytes:
        file = io.BytesIO()
        lark.Lark(GRAMMAR, parser="lalr", lexer="basic").save(file)
        return file.getvalue()

    return lark.Lark.load(io.BytesIO(cache.remember(cache.key("grammar", lark.__version__, GRAMMAR), build)))
