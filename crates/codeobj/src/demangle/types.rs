//! The rules for types, which are called kinds here because `type` is a keyword.

use super::node::{Node, NodeId};
use super::parser::Parser;

const BUILT_IN: [(&str, &str); 32] = [
    ("v", "void"),
    ("w", "wchar_t"),
    ("b", "bool"),
    ("c", "char"),
    ("a", "signed char"),
    ("h", "unsigned char"),
    ("s", "short"),
    ("t", "unsigned short"),
    ("i", "int"),
    ("j", "unsigned int"),
    ("l", "long"),
    ("m", "unsigned long"),
    ("x", "long long"),
    ("y", "unsigned long long"),
    ("n", "__int128"),
    ("o", "unsigned __int128"),
    ("f", "float"),
    ("d", "double"),
    ("e", "long double"),
    ("g", "__float128"),
    ("z", "..."),
    ("Dd", "decimal64"),
    ("De", "decimal128"),
    ("Df", "decimal32"),
    ("Dh", "half"),
    ("DF16b", "std::bfloat16_t"),
    ("Di", "char32_t"),
    ("Ds", "char16_t"),
    ("Du", "char8_t"),
    ("Da", "auto"),
    ("Dc", "decltype(auto)"),
    ("Dn", "std::nullptr_t"),
];

/// The longest codes come first.
const QUALIFIERS: [(&str, &str); 7] = [
    ("rVK", " const volatile restrict"),
    ("rV", " volatile restrict"),
    ("rK", " const restrict"),
    ("VK", " const volatile"),
    ("r", " restrict"),
    ("V", " volatile"),
    ("K", " const"),
];

/// What a function's type starts with, after its qualifiers.
const FUNCTION: [&str; 5] = ["F", "Do", "DO", "Dw", "Dx"];

impl Parser<'_> {
    pub fn qualifiers(&mut self) -> &'static str {
        self.choose(&QUALIFIERS).unwrap_or("")
    }

    pub fn kind(&mut self) -> Option<NodeId> {
        if let Some(name) = self.choose(&BUILT_IN) {
            return Some(self.text(name));
        }
        if self.eat("DF") {
            let bits: &str = self.ordinal()?;
            return Some(self.text(format!("_Float{bits}")));
        }
        if let Some(pattern) = self.choose(&[("Dk", "$ auto"), ("DK", "$ decltype(auto)")]) {
            return self.fill(pattern, &[Self::name]);
        }
        if self.sees("S") && !self.sees("St") {
            let start: &str = self.rest;
            let earlier: NodeId = self.substitution()?;
            if self.is_module(earlier) {
                self.rest = start;
            } else if self.sees_own_arguments() {
                let instance: NodeId = self.nested(|parser| parser.with_any_arguments(earlier))?;
                return Some(self.remember(instance));
            } else {
                return Some(earlier);
            }
        }
        let kind: NodeId = self.nested(Self::compound_kind)?;
        Some(self.remember(kind))
    }

    /// A type that a back reference can stand for.
    fn compound_kind(&mut self) -> Option<NodeId> {
        let unqualified: &str = self.rest.trim_start_matches(['r', 'V', 'K']);
        if FUNCTION.iter().any(|code| unqualified.starts_with(code)) {
            return self.function_kind();
        }
        if self.sees_any(&["r", "V", "K", "U"]) {
            return self.qualified_kind();
        }
        if let Some(pattern) = self.choose(&[("Ts", "struct $"), ("Tu", "union $"), ("Te", "enum $")]) {
            return self.fill(pattern, &[Self::name]);
        }
        if let Some(pattern) = self.choose(&[("C", "$ complex"), ("G", "$ imaginary")]) {
            return self.fill(pattern, &[Self::kind]);
        }
        if let Some(pattern) = self.choose(&[("DB", "_BitInt($)"), ("DU", "unsigned _BitInt($)")]) {
            return self.fill(pattern, &[Self::extent]);
        }
        let node: Node = if self.eat("P") {
            Node::Pointer(self.kind()?)
        } else if let Some(is_rvalue) = self.choose(&[("R", false), ("O", true)]) {
            Node::Reference { target: self.kind()?, is_rvalue }
        } else if self.eat("M") {
            Node::MemberPointer { class: self.kind()?, member: self.kind()? }
        } else if self.eat("A") {
            Node::Array { length: self.extent()?, element: self.kind()? }
        } else if self.eat("Dp") {
            Node::Expansion(self.kind()?)
        } else {
            return self.named_kind();
        };
        Some(self.add(node))
    }

    fn named_kind(&mut self) -> Option<NodeId> {
        if self.eat("Dv") {
            let length: NodeId = self.extent()?;
            let element: NodeId = self.kind()?;
            Some(self.pattern("$ vector[$]", &[element, length]))
        } else if self.eat("u") {
            // A compiler's own type, or one of its built-in operations on a type.
            self.fill(
                "$$",
                &[Self::source_name, |parser| parser.optional("I", "($)", |parser| parser.ended(Self::kind, "E"))],
            )
        } else if self.sees_any(&["Dt", "DT"]) {
            self.decltype()
        } else if self.sees("T") {
            let parameter: NodeId = self.template_parameter()?;
            if !self.sees_own_arguments() {
                return Some(parameter);
            }
            self.remember(parameter);
            self.with_any_arguments(parameter)
        } else {
            self.name()
        }
    }

    fn qualified_kind(&mut self) -> Option<NodeId> {
        if self.eat("U") {
            // A compiler's own qualifier, such as the address space `AS1`.
            let qualifier: NodeId = self.simple_name()?;
            let kind: NodeId = self.nested(Self::qualified_kind)?;
            return Some(self.pattern("$ $", &[kind, qualifier]));
        }
        let qualifiers: &str = self.qualifiers();
        let kind: NodeId = self.kind()?;
        Some(self.add(Node::Qualified(kind, qualifiers)))
    }

    /// The size of an array, a vector or an integer: a number, an expression or nothing, and then `_`.
    fn extent(&mut self) -> Option<NodeId> {
        if self.sees_digit() || self.sees("_") {
            let digits: &str = self.ordinal()?;
            Some(self.text(digits))
        } else {
            self.ended(Self::expression, "_")
        }
    }

    pub fn decltype(&mut self) -> Option<NodeId> {
        self.choose(&[("Dt", ()), ("DT", ())])?;
        self.fill("decltype($)", &[|parser| parser.ended(Self::expression, "E")])
    }

    fn function_kind(&mut self) -> Option<NodeId> {
        let qualifiers: &str = self.qualifiers();
        let exceptions: NodeId = if self.eat("Do") {
            self.text(" noexcept")
        } else if self.eat("DO") {
            self.fill(" noexcept($)", &[|parser| parser.ended(Self::expression, "E")])?
        } else {
            self.optional("Dw", " throw($)", |parser| parser.list(Self::kind))?
        };
        // Neither `transaction_safe` nor `extern "C"` is shown.
        self.eat("Dx");
        self.expect("F")?;
        self.eat("Y");
        let result: NodeId = self.kind()?;
        self.eat("v");
        let mut parameters: Vec<NodeId> = Vec::new();
        let reference: &str = loop {
            match self.choose(&[("E", ""), ("RE", " &"), ("OE", " &&")]) {
                Some(reference) => break reference,
                None => parameters.push(self.kind()?),
            }
        };
        let parameters: NodeId = self.add(Node::List(parameters));
        let suffixes: [NodeId; 3] = [self.text(qualifiers), self.text(reference), exceptions];
        let suffix: NodeId = self.pattern("$$$", &suffixes);
        Some(self.add(Node::Function { result: Some(result), name: None, parameters, suffix }))
    }
}
