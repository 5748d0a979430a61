//! The rules for templates' arguments and parameters, and for closures, which declare parameters of their own.

use std::mem::{replace, take};

use super::node::{Node, NodeId};
use super::parser::{Parser, Rule};

/// What the declaration of a template parameter starts with.
const DECLARATIONS: [&str; 5] = ["Ty", "Tk", "Tn", "Tt", "Tp"];

/// What template parameters mean at the parser's place.
#[derive(Default)]
pub struct Templates {
    /// What each parameter stands for, by level from the outermost.
    levels: Vec<Vec<NodeId>>,
    /// The level of the closure whose parameters are being read. There, an undeclared template parameter is `auto`.
    closure_level: Option<usize>,
    /// A constraint can name the parameters of any enclosing template, and those are shown as they are mangled.
    is_in_constraint: bool,
    /// A conversion operator's type comes before the arguments that its parameters stand for.
    refers_forward: bool,
    /// Those parameters, each with its index.
    forward_references: Vec<(NodeId, usize)>,
    /// In the type of a conversion, arguments after a parameter or a back reference are the operator's.
    is_in_conversion: bool,
    /// How many names have been made up for declared types, values and templates.
    invented: [u32; 3],
}

/// What a template parameter stands for.
#[derive(Clone, Copy)]
enum Sort {
    Type,
    Value,
    Template,
}

impl<'a> Parser<'a> {
    /// Applies a rule whose template parameters have nothing to do with those around it.
    pub fn with_own_templates(&mut self, rule: impl FnOnce(&mut Self) -> Option<NodeId>) -> Option<NodeId> {
        let outer: Vec<Vec<NodeId>> = take(&mut self.templates.levels);
        let node: Option<NodeId> = rule(self);
        self.templates.levels = outer;
        node
    }

    /// Reads a function's name, and then links the parameters that came before their arguments.
    pub fn resolving_forward_references(&mut self, name: impl FnOnce(&mut Self) -> Option<NodeId>) -> Option<NodeId> {
        let earlier: usize = self.templates.forward_references.len();
        let name: NodeId = name(self)?;
        for (reference, index) in self.templates.forward_references.split_off(earlier) {
            self.nodes[reference] = Node::Forward(Some(*self.templates.levels.first()?.get(index)?));
        }
        Some(name)
    }

    /// The type of a cast or of a conversion operator.
    pub fn conversion_kind(&mut self, refers_forward: bool) -> Option<NodeId> {
        let outer: (bool, bool) = (self.templates.is_in_conversion, self.templates.refers_forward);
        self.templates.is_in_conversion = true;
        self.templates.refers_forward |= refers_forward;
        let kind: Option<NodeId> = self.kind();
        (self.templates.is_in_conversion, self.templates.refers_forward) = outer;
        kind
    }

    /// Whether template arguments follow that belong to the type just read.
    pub fn sees_own_arguments(&self) -> bool {
        !self.templates.is_in_conversion && self.sees("I")
    }

    pub fn constraint(&mut self) -> Option<NodeId> {
        self.as_constraint(Self::expression)
    }

    fn as_constraint(&mut self, rule: Rule<'a>) -> Option<NodeId> {
        let outer: bool = replace(&mut self.templates.is_in_constraint, true);
        let node: Option<NodeId> = rule(self);
        self.templates.is_in_constraint = outer;
        node
    }

    /// A number and `_`. With no digits it means 0, and with digits one more than they say.
    fn index(&mut self) -> Option<usize> {
        let digits: &str = self.ordinal()?;
        if digits.is_empty() { Some(0) } else { digits.parse::<usize>().ok()?.checked_add(1) }
    }

    pub fn template_parameter(&mut self) -> Option<NodeId> {
        let start: &str = self.rest;
        self.expect("T")?;
        let level: usize = if self.eat("L") { self.index()? } else { 0 };
        let index: usize = self.index()?;
        if self.templates.is_in_constraint {
            return Some(self.text(&start[..start.len() - self.rest.len() - 1]));
        }
        if self.templates.refers_forward && level == 0 {
            let reference: NodeId = self.add(Node::Forward(None));
            self.templates.forward_references.push((reference, index));
            return Some(reference);
        }
        let levels: &mut Vec<Vec<NodeId>> = &mut self.templates.levels;
        if let Some(&argument) = levels.get(level).and_then(|arguments| arguments.get(index)) {
            return Some(argument);
        }
        if self.templates.closure_level != Some(level) {
            return None;
        }
        if level == levels.len() {
            levels.push(Vec::new());
        }
        Some(self.text("auto"))
    }

    pub fn with_any_arguments(&mut self, name: NodeId) -> Option<NodeId> {
        if !self.sees("I") {
            return Some(name);
        }
        let arguments: NodeId = self.template_arguments(false)?;
        Some(self.add(Node::Suffixed(name, arguments)))
    }

    /// With `binds`, later template parameters stand for these arguments.
    pub fn template_arguments(&mut self, binds: bool) -> Option<NodeId> {
        self.expect("I")?;
        if binds {
            self.templates.levels = vec![Vec::new()];
        }
        let mut arguments: Vec<NodeId> = Vec::new();
        while !self.eat("E") {
            // LLVM shows the constraints on a function, but not those on its template's parameters.
            if self.eat("Q") {
                self.constraint()?;
                continue;
            }
            let argument: NodeId = self.template_argument()?;
            arguments.push(argument);
            if binds {
                let bound: NodeId = match &self.nodes[argument] {
                    Node::List(elements) => self.add(Node::Pack(elements.clone())),
                    _ => argument,
                };
                self.templates.levels.first_mut()?.push(bound);
            }
        }
        let list: NodeId = self.add(Node::List(arguments));
        Some(self.add(Node::Angled(list)))
    }

    pub fn template_argument(&mut self) -> Option<NodeId> {
        self.nested(|parser| {
            if parser.eat("X") {
                parser.ended(Self::expression, "E")
            } else if parser.eat("J") {
                parser.list(Self::template_argument)
            } else if parser.eat("L") {
                parser.literal()
            } else if parser.sees_any(&DECLARATIONS) {
                parser.declaration(false, "$")?;
                parser.fill("$", &[Self::template_argument])
            } else {
                parser.kind()
            }
        })
    }

    /// A mangled name does not say what a template parameter is called. With `binds`, it joins the innermost level.
    fn invent_name(&mut self, sort: Sort, binds: bool) -> Option<NodeId> {
        let stem: &str = ["$T", "$N", "$TT"][sort as usize];
        let earlier: u32 = self.templates.invented[sort as usize];
        self.templates.invented[sort as usize] += 1;
        let name: NodeId = self.text(earlier.checked_sub(1).map_or(stem.into(), |number| format!("{stem}{number}")));
        if binds {
            self.templates.levels.last_mut()?.push(name);
        }
        Some(name)
    }

    /// The declaration of a template parameter, with its name in a pattern.
    fn declaration(&mut self, binds: bool, pattern: &'static str) -> Option<NodeId> {
        self.nested(|parser| {
            let (name, kind): (NodeId, NodeId) = if parser.eat("Tp") {
                return parser.declaration(binds, "...$");
            } else if parser.eat("Ty") {
                (parser.invent_name(Sort::Type, binds)?, parser.text("typename"))
            } else if parser.eat("Tk") {
                let concept: NodeId = parser.as_constraint(Self::name)?;
                (parser.invent_name(Sort::Type, binds)?, concept)
            } else if parser.eat("Tn") {
                (parser.invent_name(Sort::Value, binds)?, parser.kind()?)
            } else {
                parser.expect("Tt")?;
                parser.template_declaration(binds)?
            };
            let name: NodeId = parser.pattern(pattern, &[name]);
            Some(parser.add(Node::Declaration { kind, name }))
        })
    }

    /// The name and the type of a template parameter that is itself a template.
    fn template_declaration(&mut self, binds: bool) -> Option<(NodeId, NodeId)> {
        let name: NodeId = self.invent_name(Sort::Template, binds)?;
        let level: usize = self.templates.levels.len();
        let parameters: NodeId = self.declare_level()?;
        let constraint: NodeId = self.optional("Q", " requires $", Self::constraint)?;
        self.expect("E")?;
        self.templates.levels.truncate(level);
        Some((self.pattern("$$", &[name, constraint]), self.pattern("template$ typename", &[parameters])))
    }

    /// Declarations of template parameters, which become a new level.
    fn declare_level(&mut self) -> Option<NodeId> {
        self.templates.levels.push(Vec::new());
        let mut declarations: Vec<NodeId> = Vec::new();
        while self.sees_any(&DECLARATIONS) {
            declarations.push(self.declaration(true, "$")?);
        }
        let list: NodeId = self.add(Node::List(declarations));
        Some(self.add(Node::Angled(list)))
    }

    /// A closure's number in its scope, and all that is shown after its name. `is_encoded` says that it is part of the
    /// name of an encoding, and not of one of the encoding's types.
    pub fn closure(&mut self, is_encoded: bool) -> Option<(NodeId, NodeId)> {
        if is_encoded {
            self.templates.levels.clear();
        }
        let level: usize = self.templates.levels.len();
        let outer: Option<usize> = self.templates.closure_level.replace(level);
        let declarations: NodeId = if self.sees_any(&DECLARATIONS) { self.declare_level()? } else { self.text("") };
        let early_constraint: NodeId = self.optional("Q", " requires $ ", Self::constraint)?;
        self.eat("v");
        let mut parameters: Vec<NodeId> = Vec::new();
        while !self.sees_any(&["E", "Q"]) {
            parameters.push(self.kind()?);
        }
        let parameters: NodeId = self.add(Node::List(parameters));
        let late_constraint: NodeId = self.optional("Q", " requires $", Self::constraint)?;
        self.expect("E")?;
        self.templates.closure_level = outer;
        self.templates.levels.truncate(level);
        let number: &str = self.ordinal()?;
        Some((
            self.text(number),
            self.pattern("$$($)$", &[declarations, early_constraint, parameters, late_constraint]),
        ))
    }
}
