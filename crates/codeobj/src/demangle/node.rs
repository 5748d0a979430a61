//! The parts of a demangled name.

use std::borrow::Cow;
use std::ops::{Index, IndexMut};

/// How loosely an expression binds, from the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Precedence {
    Primary,
    Postfix,
    Unary,
    Cast,
    MemberPointer,
    Product,
    Sum,
    Shift,
    ThreeWay,
    Relation,
    Equality,
    BitAnd,
    BitXor,
    BitOr,
    And,
    Or,
    Conditional,
    Assignment,
    Comma,
}

#[derive(Clone, Copy, PartialEq)]
pub struct NodeId(pub u32);

pub enum Node<'a> {
    Text(Cow<'a, str>),
    /// Text in which each `$` stands for the next of the parts.
    Pattern(&'static str, Vec<NodeId>, Precedence),
    /// An integer literal, with its value apart because an array of characters is shown as a string.
    Integer {
        shown: NodeId,
        digits: &'a str,
    },
    /// An expression that gets parentheses if it binds more loosely than its operator, or as loosely unless it is on
    /// the side to which the operator associates.
    Operand {
        expression: NodeId,
        operator: Precedence,
        associates: bool,
    },
    /// An expression with `>` or `>>`, which gets parentheses unless it is inside some within template arguments.
    Greater(NodeId),
    /// Nodes with commas between them.
    List(Vec<NodeId>),
    /// A node between angle brackets.
    Angled(NodeId),
    /// A scope, and a name in it.
    Scoped(NodeId, NodeId),
    /// A name, and its template arguments, ABI tag or module.
    Suffixed(NodeId, NodeId),
    /// A C++20 module, which the next name belongs to.
    Module(NodeId),
    /// A type, and its `const`, `volatile` and `restrict`.
    Qualified(NodeId, &'static str),
    Pointer(NodeId),
    Reference {
        target: NodeId,
        is_rvalue: bool,
    },
    MemberPointer {
        class: NodeId,
        member: NodeId,
    },
    Array {
        element: NodeId,
        length: NodeId,
    },
    /// A function's type, or with a name the function. The suffix is all that follows the parameters.
    Function {
        result: Option<NodeId>,
        name: Option<NodeId>,
        parameters: NodeId,
        suffix: NodeId,
    },
    /// A name with its type around it.
    Declaration {
        kind: NodeId,
        name: NodeId,
    },
    /// A parameter pack, which stands for the element that the enclosing [`Node::Expansion`] has reached.
    Pack(Vec<NodeId>),
    /// A node that is repeated for each element of the packs in it.
    Expansion(NodeId),
    /// A template parameter whose argument comes later in the name. It is `None` until then.
    Forward(Option<NodeId>),
}

pub type Nodes<'a> = Vec<Node<'a>>;

impl<'a> Index<NodeId> for Nodes<'a> {
    type Output = Node<'a>;

    fn index(&self, id: NodeId) -> &Node<'a> {
        &self[id.0 as usize]
    }
}

impl IndexMut<NodeId> for Nodes<'_> {
    fn index_mut(&mut self, id: NodeId) -> &mut Self::Output {
        &mut self[id.0 as usize]
    }
}
