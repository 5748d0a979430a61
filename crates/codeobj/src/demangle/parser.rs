//! The parser's state, and the steps that all of the grammar uses. Each rule gives `None` for text that breaks it.

use std::borrow::Cow;

use super::node::{Node, NodeId, Nodes, Precedence};
use super::templates::Templates;
use crate::limits::MAX_MANGLING_DEPTH;

/// A rule of the grammar.
pub type Rule<'a> = fn(&mut Parser<'a>) -> Option<NodeId>;

#[derive(Default)]
pub struct Parser<'a> {
    /// What is left to read.
    pub rest: &'a str,
    pub nodes: Nodes<'a>,
    /// What `S_`, `S0_` and so on refer back to.
    pub substitutions: Vec<NodeId>,
    pub templates: Templates,
    depth: u32,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Parser<'a> {
        Parser { rest: text, ..Parser::default() }
    }

    /// Every cycle of rules passes through this, which bounds the stack.
    pub fn nested(&mut self, rule: impl FnOnce(&mut Self) -> Option<NodeId>) -> Option<NodeId> {
        self.depth += 1;
        let node: Option<NodeId> = if self.depth <= MAX_MANGLING_DEPTH { rule(self) } else { None };
        self.depth -= 1;
        node
    }

    pub fn sees(&self, prefix: &str) -> bool {
        self.rest.starts_with(prefix)
    }

    pub fn sees_any(&self, prefixes: &[&str]) -> bool {
        prefixes.iter().any(|prefix| self.sees(prefix))
    }

    pub fn sees_digit(&self) -> bool {
        self.rest.starts_with(|letter: char| letter.is_ascii_digit())
    }

    /// Skips a prefix, and says whether it was there.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.expect(prefix).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.rest = self.rest.strip_prefix(prefix)?;
        Some(())
    }

    /// Skips the first of a table's codes that is next, and gives its meaning.
    pub fn choose<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(code, _)| self.eat(code)).map(|&(_, meaning)| meaning)
    }

    pub fn take_while(&mut self, is_part: fn(char) -> bool) -> &'a str {
        let taken: &str;
        (taken, self.rest) = self.rest.split_at(self.rest.find(|letter| !is_part(letter)).unwrap_or(self.rest.len()));
        taken
    }

    /// Decimal digits, of which there may be none.
    pub fn digits(&mut self) -> &'a str {
        self.take_while(|letter| letter.is_ascii_digit())
    }

    /// Decimal digits, of which there may be none, and `_`.
    pub fn ordinal(&mut self) -> Option<&'a str> {
        let digits: &str = self.digits();
        self.expect("_").map(|()| digits)
    }

    /// A number, with `n` for a minus sign.
    pub fn signed(&mut self) -> Option<NodeId> {
        let pattern: &str = if self.eat("n") { "-$" } else { "$" };
        let digits: &str = Some(self.digits()).filter(|digits| !digits.is_empty())?;
        let digits: NodeId = self.text(digits);
        Some(self.pattern(pattern, &[digits]))
    }

    /// An identifier after its length.
    pub fn identifier(&mut self) -> Option<&'a str> {
        let length: usize = self.digits().parse().ok().filter(|&length| length > 0)?;
        let identifier: &str;
        (identifier, self.rest) = self.rest.split_at_checked(length)?;
        Some(identifier)
    }

    /// Applies a rule until `end` is next, and skips that.
    pub fn until(&mut self, end: &str, rule: Rule<'a>) -> Option<Vec<NodeId>> {
        let mut items: Vec<NodeId> = Vec::new();
        while !self.eat(end) {
            items.push(rule(self)?);
        }
        Some(items)
    }

    /// Applies a rule until `E`, and makes a list of the results.
    pub fn list(&mut self, rule: Rule<'a>) -> Option<NodeId> {
        let items: Vec<NodeId> = self.until("E", rule)?;
        Some(self.add(Node::List(items)))
    }

    /// Applies a rule, and requires `end` after it.
    pub fn ended(&mut self, rule: Rule<'a>, end: &str) -> Option<NodeId> {
        let node: NodeId = rule(self)?;
        self.expect(end).map(|()| node)
    }

    /// Applies each rule in turn, and puts the results in a pattern.
    pub fn fill(&mut self, pattern: &'static str, rules: &[Rule<'a>]) -> Option<NodeId> {
        self.fill_as(Precedence::Primary, pattern, rules)
    }

    /// Like [`Parser::fill`], for an expression that binds more loosely than a name.
    pub fn fill_as(&mut self, precedence: Precedence, pattern: &'static str, rules: &[Rule<'a>]) -> Option<NodeId> {
        let parts: Vec<NodeId> = rules.iter().map(|rule| rule(self)).collect::<Option<_>>()?;
        Some(self.add(Node::Pattern(pattern, parts, precedence)))
    }

    /// Fills a pattern if `code` is next, and otherwise gives empty text.
    pub fn optional(&mut self, code: &str, pattern: &'static str, rule: Rule<'a>) -> Option<NodeId> {
        if self.eat(code) { self.fill(pattern, &[rule]) } else { Some(self.text("")) }
    }

    pub fn add(&mut self, node: Node<'a>) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() as u32 - 1)
    }

    pub fn text(&mut self, text: impl Into<Cow<'a, str>>) -> NodeId {
        self.add(Node::Text(text.into()))
    }

    pub fn pattern(&mut self, pattern: &'static str, parts: &[NodeId]) -> NodeId {
        self.add(Node::Pattern(pattern, parts.into(), Precedence::Primary))
    }

    /// Makes a node the target of the next back reference.
    pub fn remember(&mut self, node: NodeId) -> NodeId {
        self.substitutions.push(node);
        node
    }
}
