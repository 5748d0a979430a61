//! C++'s operators, as the names of functions and in expressions.

use super::node::Precedence::*;
use super::node::{Node, NodeId, Precedence};
use super::parser::Parser;

/// Each with its symbol.
const BINARY: [(&str, (&str, Precedence)); 31] = [
    ("ml", ("*", Product)),
    // LLVM takes division for an assignment, and its parentheses follow from that.
    ("dv", ("/", Assignment)),
    ("rm", ("%", Product)),
    ("pl", ("+", Sum)),
    ("mi", ("-", Sum)),
    ("ls", ("<<", Shift)),
    ("rs", (">>", Shift)),
    ("ss", ("<=>", ThreeWay)),
    ("lt", ("<", Relation)),
    ("gt", (">", Relation)),
    ("le", ("<=", Relation)),
    ("ge", (">=", Relation)),
    ("eq", ("==", Equality)),
    ("ne", ("!=", Equality)),
    ("an", ("&", BitAnd)),
    ("eo", ("^", BitXor)),
    ("or", ("|", BitOr)),
    ("aa", ("&&", And)),
    ("oo", ("||", Or)),
    ("aS", ("=", Assignment)),
    ("mL", ("*=", Assignment)),
    ("dV", ("/=", Assignment)),
    ("rM", ("%=", Assignment)),
    ("pL", ("+=", Assignment)),
    ("mI", ("-=", Assignment)),
    ("lS", ("<<=", Assignment)),
    ("rS", (">>=", Assignment)),
    ("aN", ("&=", Assignment)),
    ("eO", ("^=", Assignment)),
    ("oR", ("|=", Assignment)),
    ("cm", (",", Comma)),
];
const MEMBER: [(&str, (&str, Precedence)); 4] =
    [("dt", (".", Postfix)), ("pt", ("->", Postfix)), ("ds", (".*", MemberPointer)), ("pm", ("->*", MemberPointer))];
const PREFIX: [(&str, &str); 6] = [("ps", "+"), ("ng", "-"), ("ad", "&"), ("de", "*"), ("co", "~"), ("nt", "!")];
const INCREMENT: [(&str, &str); 2] = [("pp", "++"), ("mm", "--")];
/// The other operators that a function can be named after.
const OTHER: [(&str, &str); 8] = [
    ("cl", "()"),
    ("ix", "[]"),
    ("qu", "?"),
    ("nw", " new"),
    ("na", " new[]"),
    ("dl", " delete"),
    ("da", " delete[]"),
    ("aw", " co_await"),
];

impl Parser<'_> {
    /// `is_encoded` says that the operator is the function that the symbol encodes.
    pub fn operator_name(&mut self, is_encoded: bool) -> Option<NodeId> {
        if self.eat("cv") {
            let kind: NodeId = self.conversion_kind(is_encoded)?;
            return Some(self.pattern("operator $", &[kind]));
        }
        if self.eat("li") {
            return self.fill("operator\"\" $", &[Self::source_name]);
        }
        let symbol: &str = (self.infix_symbol())
            .or_else(|| self.choose(&PREFIX))
            .or_else(|| self.choose(&INCREMENT))
            .or_else(|| self.choose(&OTHER))?;
        Some(self.text(format!("operator{symbol}")))
    }

    pub fn infix_symbol(&mut self) -> Option<&'static str> {
        self.choose(&BINARY).or_else(|| self.choose(&MEMBER)).map(|(symbol, _)| symbol)
    }

    /// An expression under an operator. `associates` says that one of the same precedence needs no parentheses there.
    pub fn operand(&mut self, operator: Precedence, associates: bool) -> Option<NodeId> {
        let expression: NodeId = self.expression()?;
        Some(self.add(Node::Operand { expression, operator, associates }))
    }

    /// Whether an operator with a symbol and one or two operands is next.
    pub fn sees_operation(&self) -> bool {
        let infix = BINARY.iter().chain(&MEMBER).map(|(code, _)| code);
        infix.chain(PREFIX.iter().chain(&INCREMENT).map(|(code, _)| code)).any(|code| self.sees(code))
    }

    /// Such an operator and its operands.
    pub fn operation(&mut self) -> Option<NodeId> {
        if let Some((symbol, precedence)) = self.choose(&BINARY) {
            return self.binary_operation(symbol, precedence);
        }
        let (parts, precedence): (Vec<NodeId>, Precedence) = if let Some((symbol, precedence)) = self.choose(&MEMBER) {
            (vec![self.operand(precedence, true)?, self.text(symbol), self.operand(precedence, false)?], precedence)
        } else if let Some(symbol) = self.choose(&PREFIX) {
            (vec![self.text(symbol), self.operand(Unary, false)?], Unary)
        } else {
            let symbol: &str = self.choose(&INCREMENT)?;
            let is_prefix: bool = self.eat("_");
            let operand: NodeId = self.operand(Postfix, !is_prefix)?;
            let symbol: NodeId = self.text(symbol);
            (if is_prefix { vec![symbol, operand] } else { vec![operand, symbol] }, Postfix)
        };
        Some(self.add(Node::Pattern(&"$$$"[..parts.len()], parts, precedence)))
    }

    fn binary_operation(&mut self, symbol: &'static str, precedence: Precedence) -> Option<NodeId> {
        let assigns: bool = precedence == Assignment;
        let left: NodeId = self.operand(if assigns { Or } else { precedence }, !assigns)?;
        let right: NodeId = self.operand(precedence, assigns)?;
        let parts: Vec<NodeId> = vec![left, self.text(symbol), right];
        let operation: NodeId =
            self.add(Node::Pattern(if symbol == "," { "$$ $" } else { "$ $ $" }, parts, precedence));
        Some(if matches!(symbol, ">" | ">>") { self.add(Node::Greater(operation)) } else { operation })
    }
}
