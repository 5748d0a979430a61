//! Tells whether two demangled names are one kernel's.
//!
//! rocprofv3 and hiptracer print names as LLVM does, and PyTorch and rocprof as GNU does. Captures of hiptracer 0.1 have
//! a third spelling. They differ in spaces, brackets, literals, lambdas and the names of a few types.

use std::borrow::Cow;

/// What tools append to the name of a kernel's descriptor.
const DESCRIPTOR_ENDINGS: [&str; 3] = [" [clone .kd]", " (.kd)", ".kd"];
/// Other spellings, and LLVM's.
const SYNONYMS: [(&str, &str); 7] = [
    ("decltype(nullptr)", "std::nullptr_t"),
    ("std::bfloat16_t", "__bf16"),
    ("(bool)0", "false"),
    ("(bool)1", "true"),
    ("__vector(", "vector("),
    ("{unnamed type#", "{unnamed#"),
    ("std::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"),
];
/// The casts that stand for the suffix of an integer literal.
const SUFFIXES: [(&str, &str); 6] = [
    ("(int)", ""),
    ("(unsigned int)", "u"),
    ("(long)", "l"),
    ("(unsigned long)", "ul"),
    ("(long long)", "ll"),
    ("(unsigned long long)", "ull"),
];
/// The words that stand beside another within one type.
const TYPE_WORDS: [&str; 8] = ["unsigned", "signed", "long", "const", "volatile", "vector", "complex", "_Complex"];

/// Splits a text after its first characters of some kind.
fn split_while(text: &str, is_kind: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !is_kind(letter)).unwrap_or(text.len()))
}

fn is_in_word(letter: char) -> bool {
    letter.is_alphanumeric() || "_$-".contains(letter)
}

fn digits(text: &str) -> (&str, &str) {
    split_while(text, |letter| letter.is_ascii_digit())
}

/// `4096ul` and what follows, from `(unsigned long)4096`.
fn cast_literal(text: &str) -> Option<(String, &str)> {
    let (suffix, rest) = SUFFIXES.iter().find_map(|(cast, suffix)| Some((suffix, text.strip_prefix(cast)?)))?;
    let (sign, rest): (&str, &str) = rest.split_at(usize::from(rest.starts_with('-')));
    let (number, rest): (&str, &str) = digits(rest);
    (!number.is_empty()).then(|| (format!("{sign}{number}{suffix}"), rest))
}

/// `lambda#2` and what follows, from LLVM's `'lambda0'`. The first of its scope is `'lambda'`.
fn quoted_closure(text: &str) -> Option<(String, &str)> {
    let (kind, rest): (&str, &str) = split_while(text.strip_prefix('\'')?, |letter| letter.is_ascii_lowercase());
    let (number, rest): (&str, &str) = digits(rest);
    let number: u64 = number.parse().map_or(1, |number: u64| number.saturating_add(2));
    Some((format!("{kind}#{number}"), rest.strip_prefix('\'')?))
}

/// Whether a word is a function's result, going by the name that follows it. GNU leaves out the result of a function
/// that only encloses a lambda.
fn is_result(word: &str, rest: &str) -> bool {
    let next: &str = rest.strip_prefix(' ').map_or("", |rest| split_while(rest, is_in_word).0);
    !next.is_empty() && !TYPE_WORDS.contains(&word) && !TYPE_WORDS.contains(&next)
}

/// A text that is equal for all spellings of one name. It is for comparing, not for showing.
pub fn identity(name: &str) -> String {
    let name: &str = DESCRIPTOR_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name);
    // A tool leaves a name mangled if its demangler is too old for it.
    let name: Cow<str> = hiptracer_codeobj::demangle(name);
    if !name.contains(['(', '<']) {
        return name.into();
    }
    let name: String = SYNONYMS.iter().fold(name.into(), |name: String, (other, ours)| name.replace(other, ours));
    let mut tokens: Vec<Cow<str>> = Vec::new();
    // GNU numbers a closure at its end, as in `{lambda(int)#2}`. These are the tokens that still await a number.
    let mut closures: Vec<usize> = Vec::new();
    let mut rest: &str = &name;
    while let Some(first) = rest.chars().next() {
        let (word, after_word) = split_while(rest, is_in_word);
        if let Some((token, after)) = cast_literal(rest).or_else(|| quoted_closure(rest)) {
            tokens.push(token.into());
            rest = after;
        } else if !word.is_empty() {
            tokens.extend((!is_result(word, after_word)).then(|| word.into()));
            // GNU numbers the parameters of a generic lambda: `auto:1`.
            let numbered = after_word.strip_prefix(':').filter(|_| word == "auto");
            rest = numbered.map_or(after_word, |number| digits(number).1);
        } else if first == '#'
            && let (number, after) = digits(&rest[1..])
            && let Some(closure) = closures.pop().and_then(|place| tokens.get_mut(place))
        {
            *closure = format!("{closure}#{number}").into();
            rest = after;
        } else {
            if rest.starts_with("{lambda") || rest.starts_with("{unnamed") {
                closures.push(tokens.len());
            }
            let (mark, after): (&str, &str) = rest.split_at(first.len_utf8());
            // Demanglers disagree on which parts of an expression need brackets.
            if !" (){}[]".contains(first) {
                tokens.push(mark.into());
            }
            rest = after;
        }
    }
    tokens.join(" ")
}

#[cfg(test)]
mod tests {
    use super::identity;

    #[test]
    fn the_spellings_of_one_kernel_agree() {
        for spellings in [
            &["void tile<4096ul>(float*)", "void tile<(unsigned long)4096>(float*)", "_Z4tileILm4096EEvPf.kd"][..],
            &[
                "auto auto scan<1>(int)::'lambda'()::operator()<2>() const",
                "auto scan<1>(int)::{lambda()#1}::operator()<2>() const",
            ],
            &["k(int)", "k(int) [clone .kd]", "k(int) (.kd)"],
            &["void f<a<b<-1l>>, true>()", "void f<a<b<(long)-1> >, (bool)1>()"],
            &[
                "void f<g()::'lambda0'(auto, h()::'lambda'())>(float vector[4])",
                "void f<g()::{lambda(auto:1, h()::{lambda()#1})#2}>(float __vector(4))",
            ],
            &[
                "std::enable_if<(8 > 0) && yes<int>::value, void>::type norm<8>(std::nullptr_t)",
                "std::enable_if<((8)>(0))&&yes<int>::value, void>::type norm<8>(decltype(nullptr))",
            ],
        ] {
            spellings.iter().for_each(|name| assert_eq!(identity(name), identity(spellings[0])));
        }
    }

    #[test]
    fn different_kernels_stay_apart() {
        let names: [&str; 13] = [
            "void f<1>(int)",
            "void f<1u>(int)",
            "void f<-1>(int)",
            "void f<true>(int)",
            "void f<1>(int*)",
            "void f<(e)1>(int)",
            "void f<g()::'lambda'()>(int)",
            "void f<g()::{lambda()#2}>(int)",
            "void f<1>(unsigned int)",
            "void f<1>(int const*)",
            "void f<1>(float const*)",
            "f",
            "f()  #é'",
        ];
        let distinct: std::collections::BTreeSet<String> = names.map(identity).into();
        assert_eq!(distinct.len(), names.len());
    }
}
