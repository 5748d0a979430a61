//! Finds the function in a demangled name, whichever demangler wrote it.

/// The operators whose symbols look like brackets, with the longest first.
const BRACKET_OPERATORS: [&str; 13] = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];
/// Operators in a template argument that LLVM writes without parentheses.
const COMPARISONS: [&str; 6] = [" < ", " << ", " <= ", " >= ", " <=> ", "->"];
/// What may follow a function's parameters.
const QUALIFIERS: [&str; 5] = ["const", "volatile", "restrict", "&", "&&"];

/// The length of the operator's name that the text starts with, if its symbol looks like a bracket.
fn operator_length(text: &str) -> Option<usize> {
    let rest: &str = text.strip_prefix("operator")?;
    // In `operator<<int>`, the second bracket opens the template arguments.
    let is_whole = |after: &str| after.is_empty() || after.starts_with(['(', '<', '>', ' ', ',', '[', ')']);
    let symbol: &str = BRACKET_OPERATORS
        .into_iter()
        .find(|&symbol| symbol == "<" && rest.starts_with('<') || rest.strip_prefix(symbol).is_some_and(is_whole))?;
    Some("operator".len() + symbol.len())
}

/// The scopes and the name of a function, outermost first. Results, parameters and template arguments are left out.
///
/// ```
/// let name = "void a::b<int>::c<&d::operator<<(int)>(float*) const requires e<T>";
/// assert_eq!(hiptracer_codeobj::function_path(name), ["a", "b", "c"]);
/// ```
pub fn function_path(name: &str) -> Vec<&str> {
    let mut path: Vec<&str> = Vec::new();
    // The depth of round, square and curly brackets. Angle brackets inside those may be operators, and are not counted.
    let mut enclosed: usize = 0;
    let mut angled: usize = 0;
    let mut word_start: usize = 0;
    let mut at: usize = 0;
    while at <= name.len() {
        let rest: &str = &name[at..];
        let letter: char = rest.chars().next().unwrap_or(' ');
        let is_outside: bool = enclosed == 0 && angled == 0;
        let starts_word: bool = !name[..at].ends_with(|before: char| before.is_alphanumeric() || before == '_');
        let comparison = || COMPARISONS.into_iter().find(|symbol| !is_outside && rest.starts_with(symbol));
        if let Some(length) = operator_length(rest).filter(|_| starts_word).or_else(|| comparison().map(str::len)) {
            at += length;
            continue;
        }
        if is_outside && " :(<[{".contains(letter) {
            let word: &str = &name[word_start..at];
            if word == "requires" {
                break;
            }
            if !word.is_empty() && !QUALIFIERS.contains(&word) {
                // A word that no `::` leads to starts afresh, so what came before it was the result.
                if !name[..word_start].ends_with("::") || name[..word_start].ends_with(" (anonymous namespace)::") {
                    path.clear();
                }
                path.push(word);
            }
        }
        match letter {
            '(' | '[' | '{' => enclosed += 1,
            ')' | ']' | '}' => enclosed = enclosed.saturating_sub(1),
            '<' if enclosed == 0 => angled += 1,
            '>' if enclosed == 0 => angled = angled.saturating_sub(1),
            _ => {}
        }
        at += letter.len_utf8();
        if !is_outside || " :(<[{".contains(letter) {
            word_start = at;
        }
    }
    path
}
