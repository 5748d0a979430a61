//! The language of formulas.
//!
//! ```text
//! sum     = product {("+" | "-") product}
//! product = factor {("*" | "/") factor}
//! factor  = "-" factor | NUMBER | "(" sum ")" | NAME ["[" INTEGER "]"] | REDUCTION "(" NAME ["," INTEGER] ")"
//! ```
//!
//! A formula is parsed into postfix order, so that a long one needs no deep recursion afterwards.

use crate::Result;
use crate::error::fail;

/// How deep parentheses and signs may nest.
const MAX_NESTING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

/// A way to make one value of those of a counter's instances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    Sum,
    Mean,
    Least,
    Greatest,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Term<'a> {
    Number(f64),
    /// A name, and perhaps an instance.
    Name(&'a str, Option<u32>),
    /// A counter, and how many of its instances to take unless all.
    Reduce(Reduction, &'a str, Option<u32>),
    /// Takes the two values before it.
    Apply(Operator),
}

struct Parser<'a> {
    rest: &'a str,
    terms: Vec<Term<'a>>,
}

pub fn parse(formula: &str) -> Result<Vec<Term<'_>>> {
    let mut parser = Parser { rest: formula, terms: Vec::new() };
    parser.sum(0)?;
    if parser.rest.trim().is_empty() { Ok(parser.terms) } else { parser.expected("one of + - * /") }
}

impl<'a> Parser<'a> {
    fn expected<T>(&self, what: &str) -> Result<T> {
        match self.rest.trim() {
            "" => fail!("the formula ends where {what} should come"),
            rest => fail!("the formula has \"{rest:.20}\" where {what} should come"),
        }
    }

    fn takes(&mut self, sign: char) -> bool {
        self.rest.trim_start().strip_prefix(sign).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, sign: char) -> Result<()> {
        if self.takes(sign) { Ok(()) } else { self.expected(&format!("\"{sign}\"")) }
    }

    /// The next name or number, without taking it.
    fn peek(&mut self) -> &'a str {
        self.rest = self.rest.trim_start();
        let is_number: bool = self.rest.starts_with(|letter: char| letter.is_ascii_digit() || letter == '.');
        let ends = |&(at, letter): &(usize, char)| match letter {
            '+' | '-' => !(is_number && self.rest[..at].ends_with(['e', 'E'])),
            '.' => !is_number,
            _ => !letter.is_ascii_alphanumeric() && letter != '_',
        };
        &self.rest[..self.rest.char_indices().find(ends).map_or(self.rest.len(), |(at, _)| at)]
    }

    fn word<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let word: &str = self.peek();
        let Some(value) = Some(word).filter(|word| !word.is_empty()).and_then(read) else { return self.expected(what) };
        self.rest = &self.rest[word.len()..];
        Ok(value)
    }

    /// An integer, if `sign` comes next.
    fn integer_after(&mut self, sign: char) -> Result<Option<u32>> {
        self.takes(sign).then(|| self.word("a whole number", |word| word.parse().ok())).transpose()
    }

    fn chain(&mut self, operators: [(char, Operator); 2], operand: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        operand(self)?;
        while let Some((_, operator)) = operators.into_iter().find(|&(sign, _)| self.takes(sign)) {
            operand(self)?;
            self.terms.push(Term::Apply(operator));
        }
        Ok(())
    }

    fn sum(&mut self, depth: usize) -> Result<()> {
        self.chain([('+', Operator::Add), ('-', Operator::Subtract)], |parser| {
            parser.chain([('*', Operator::Multiply), ('/', Operator::Divide)], |parser| parser.factor(depth))
        })
    }

    fn factor(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            fail!("the formula nests more than {MAX_NESTING} deep; simplify it");
        }
        if self.takes('(') {
            self.sum(depth + 1)?;
            return self.require(')');
        }
        let term: Term = if self.takes('-') {
            self.terms.push(Term::Number(0.0));
            self.factor(depth + 1)?;
            Term::Apply(Operator::Subtract)
        } else if self.peek().starts_with(|letter: char| letter.is_ascii_digit() || letter == '.') {
            Term::Number(self.word("a number", |word| word.parse().ok().filter(|number: &f64| number.is_finite()))?)
        } else {
            self.named()?
        };
        self.terms.push(term);
        Ok(())
    }

    fn named(&mut self) -> Result<Term<'a>> {
        let name: &str = self.word("a name or a number", Some)?;
        if !self.takes('(') {
            let instance: Option<u32> = self.integer_after('[')?;
            instance.map(|_| self.require(']')).transpose()?;
            return Ok(Term::Name(name, instance));
        }
        let reduction: Reduction = match name.to_ascii_lowercase().as_str() {
            "sum" => Reduction::Sum,
            "avr" | "avg" => Reduction::Mean,
            "min" => Reduction::Least,
            "max" => Reduction::Greatest,
            _ => fail!("there is no function {name:.40}; use sum, avr, min or max"),
        };
        let term = Term::Reduce(reduction, self.word("a counter", Some)?, self.integer_after(',')?);
        self.require(')').map(|()| term)
    }
}
