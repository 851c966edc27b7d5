"""The verifier skips what has passed already, and must miss no change."""

import pytest
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import IntegerAttr, f64, i32
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import VerifyException

from fusile.dialects.text import parse_module
from fusile.dialects.verifying import verify_if_asked

TEXT = """
func.func @twice(%x: f32, %n: i32) -> f32 {
  %two = arith.constant 2.0 : f32
  %y = arith.mulf %x, %two : f32
  func.return %y : f32
}
func.func @caller(%x: f32, %n: i32) -> f32 {
  %y = func.call @twice(%x, %n) : (f32, i32) -> f32
  func.return %y : f32
}"""


def first(module, kind):
    return next(op for op in module.walk() if isinstance(op, kind))


def swap_an_operand(module):
    first(module, arith.MulfOp).operands[0] = first(module, func.FuncOp).args[1]


def retype_a_result(module):
    Rewriter.replace_value_with_new_type(first(module, arith.MulfOp).result, f64)


def change_a_property(module):
    first(module, arith.ConstantOp).properties["value"] = IntegerAttr(2, i32)


def drop_a_terminator(module):
    first(module, func.ReturnOp).detach()


def drop_a_callee(module):
    first(module, func.FuncOp).detach()


@pytest.mark.parametrize(
    "spoil", [swap_an_operand, retype_a_result, change_a_property, drop_a_terminator, drop_a_callee]
)
def test_a_change_is_checked(spoil):
    verify_if_asked(module := parse_module(TEXT, "test.mlir"))
    spoil(module)
    for _ in range(2):
        with pytest.raises(VerifyException):
            verify_if_asked(module)


def test_only_the_function_that_has_changed_is_checked_again(monkeypatch):
    verify_if_asked(module := parse_module(TEXT, "test.mlir"))
    checked = []
    monkeypatch.setattr(func.FuncOp, "verify", lambda self: checked.append(self.sym_name.data))
    verify_if_asked(module)
    swap_an_operand(module)
    verify_if_asked(module)
    assert checked == ["twice"]
