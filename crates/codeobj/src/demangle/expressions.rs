//! The rules for expressions, which appear in template arguments, `decltype` and constraints.

use super::node::Precedence::{Assignment, Cast, Conditional, Postfix, Primary, Unary};
use super::node::{Node, NodeId, Precedence};
use super::parser::{Parser, Rule};

/// An expression whose parts are shown in the order in which they are mangled: its precedence, pattern and parts.
type Shape<'a> = (Precedence, &'static str, &'a [Rule<'a>]);

impl<'a> Parser<'a> {
    const CAST: &'a [Rule<'a>] = &[Self::angled_kind, Self::expression];
    const CHOICE: &'a [Rule<'a>] =
        &[|parser| parser.operand(Conditional, false), Self::expression, |parser| parser.operand(Assignment, true)];
    const SHAPES: &'a [(&'static str, Shape<'a>)] = &[
        ("cl", (Postfix, "$($)", &[Self::expression, Self::expressions])),
        ("cp", (Postfix, "($)($)", &[Self::expression, Self::expressions])),
        ("u", (Postfix, "$($)", &[Self::source_name, Self::arguments])),
        ("ix", (Postfix, "$[$]", &[|parser| parser.operand(Postfix, false), Self::expression])),
        ("qu", (Conditional, "$ ? $ : $", Self::CHOICE)),
        ("cv", (Cast, "($)($)", &[|parser| parser.conversion_kind(false), Self::converted])),
        ("mc", (Unary, "($)($)", &[Self::kind, Self::converted_member])),
        ("sc", (Postfix, "static_cast$($)", Self::CAST)),
        ("dc", (Postfix, "dynamic_cast$($)", Self::CAST)),
        ("cc", (Postfix, "const_cast$($)", Self::CAST)),
        ("rc", (Postfix, "reinterpret_cast$($)", Self::CAST)),
        ("st", (Unary, "sizeof ($)", &[Self::kind])),
        ("sz", (Unary, "sizeof ($)", &[Self::expression])),
        ("at", (Unary, "alignof ($)", &[Self::kind])),
        ("az", (Unary, "alignof ($)", &[Self::expression])),
        ("ti", (Postfix, "typeid ($)", &[Self::kind])),
        ("te", (Postfix, "typeid ($)", &[Self::expression])),
        ("nx", (Unary, "noexcept ($)", &[Self::expression])),
        ("sP", (Primary, "sizeof... ($)", &[Self::arguments])),
        ("nw", (Unary, "new$", &[Self::allocation])),
        ("na", (Unary, "new[]$", &[Self::allocation])),
        ("dl", (Unary, "delete $", &[Self::expression])),
        ("da", (Unary, "delete[] $", &[Self::expression])),
        ("tw", (Primary, "throw $", &[Self::expression])),
        ("tr", (Primary, "throw", &[])),
        ("il", (Primary, "{$}", &[|parser| parser.list(Self::initialiser)])),
        ("rq", (Primary, "requires {$ }", &[Self::requirements])),
        ("rQ", (Primary, "requires ($) {$ }", &[Self::requirement_parameters, Self::requirements])),
        ("fpT", (Primary, "this", &[])),
        ("gsnw", (Unary, "::new$", &[Self::allocation])),
        ("gsna", (Unary, "::new[]$", &[Self::allocation])),
        ("gsdl", (Unary, "::delete $", &[Self::expression])),
        ("gsda", (Unary, "::delete[] $", &[Self::expression])),
        ("gs", (Primary, "::$", &[Self::expression])),
    ];
    /// The expressions that have rules of their own.
    const IRREGULAR: &'a [(&'static str, Rule<'a>)] = &[
        ("L", Self::literal),
        ("tl", Self::braced),
        ("so", Self::subobject),
        ("sp", |parser| parser.expansion(Self::expression)),
        ("sZ", Self::pack_size),
        ("sr", Self::dependent_name),
        ("fp", Self::function_parameter),
        ("fl", |parser| parser.fold("(... $ ($))", &[Self::expanded])),
        ("fr", |parser| parser.fold("(($) $ ...)", &[Self::expanded])),
        ("fL", Self::left_fold_or_outer_parameter),
        ("fR", |parser| parser.fold("(($) $ ... $ $)", &[Self::expanded, Self::fold_start])),
    ];

    pub fn expression(&mut self) -> Option<NodeId> {
        self.nested(|parser| {
            if parser.sees_operation() {
                parser.operation()
            } else if let Some((precedence, pattern, rules)) = parser.choose(Self::SHAPES) {
                parser.fill_as(precedence, pattern, rules)
            } else if parser.sees("T") {
                parser.template_parameter()
            } else {
                parser.choose(Self::IRREGULAR).unwrap_or(Self::unresolved_name)(parser)
            }
        })
    }

    fn expressions(&mut self) -> Option<NodeId> {
        self.list(Self::expression)
    }

    fn arguments(&mut self) -> Option<NodeId> {
        self.list(Self::template_argument)
    }

    fn angled_kind(&mut self) -> Option<NodeId> {
        let kind: NodeId = self.kind()?;
        Some(self.add(Node::Angled(kind)))
    }

    /// The operands of a conversion: one, or a list after `_`.
    fn converted(&mut self) -> Option<NodeId> {
        if self.eat("_") { self.expressions() } else { self.operand(Precedence::Comma, false) }
    }

    /// The operand of a conversion between pointers to members, whose offset is not shown.
    fn converted_member(&mut self) -> Option<NodeId> {
        let member: NodeId = self.expression()?;
        self.signed();
        self.expect("E").map(|()| member)
    }

    /// The placement, the type and the initialisers of `new`.
    fn allocation(&mut self) -> Option<NodeId> {
        let placement: Vec<NodeId> = self.until("_", Self::expression)?;
        let kind: NodeId = self.kind()?;
        self.eat("pi");
        let initialisers: Vec<NodeId> = self.until("E", Self::expression)?;
        let [placement, initialisers] = [placement, initialisers].map(|items| {
            let pattern: &str = if items.is_empty() { "$" } else { "($)" };
            let list: NodeId = self.add(Node::List(items));
            self.pattern(pattern, &[list])
        });
        Some(self.pattern("$ $$", &[placement, kind, initialisers]))
    }

    fn subobject(&mut self) -> Option<NodeId> {
        let kind: NodeId = self.kind()?;
        let object: NodeId = self.expression()?;
        let offset: NodeId = self.signed().unwrap_or_else(|| self.text("0"));
        // Neither the members of unions on the way, nor whether it lies just past the end, is shown.
        while self.eat("_") {
            self.digits();
        }
        self.eat("p");
        self.expect("E")?;
        Some(self.pattern("$.<$ at offset $>", &[object, kind, offset]))
    }

    fn expansion(&mut self, rule: Rule<'a>) -> Option<NodeId> {
        let repeated: NodeId = rule(self)?;
        Some(self.add(Node::Expansion(repeated)))
    }

    fn pack_size(&mut self) -> Option<NodeId> {
        if self.sees("T") {
            self.fill("sizeof...($)", &[|parser| parser.expansion(Self::template_parameter)])
        } else {
            self.fill("sizeof... ($)", &[Self::expression])
        }
    }

    fn function_parameter(&mut self) -> Option<NodeId> {
        self.qualifiers();
        let number: &str = self.ordinal()?;
        Some(self.text(format!("fp{number}")))
    }

    fn left_fold_or_outer_parameter(&mut self) -> Option<NodeId> {
        if self.digits().is_empty() {
            return self.fold("($ $ ... $ ($))", &[Self::fold_start, Self::expanded]);
        }
        self.expect("p")?;
        self.function_parameter()
    }

    fn expanded(&mut self) -> Option<NodeId> {
        self.expansion(Self::expression)
    }

    fn fold_start(&mut self) -> Option<NodeId> {
        self.operand(Cast, true)
    }

    /// A fold with one or two operands. Its operator stands between each operand and the dots.
    fn fold(&mut self, pattern: &'static str, operands: &[Rule<'a>]) -> Option<NodeId> {
        let symbol: &str = self.infix_symbol()?;
        let symbol: NodeId = self.text(symbol);
        let first: NodeId = operands[0](self)?;
        let parts: Vec<NodeId> = match operands.get(1) {
            Some(second) => vec![first, symbol, symbol, second(self)?],
            None if pattern.starts_with("(...") => vec![symbol, first],
            None => vec![first, symbol],
        };
        Some(self.pattern(pattern, &parts))
    }

    fn requirement_parameters(&mut self) -> Option<NodeId> {
        let parameters: Vec<NodeId> = self.until("_", Self::kind)?;
        Some(self.add(Node::List(parameters)))
    }

    fn requirements(&mut self) -> Option<NodeId> {
        let requirements: Vec<NodeId> = self.until("E", Self::requirement)?;
        requirements.into_iter().reduce(|earlier, next| self.pattern("$$", &[earlier, next]))
    }

    fn requirement(&mut self) -> Option<NodeId> {
        if self.eat("T") {
            return self.fill(" typename $;", &[Self::kind]);
        }
        if self.eat("Q") {
            return self.fill(" requires $;", &[Self::expression]);
        }
        self.expect("X")?;
        let expression: NodeId = self.expression()?;
        let pattern: &str = if self.eat("N") {
            " {$} noexcept$;"
        } else if self.sees("R") {
            " {$}$;"
        } else {
            " $$;"
        };
        let result: NodeId = self.optional("R", " -> $", Self::name)?;
        Some(self.pattern(pattern, &[expression, result]))
    }

    /// An identifier, and its template arguments if it has any.
    pub fn simple_name(&mut self) -> Option<NodeId> {
        let name: NodeId = self.source_name()?;
        self.with_any_arguments(name)
    }

    /// A name that is looked up only when its template is instantiated.
    fn unresolved_name(&mut self) -> Option<NodeId> {
        if self.sees_digit() {
            return self.simple_name();
        }
        if self.eat("dn") {
            return self.fill("~$", &[if self.sees_digit() { Self::simple_name } else { Self::unresolved_kind }]);
        }
        self.eat("on");
        let operator: NodeId = self.operator_name(false)?;
        self.with_any_arguments(operator)
    }

    fn unresolved_kind(&mut self) -> Option<NodeId> {
        if self.sees("S") {
            return self.substitution();
        }
        let kind: NodeId = if self.sees("T") { self.template_parameter()? } else { self.decltype()? };
        Some(self.remember(kind))
    }

    /// An unresolved name after its scopes.
    fn dependent_name(&mut self) -> Option<NodeId> {
        let has_named_scopes: bool = self.eat("N") || self.sees_digit();
        let mut path: Vec<NodeId> = Vec::new();
        if !self.sees_digit() {
            let kind: NodeId = self.unresolved_kind()?;
            path.push(self.with_any_arguments(kind)?);
        }
        if has_named_scopes {
            path.extend(self.until("E", Self::simple_name)?);
        }
        path.push(self.unresolved_name()?);
        path.into_iter().reduce(|scope, name| self.add(Node::Scoped(scope, name)))
    }
}
