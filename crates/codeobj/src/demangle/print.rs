//! Turns nodes into text.
//!
//! C++ writes a type around what it declares, as in `int (*name)[3]`. So each node has a left and a right side, and a
//! pointer goes between the two sides of its target.

use std::mem::replace;

use super::node::{Node, NodeId, Nodes, Precedence};
use crate::limits::{MAX_DEMANGLED_DEPTH, MAX_DEMANGLED_NAME, MAX_DEMANGLING_STEPS};

/// The text of a node, unless it is over a limit.
pub fn print(nodes: &Nodes<'_>, root: NodeId) -> Option<String> {
    let mut printer =
        Printer { nodes, text: String::new(), pack: None, is_in_angles: false, parentheses: 0, depth: 0, steps: 0 };
    printer.whole(root)?;
    Some(printer.text)
}

/// How far an expansion has got through its packs.
#[derive(Clone, Copy)]
struct PackCursor {
    index: usize,
    length: usize,
}

struct Printer<'n, 'a> {
    nodes: &'n Nodes<'a>,
    text: String,
    /// `None` until the innermost expansion has met a pack.
    pack: Option<PackCursor>,
    is_in_angles: bool,
    /// How many parentheses are open inside the outermost angle brackets.
    parentheses: u32,
    depth: u32,
    /// Back references can stand for billions of nodes, which need not have any text.
    steps: u32,
}

impl<'n, 'a> Printer<'n, 'a> {
    fn step(&mut self) -> Option<()> {
        self.steps += 1;
        (self.steps <= MAX_DEMANGLING_STEPS).then_some(())
    }

    fn write(&mut self, text: &str) -> Option<()> {
        (self.text.len() + text.len() <= MAX_DEMANGLED_NAME).then(|| self.text.push_str(text))
    }

    /// What a node stands for at this place. A pack with no element here stands for itself, and has no text.
    fn resolve(&mut self, mut id: NodeId) -> Option<&'n Node<'a>> {
        loop {
            self.step()?;
            id = match &self.nodes[id] {
                Node::Forward(argument) => (*argument)?,
                pack @ Node::Pack(elements) => {
                    let cursor: PackCursor = *self.pack.get_or_insert(PackCursor { index: 0, length: elements.len() });
                    let Some(&element) = elements.get(cursor.index) else { return Some(pack) };
                    element
                }
                node => return Some(node),
            };
        }
    }

    fn unqualified(&mut self, mut id: NodeId) -> Option<&'n Node<'a>> {
        loop {
            match *self.resolve(id)? {
                Node::Qualified(kind, _) => id = kind,
                ref node => return Some(node),
            }
        }
    }

    /// Whether a type is an array or a function, or points to one.
    fn has_right_side(&mut self, mut id: NodeId) -> Option<bool> {
        loop {
            match *self.unqualified(id)? {
                Node::Pointer(target) | Node::Reference { target, .. } | Node::MemberPointer { member: target, .. } => {
                    id = target;
                }
                ref node => return Some(matches!(node, Node::Array { .. } | Node::Function { .. })),
            }
        }
    }

    /// What comes before and after a pointer to a type, to keep it apart from the type's right side.
    fn brackets(&mut self, target: NodeId) -> Option<(&'static str, &'static str)> {
        Some(match self.unqualified(target)? {
            Node::Array { .. } => (" (", ")"),
            Node::Function { .. } => ("(", ")"),
            _ => ("", ""),
        })
    }

    /// A reference's target and its sign. A reference to a reference is one reference, an rvalue only if both are.
    fn collapse(&mut self, mut target: NodeId, mut is_rvalue: bool) -> Option<(NodeId, &'static str)> {
        while let Node::Reference { target: inner, is_rvalue: is_inner_rvalue } = *self.resolve(target)? {
            target = inner;
            is_rvalue &= is_inner_rvalue;
        }
        Some((target, if is_rvalue { "&&" } else { "&" }))
    }

    fn whole(&mut self, id: NodeId) -> Option<()> {
        self.left(id)?;
        self.right(id)
    }

    fn left(&mut self, id: NodeId) -> Option<()> {
        self.descend(id, Self::left_side)
    }

    fn right(&mut self, id: NodeId) -> Option<()> {
        self.descend(id, Self::right_side)
    }

    fn descend(&mut self, id: NodeId, side: fn(&mut Self, &'n Node<'a>) -> Option<()>) -> Option<()> {
        let node: &Node = self.resolve(id).filter(|_| self.depth < MAX_DEMANGLED_DEPTH)?;
        self.depth += 1;
        side(self, node)?;
        self.depth -= 1;
        Some(())
    }

    fn left_side(&mut self, node: &'n Node<'a>) -> Option<()> {
        match *node {
            Node::Text(ref text) => self.write(text),
            Node::Pattern(pattern, ref parts, _) => self.pattern(pattern, parts),
            Node::Integer { shown, .. } | Node::Module(shown) => self.whole(shown),
            Node::Operand { expression, operator, associates } => self.operand(expression, operator, associates),
            Node::Greater(operation) => self.pattern(if self.parentheses == 0 { "($)" } else { "$" }, &[operation]),
            Node::List(ref items) => self.list(items),
            Node::Angled(contents) => {
                let outer: bool = replace(&mut self.is_in_angles, true);
                self.pattern("<$>", &[contents])?;
                self.is_in_angles = outer;
                Some(())
            }
            Node::Scoped(scope, name) => self.pattern("$::$", &[scope, name]),
            Node::Suffixed(name, suffix) => self.pattern("$$", &[name, suffix]),
            Node::Qualified(kind, qualifiers) => self.left(kind).and_then(|()| self.write(qualifiers)),
            Node::Pointer(target) => self.pointer(target, "*"),
            Node::Reference { target, is_rvalue } => {
                let (target, sign) = self.collapse(target, is_rvalue)?;
                self.pointer(target, sign)
            }
            Node::MemberPointer { class, member } => {
                self.left(member)?;
                let (open, _) = self.brackets(member)?;
                self.write(if open.is_empty() { " " } else { "(" })?;
                self.pattern("$::*", &[class])
            }
            Node::Array { element, .. } => self.left(element),
            Node::Function { result: Some(kind), name: Some(name), .. } => self.declaration(kind, name),
            Node::Function { result: Some(result), .. } => self.left(result).and_then(|()| self.write(" ")),
            Node::Function { name, .. } => self.whole(name?),
            Node::Declaration { kind, name } => self.declaration(kind, name).and_then(|()| self.right(kind)),
            Node::Expansion(repeated) => self.expansion(repeated),
            Node::Pack(_) | Node::Forward(_) => Some(()),
        }
    }

    fn right_side(&mut self, node: &'n Node<'a>) -> Option<()> {
        let target: NodeId = match *node {
            Node::Pointer(target) | Node::MemberPointer { member: target, .. } => target,
            Node::Reference { target, is_rvalue } => self.collapse(target, is_rvalue)?.0,
            Node::Qualified(kind, _) => return self.right(kind),
            Node::Array { element, length } => {
                self.write(if self.text.ends_with(']') { "[" } else { " [" })?;
                self.whole(length)?;
                self.write("]")?;
                return self.right(element);
            }
            Node::Function { result, parameters, suffix, .. } => {
                self.pattern("($)", &[parameters])?;
                result.into_iter().try_for_each(|result| self.right(result))?;
                return self.whole(suffix);
            }
            _ => return Some(()),
        };
        let (_, close) = self.brackets(target)?;
        self.write(close)?;
        self.right(target)
    }

    fn pointer(&mut self, target: NodeId, sign: &str) -> Option<()> {
        self.left(target)?;
        let (open, _) = self.brackets(target)?;
        self.write(open)?;
        self.write(sign)
    }

    /// The left side of a type, and the name that it declares.
    fn declaration(&mut self, kind: NodeId, name: NodeId) -> Option<()> {
        self.left(kind)?;
        if !self.has_right_side(kind)? {
            self.write(" ")?;
        }
        self.whole(name)
    }

    fn pattern(&mut self, pattern: &str, parts: &[NodeId]) -> Option<()> {
        for (index, piece) in pattern.split('$').enumerate() {
            self.write(piece)?;
            if self.is_in_angles {
                self.parentheses += piece.matches('(').count() as u32;
                self.parentheses -= piece.matches(')').count() as u32;
            }
            parts.get(index).into_iter().try_for_each(|&part| self.whole(part))?;
        }
        Some(())
    }

    fn precedence(&self, id: NodeId) -> Precedence {
        match self.nodes[id] {
            Node::Pattern(_, _, precedence) => precedence,
            Node::Greater(operation) => self.precedence(operation),
            _ => Precedence::Primary,
        }
    }

    fn operand(&mut self, expression: NodeId, operator: Precedence, associates: bool) -> Option<()> {
        let own: Precedence = self.precedence(expression);
        if own > operator || own == operator && !associates {
            self.pattern("($)", &[expression])
        } else {
            self.whole(expression)
        }
    }

    /// An empty pack among the items takes its comma with it.
    fn list(&mut self, items: &[NodeId]) -> Option<()> {
        let start: usize = self.text.len();
        for &item in items {
            let before_comma: usize = self.text.len();
            if before_comma != start {
                self.write(", ")?;
            }
            let before_item: usize = self.text.len();
            self.operand(item, Precedence::Comma, false)?;
            if self.text.len() == before_item {
                self.text.truncate(before_comma);
            }
        }
        Some(())
    }

    /// The first pass finds out how long the packs in the node are, and whether there are any.
    fn expansion(&mut self, repeated: NodeId) -> Option<()> {
        let outer: Option<PackCursor> = self.pack.take();
        let start: usize = self.text.len();
        self.whole(repeated)?;
        match self.pack {
            None => self.write("...")?,
            Some(PackCursor { length: 0, .. }) => self.text.truncate(start),
            Some(PackCursor { length, .. }) => {
                for index in 1..length {
                    self.pack = Some(PackCursor { index, length });
                    self.pattern(", $", &[repeated])?;
                }
            }
        }
        self.pack = outer;
        Some(())
    }
}
