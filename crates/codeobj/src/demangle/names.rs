//! The rules for symbols, functions and the names of things.

use super::node::{Node, NodeId};
use super::parser::{Parser, Rule};

/// A code, a name, and the template instance that a typedef stands for.
type Abbreviation = (&'static str, &'static str, Option<(&'static str, &'static str)>);

/// The standard library's abbreviations.
const ABBREVIATIONS: [Abbreviation; 6] = [
    ("Sa", "allocator", None),
    ("Sb", "basic_string", None),
    ("Ss", "string", Some(("basic_string", "<char, std::char_traits<char>, std::allocator<char>>"))),
    ("Si", "istream", Some(("basic_istream", "<char, std::char_traits<char>>"))),
    ("So", "ostream", Some(("basic_ostream", "<char, std::char_traits<char>>"))),
    ("Sd", "iostream", Some(("basic_iostream", "<char, std::char_traits<char>>"))),
];

/// What a function's name says about the rest of its encoding.
#[derive(Default)]
pub struct Signature {
    /// Whether the name is an encoding's own, so that template parameters refer to its arguments.
    is_encoded: bool,
    is_template: bool,
    /// Constructors, destructors and conversion operators have no result type, even as templates.
    lacks_result: bool,
    has_explicit_object: bool,
    qualifiers: &'static str,
    reference: &'static str,
}

impl<'a> Parser<'a> {
    /// All that follows `_Z`. A compiler may have added a suffix such as `.llvm.123`.
    pub fn symbol(&mut self) -> Option<NodeId> {
        let encoding: NodeId = self.encoding()?;
        let suffix: NodeId = self.text(self.rest);
        if self.sees(".") {
            Some(self.pattern("$ ($)", &[encoding, suffix]))
        } else {
            self.rest.is_empty().then_some(encoding)
        }
    }

    pub fn encoding(&mut self) -> Option<NodeId> {
        let rule: Rule = if self.sees_any(&["T", "G"]) { Self::special_name } else { Self::function_or_variable };
        self.nested(|parser| parser.with_own_templates(rule))
    }

    fn special_name(&mut self) -> Option<NodeId> {
        let (pattern, rule) = self.choose::<(&str, Rule)>(&[
            ("TA", ("template parameter object for $", Self::template_argument)),
            ("TV", ("vtable for $", Self::kind)),
            ("TT", ("VTT for $", Self::kind)),
            ("TI", ("typeinfo for $", Self::kind)),
            ("TS", ("typeinfo name for $", Self::kind)),
            ("TW", ("thread-local wrapper routine for $", Self::name)),
            ("TH", ("thread-local initialization routine for $", Self::name)),
            ("Th", ("non-virtual thunk to $", |parser| parser.thunk(1))),
            ("Tv", ("virtual thunk to $", |parser| parser.thunk(2))),
            ("Tc", ("covariant return thunk to $", Self::covariant_thunk)),
            ("TC", ("construction vtable for $", Self::construction_vtable)),
            ("GI", ("initializer for module $", |parser| parser.module(None)?)),
            ("GV", ("guard variable for $", Self::name)),
            ("GR", ("reference temporary for $", Self::reference_temporary)),
        ])?;
        self.fill(pattern, &[rule])
    }

    fn skip_offsets(&mut self, count: u8) -> Option<()> {
        (0..count).try_for_each(|_| self.ended(Self::signed, "_").map(drop))
    }

    fn thunk(&mut self, offsets: u8) -> Option<NodeId> {
        self.skip_offsets(offsets)?;
        self.encoding()
    }

    fn covariant_thunk(&mut self) -> Option<NodeId> {
        const OFFSETS: [(&str, u8); 2] = [("h", 1), ("v", 2)];
        let of_object: u8 = self.choose(&OFFSETS)?;
        self.skip_offsets(of_object)?;
        let of_result: u8 = self.choose(&OFFSETS)?;
        self.thunk(of_result)
    }

    fn construction_vtable(&mut self) -> Option<NodeId> {
        let derived: NodeId = self.kind()?;
        self.skip_offsets(1)?;
        let base: NodeId = self.kind()?;
        Some(self.pattern("$-in-$", &[base, derived]))
    }

    fn reference_temporary(&mut self) -> Option<NodeId> {
        let name: NodeId = self.name()?;
        (self.rest.is_empty() || self.sequence_number().is_some()).then_some(name)
    }

    fn ends_encoding(&self) -> bool {
        self.rest.is_empty() || self.sees_any(&["E", ".", "_"])
    }

    fn function_or_variable(&mut self) -> Option<NodeId> {
        let mut signature = Signature { is_encoded: true, ..Signature::default() };
        let name: NodeId = self.resolving_forward_references(|parser| parser.name_with(&mut signature))?;
        if self.ends_encoding() {
            return Some(name);
        }
        let conditions: Rule = |parser| parser.list(Self::template_argument);
        let enable_if: NodeId = self.optional("Ua9enable_ifI", " [enable_if:$]", conditions)?;
        let result: Option<NodeId> =
            if signature.is_template && !signature.lacks_result { Some(self.kind()?) } else { None };
        let mut parameters: Vec<NodeId> = Vec::new();
        if !self.eat("v") {
            parameters.push(self.fill(if signature.has_explicit_object { "this $" } else { "$" }, &[Self::kind])?);
            while !self.ends_encoding() && !self.sees("Q") {
                parameters.push(self.kind()?);
            }
        }
        let parameters: NodeId = self.add(Node::List(parameters));
        let constraint: NodeId = self.optional("Q", " requires $", Self::constraint)?;
        let suffixes: [NodeId; 4] =
            [self.text(signature.qualifiers), self.text(signature.reference), enable_if, constraint];
        let suffix: NodeId = self.pattern("$$$$", &suffixes);
        Some(self.add(Node::Function { result, name: Some(name), parameters, suffix }))
    }

    pub fn name(&mut self) -> Option<NodeId> {
        self.name_with(&mut Signature::default())
    }

    fn name_with(&mut self, signature: &mut Signature) -> Option<NodeId> {
        self.nested(|parser| {
            if parser.eat("N") {
                parser.nested_name(signature)
            } else if parser.eat("Z") {
                parser.local_name(signature)
            } else {
                parser.unscoped_name(signature)
            }
        })
    }

    fn unscoped_name(&mut self, signature: &mut Signature) -> Option<NodeId> {
        let scope: Option<NodeId> = self.eat("St").then(|| self.text("std"));
        let earlier: Option<NodeId> = if self.sees("S") { Some(self.substitution()?) } else { None };
        let template: NodeId = match earlier {
            Some(template) if !self.is_module(template) => template,
            module => {
                let name: NodeId = self.unqualified_name(scope, module, signature)?;
                if !self.sees("I") {
                    return Some(name);
                }
                self.remember(name)
            }
        };
        self.instance(template, signature)
    }

    fn instance(&mut self, template: NodeId, signature: &mut Signature) -> Option<NodeId> {
        let arguments: NodeId = self.template_arguments(signature.is_encoded)?;
        signature.is_template = true;
        Some(self.add(Node::Suffixed(template, arguments)))
    }

    /// Something that is declared inside a function.
    fn local_name(&mut self, signature: &mut Signature) -> Option<NodeId> {
        let function: NodeId = self.ended(Self::encoding, "E")?;
        let entity: NodeId = if self.eat("s") {
            self.text("string literal")
        } else {
            // This numbers the default argument that the entity is in.
            if self.eat("d") {
                self.ordinal()?;
            }
            self.with_own_templates(|parser| parser.name_with(signature))?
        };
        self.skip_discriminator();
        Some(self.pattern("$::$", &[function, entity]))
    }

    /// Skips the number that tells a function's entities of one name apart.
    fn skip_discriminator(&mut self) {
        let is_digit = |letter: char| letter.is_ascii_digit();
        let short: Option<&str> = self.rest.strip_prefix('_').and_then(|rest| rest.strip_prefix(is_digit));
        let long = || self.rest.strip_prefix("__")?.trim_start_matches(is_digit).strip_prefix('_');
        self.rest = short.or_else(long).unwrap_or(self.rest);
    }

    fn nested_name(&mut self, signature: &mut Signature) -> Option<NodeId> {
        signature.has_explicit_object = self.eat("H");
        signature.qualifiers = self.qualifiers();
        signature.reference = self.choose(&[("R", " &"), ("O", " &&")]).unwrap_or("");
        let mut prefix: Option<NodeId> = None;
        loop {
            signature.is_template = false;
            let earlier: Option<NodeId> = if self.sees("S") { Some(self.substitution()?) } else { None };
            let name: NodeId = match (prefix, earlier) {
                (_, Some(module)) if self.is_module(module) => self.unqualified_name(prefix, earlier, signature)?,
                (None, Some(_)) => {
                    prefix = earlier;
                    continue;
                }
                (Some(_), Some(_)) => return None,
                (None, None) if self.sees("T") => self.template_parameter()?,
                (None, None) if self.sees_any(&["Dt", "DT"]) => self.decltype()?,
                (Some(template), None) if self.sees("I") => self.instance(template, signature)?,
                (_, None) => self.unqualified_name(prefix, None, signature)?,
            };
            // This marks a data member whose initialiser the next name is in.
            self.eat("M");
            if self.eat("E") {
                return Some(name);
            }
            prefix = Some(self.remember(name));
        }
    }

    pub fn is_module(&self, node: NodeId) -> bool {
        matches!(self.nodes[node], Node::Module(_))
    }

    /// Adds any further parts of a module's name to those of a back reference. There may be no parts at all.
    fn module(&mut self, mut module: Option<NodeId>) -> Option<Option<NodeId>> {
        while let Some(pattern) = self.choose(&[("WP", "$:$"), ("W", "$.$")]) {
            let part: NodeId = self.source_name()?;
            let path: NodeId = module.map_or(part, |parent| self.pattern(pattern, &[parent, part]));
            let node: NodeId = self.add(Node::Module(path));
            module = Some(self.remember(node));
        }
        Some(module)
    }

    fn unqualified_name(
        &mut self,
        mut scope: Option<NodeId>,
        module: Option<NodeId>,
        signature: &mut Signature,
    ) -> Option<NodeId> {
        let module: Option<NodeId> = self.module(module)?;
        let is_friend: bool = scope.is_some() && self.eat("F");
        // This marks internal linkage.
        self.eat("L");
        let mut name: NodeId = if self.sees_digit() {
            self.source_name()?
        } else if self.eat("Ut") {
            let number: &str = self.ordinal()?;
            self.text(format!("'unnamed{number}'"))
        } else if self.eat("Ul") {
            let (number, declarator) = self.closure(signature.is_encoded)?;
            self.pattern("'lambda$'$", &[number, declarator])
        } else if self.eat("DC") {
            self.fill("[$]", &[|parser| parser.list(Self::source_name)])?
        } else if self.sees_any(&["C", "D"]) {
            scope = Some(self.without_typedef(scope?));
            signature.lacks_result = true;
            self.constructor_or_destructor(scope?)?
        } else {
            signature.lacks_result |= self.sees("cv");
            self.operator_name(signature.is_encoded)?
        };
        if let Some(module) = module {
            let suffix: NodeId = self.pattern("@$", &[module]);
            name = self.add(Node::Suffixed(name, suffix));
        }
        name = self.with_abi_tags(name)?;
        if is_friend {
            name = self.pattern("friend $", &[name]);
        }
        Some(scope.map_or(name, |scope| self.add(Node::Scoped(scope, name))))
    }

    pub fn source_name(&mut self) -> Option<NodeId> {
        let name: &str = self.identifier()?;
        Some(self.text(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }))
    }

    fn with_abi_tags(&mut self, mut name: NodeId) -> Option<NodeId> {
        while self.eat("B") {
            let tag: NodeId = self.fill("[abi:$]", &[Self::source_name])?;
            name = self.add(Node::Suffixed(name, tag));
        }
        Some(name)
    }

    fn constructor_or_destructor(&mut self, mut class: NodeId) -> Option<NodeId> {
        let is_inherited: bool = self.sees("CI");
        let pattern: &str = self.choose(&[("CI", "$"), ("C", "$"), ("D", "~$")])?;
        self.rest = self.rest.strip_prefix(['0', '1', '2', '3', '4', '5'])?;
        if is_inherited {
            self.name()?;
        }
        while let Node::Scoped(_, name) | Node::Suffixed(name, _) = self.nodes[class] {
            class = name;
        }
        // LLVM gives no name to those of a closure, a local class or an unnamed one.
        let is_named: bool = matches!(&self.nodes[class], Node::Text(name) if !name.starts_with('\''));
        let name: NodeId = if is_named { class } else { self.text("") };
        Some(self.pattern(pattern, &[name]))
    }

    /// A constructor of `std::string` is named after the template.
    fn without_typedef(&mut self, class: NodeId) -> NodeId {
        let Node::Scoped(scope, name) = self.nodes[class] else { return class };
        let is = |node: NodeId, wanted: &str| matches!(&self.nodes[node], Node::Text(text) if text == wanted);
        let abbreviation = ABBREVIATIONS.into_iter().find(|(_, short, _)| is(scope, "std") && is(name, short));
        let Some((_, _, Some((template, arguments)))) = abbreviation else { return class };
        let instance = Node::Suffixed(self.text(template), self.text(arguments));
        let instance: NodeId = self.add(instance);
        self.add(Node::Scoped(scope, instance))
    }

    /// A number in base 36 and `_`. With no digits it means 0, and with digits one more than they say.
    fn sequence_number(&mut self) -> Option<usize> {
        let digits: &str = self.take_while(|letter| letter.is_ascii_digit() || letter.is_ascii_uppercase());
        self.expect("_")?;
        if digits.is_empty() { Some(0) } else { usize::from_str_radix(digits, 36).ok()?.checked_add(1) }
    }

    /// A back reference or an abbreviation.
    pub fn substitution(&mut self) -> Option<NodeId> {
        if self.eat("St") {
            return Some(self.text("std"));
        }
        if let Some((_, name, _)) = ABBREVIATIONS.into_iter().find(|(code, ..)| self.eat(code)) {
            let name = Node::Scoped(self.text("std"), self.text(name));
            let name: NodeId = self.add(name);
            let tagged: NodeId = self.with_abi_tags(name)?;
            return Some(if tagged == name { name } else { self.remember(tagged) });
        }
        self.expect("S")?;
        let index: usize = self.sequence_number()?;
        self.substitutions.get(index).copied()
    }
}
