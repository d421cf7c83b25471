"""Reading the linear terms out of Pyomo expressions."""

from typing import Any

from pyomo.common.numeric_types import native_numeric_types
from pyomo.core.base.var import VarData
from pyomo.core.expr.numeric_expr import (
    LinearExpression,
    MonomialTermExpression,
    NegationExpression,
    ProductExpression,
    SumExpression,
)
from pyomo.core.expr.numvalue import value
from pyomo.core.expr.relational_expr import EqualityExpression, InequalityExpression
from pyomo.repn import generate_standard_repn

INFINITY = float("inf")


class Terms:
    """The variables and coefficients of the expressions read so far, end to end."""

    def __init__(self) -> None:
        self.variables: list[Any] = []
        self.coefficients: list[float] = []

    def read(self, expression: Any, scale: float) -> float:
        """Append the terms of scale * expression, and return its constant. ValueError if not linear."""
        kind = expression.__class__
        variables, coefficients = self.variables, self.coefficients
        if kind is VarData:
            variables.append(expression)
            coefficients.append(scale)
            return 0.0
        if kind is LinearExpression or kind is SumExpression:
            constant = 0.0
            for term in expression.args:
                kind = term.__class__
                if kind is VarData:
                    variables.append(term)
                    coefficients.append(scale)
                elif kind is MonomialTermExpression:
                    factor, variable = term.args
                    if factor.__class__ not in native_numeric_types:
                        factor = value(factor)
                    variables.append(variable)
                    coefficients.append(scale * float(factor))
                else:
                    constant += self.read(term, scale)
            return constant
        if kind in native_numeric_types:
            return scale * float(expression)
        if kind is MonomialTermExpression or kind is ProductExpression:
            factor, rest = expression.args
            if factor.__class__ in native_numeric_types:
                return self.read(rest, scale * float(factor))
        elif kind is NegationExpression or expression.is_named_expression_type():
            if expression.arg(0) is None:
                raise ValueError(f"expression {expression.name} has no body")
            return self.read(expression.arg(0), -scale if kind is NegationExpression else scale)
        form = generate_standard_repn(expression, compute_values=True, quadratic=False)
        if not form.is_linear():
            raise ValueError("it has a nonlinear term, and the backends take linear models only")
        variables.extend(form.linear_vars)
        coefficients.extend(scale * float(factor) for factor in form.linear_coefs)
        return scale * float(form.constant)

    def read_row(self, constraint: Any) -> tuple[float, float]:
        """Append the terms of a constraint's body, as Pyomo defines it, and return its two sides."""
        relation = constraint.expr
        kind = relation.__class__
        if kind is InequalityExpression or kind is EqualityExpression:
            left, right = relation.args
            if _is_variable(left) or not _is_variable(right):
                side = -self.read(left, 1.0) - self.read(right, -1.0)
                return (side if kind is EqualityExpression else -INFINITY), side
            side = -self.read(right, 1.0) - self.read(left, -1.0)
            return side, (side if kind is EqualityExpression else INFINITY)
        lower, body, upper = constraint.to_bounded_expression(evaluate_bounds=True)
        constant = 0.0 if body is None else self.read(body, 1.0)
        return (-INFINITY if lower is None else lower - constant, INFINITY if upper is None else upper - constant)


def _is_variable(expression: Any) -> bool:
    kind = expression.__class__
    if kind is VarData or kind is LinearExpression:
        return True
    return kind not in native_numeric_types and expression.is_potentially_variable()
