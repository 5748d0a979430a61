//! The rules for values: numbers, addresses and the contents of structures.

use super::node::{Node, NodeId};
use super::parser::Parser;

/// The integer types that have a suffix. A value of any other type is shown after a cast.
const SUFFIXED: [(&str, &str); 6] = [("i", "$"), ("j", "$u"), ("l", "$l"), ("m", "$ul"), ("x", "$ll"), ("y", "$ull")];
const WORDS: [(&str, &str); 4] = [("b0E", "false"), ("b1E", "true"), ("DnE", "nullptr"), ("Dn0E", "nullptr")];
/// The characters that C writes as a backslash and another character.
const ESCAPES: [(u8, char); 9] =
    [(7, 'a'), (8, 'b'), (9, 't'), (10, 'n'), (11, 'v'), (12, 'f'), (13, 'r'), (b'"', '"'), (b'\\', '\\')];

/// A number as C's `%a` prints it.
fn hexadecimal(value: f64) -> String {
    const FRACTION_BITS: u32 = f64::MANTISSA_DIGITS - 1;
    let sign: &str = if value.is_sign_negative() { "-" } else { "" };
    if !value.is_finite() {
        return format!("{sign}{}", if value.is_nan() { "nan" } else { "inf" });
    }
    let bits: u64 = value.abs().to_bits();
    let exponent: i64 = if bits == 0 { 0 } else { (bits >> FRACTION_BITS).max(1) as i64 - 1023 };
    let digits: String = format!("{}.{:013x}", u8::from(value.is_normal()), bits % (1 << FRACTION_BITS));
    format!("{sign}0x{}p{exponent:+}", digits.trim_end_matches('0').trim_end_matches('.'))
}

/// Bytes as a C string.
fn quoted(bytes: &[u8]) -> String {
    let mut text: Vec<u8> = Vec::new();
    let mut is_after_number: bool = false;
    for &byte in bytes {
        // A digit would otherwise continue the escape before it.
        if is_after_number && byte.is_ascii_hexdigit() {
            text.extend(b"\"\"");
        }
        let escape: Option<char> = ESCAPES.into_iter().find(|&(code, _)| code == byte).map(|(_, letter)| letter);
        is_after_number = escape.is_none() && byte.is_ascii_control();
        match escape {
            Some(letter) => text.extend(format!("\\{letter}").bytes()),
            None if is_after_number => text.extend(format!("\\{}{byte:X}", if byte > 7 { "x" } else { "" }).bytes()),
            None => text.push(byte),
        }
    }
    format!("\"{}\"", String::from_utf8_lossy(&text))
}

impl Parser<'_> {
    /// What follows `L`.
    pub fn literal(&mut self) -> Option<NodeId> {
        if let Some(word) = self.choose(&WORDS) {
            return Some(self.text(word));
        }
        self.ended(Self::value, "E")
    }

    fn value(&mut self) -> Option<NodeId> {
        if self.eat("_Z") || self.eat("Z") {
            return self.encoding();
        }
        if self.eat("Ul") {
            let (_, declarator) = self.closure(false)?;
            return Some(self.pattern("[]${...}", &[declarator]));
        }
        if self.sees("A") {
            return self.fill("\"<$>\"", &[Self::kind]);
        }
        if let Some(is_single) = self.choose(&[("f", true), ("d", false)]) {
            let bits: &str = self.take_while(|digit| matches!(digit, '0'..='9' | 'a'..='f'));
            return Some(self.text(if is_single {
                hexadecimal(f32::from_bits(u32::from_str_radix(bits, 16).ok()?).into()) + "f"
            } else {
                hexadecimal(f64::from_bits(u64::from_str_radix(bits, 16).ok()?))
            }));
        }
        let shown: NodeId = match self.choose(&SUFFIXED) {
            Some(pattern) => return self.fill(pattern, &[Self::signed]),
            None => self.fill("($)", &[Self::kind])?,
        };
        let digits: &str = self.rest.split('E').next()?;
        let number: NodeId = self.signed()?;
        let shown: NodeId = self.pattern("$$", &[shown, number]);
        Some(self.add(Node::Integer { shown, digits }))
    }

    /// A type and its initialisers in braces. An array of characters is shown as a string.
    pub fn braced(&mut self) -> Option<NodeId> {
        let kind: NodeId = self.kind()?;
        let values: Vec<NodeId> = self.until("E", Self::initialiser)?;
        let is_char = |element: NodeId| matches!(&self.nodes[element], Node::Text(name) if name == "char");
        let byte = |&value: &NodeId| match self.nodes[value] {
            Node::Integer { digits, .. } => digits.parse().ok(),
            _ => None,
        };
        if matches!(self.nodes[kind], Node::Array { element, .. } if is_char(element))
            && let Some(bytes) = values.iter().map(byte).collect::<Option<Vec<u8>>>()
        {
            return Some(self.text(quoted(&bytes)));
        }
        let values: NodeId = self.add(Node::List(values));
        Some(self.pattern("${$}", &[kind, values]))
    }

    /// A value, after the members or elements that it is for if it names them.
    pub fn initialiser(&mut self) -> Option<NodeId> {
        let mut designators: Option<NodeId> = None;
        loop {
            let next: NodeId = if self.eat("di") {
                self.fill(".$", &[Self::source_name])?
            } else if self.eat("dx") {
                self.fill("[$]", &[Self::expression])?
            } else if self.eat("dX") {
                self.fill("[$ ... $]", &[Self::expression, Self::expression])?
            } else {
                let value: NodeId = self.expression()?;
                return Some(designators.map_or(value, |designators| self.pattern("$ = $", &[designators, value])));
            };
            designators = Some(designators.map_or(next, |earlier| self.pattern("$$", &[earlier, next])));
        }
    }
}
