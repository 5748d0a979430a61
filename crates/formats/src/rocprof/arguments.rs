//! The `args` column. A HIP call has `( kernel(k) a(1) b(2))` for `a=1, b=2`; other calls have `(1, 2) = 0`.

use hiptracer_model::timeline::{Call, Domain};

use crate::database::number;

const STREAMS: [&str; 2] = ["stream", "hStream"];

/// The length of the string in quotes that a text starts with.
fn quoted_length(text: &str) -> usize {
    let mut is_escaped: bool = false;
    let closes = |letter: char| {
        let is_closing: bool = letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
        is_closing
    };
    text[1..].find(closes).map_or(text.len(), |end| end + 2)
}

/// The name in the `name=` that a text starts with. A `*` before it marks a result.
fn leading_name(text: &str) -> Option<&str> {
    let text: &str = text.trim_start_matches([' ', '*']);
    let end: usize = text.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_')?;
    text[end..].starts_with('=').then(|| &text[..end])
}

/// Appends the column for a call, whose stream is already a small number.
pub fn write(out: &mut String, call: &Call) {
    let mut rest: &str = call.args.unwrap_or("");
    let mut digits = itoa::Buffer::new();
    if call.domain != Domain::Hip {
        let status: &str = call.status.map_or("void", |status| digits.format(status));
        return call.args.into_iter().for_each(|args| out.extend(["(", args, ") = ", status]));
    }
    out.push_str("( ");
    call.kernel.into_iter().for_each(|kernel| out.extend(["kernel(", kernel, ") "]));
    rest = rest.trim_start_matches([' ', '*']);
    while let Some(at) = rest.find(['=', ',', '"']) {
        let before: &str = &rest[..at];
        let sign: u8 = rest.as_bytes()[at];
        let after: &str = &rest[at + 1..];
        out.push_str(before);
        let (text, next): (&str, &str) = match (sign, call.stream) {
            (b'"', _) => rest[at..].split_at(quoted_length(&rest[at..])),
            (b',', _) if leading_name(after).is_some() => (") ", after.trim_start_matches([' ', '*'])),
            (b',', _) => (",", after),
            (_, Some(stream)) if STREAMS.contains(&before) => {
                out.push('(');
                (digits.format(stream.0), &after[after.find([',', '}']).unwrap_or(after.len())..])
            }
            _ => ("(", after),
        };
        out.push_str(text);
        rest = next;
    }
    out.extend([rest, "))"]);
}

/// Splits `(arguments) = result`.
pub fn with_result(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('(')?.rsplit_once(") = ").filter(|(_, result)| !result.contains(')'))
}

pub fn status(result: &str) -> Option<i64> {
    result.parse().ok().or_else(|| Some(number(result)? as i64))
}

/// Undoes [`write`] for a HIP call, into `out`, and gives the kernel.
pub fn read_hip<'a>(column: &'a str, out: &mut String) -> Option<&'a str> {
    // Before 2021 there is no space after the first bracket, or there is the call's own `a=1` text.
    let inside: Option<&str> = column.strip_prefix("( ").or(column.strip_prefix('(').filter(|_| !column.contains('=')));
    let Some(mut rest) = inside.and_then(|rest| rest.strip_suffix("))")) else {
        out.push_str(column.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(column));
        return None;
    };
    let kernel: Option<&str> = rest.strip_prefix("kernel(").map(|inside| {
        let mut depth: isize = 1;
        let end: Option<usize> = inside.find(|letter: char| {
            depth += isize::from(letter == '(') - isize::from(letter == ')');
            depth == 0
        });
        rest = end.map_or("", |end| inside[end + 1..].trim_start());
        &inside[..end.unwrap_or(inside.len())]
    });
    // rocprof escapes quotes for its JSON's sake, but in the database too.
    let is_escaped: bool = rest.find('"').is_some_and(|at| rest[..at].ends_with('\\'));
    let unescaped: Option<String> = is_escaped.then(|| rest.replace("\\\"", "\"").replace("\\\\", "\\"));
    let mut rest: &str = unescaped.as_deref().unwrap_or(rest);
    while let Some(at) = rest.find(['(', ')', '"']) {
        let (text, length): (&str, usize) = match rest.as_bytes()[at] {
            b'(' => ("=", 1),
            b')' => (",", 1),
            _ => (&rest[at..at + quoted_length(&rest[at..])], quoted_length(&rest[at..])),
        };
        out.extend([&rest[..at], text]);
        rest = &rest[at + length..];
    }
    out.push_str(rest);
    kernel
}

/// The value of the first of these arguments that `a=1, b=2` has.
fn value(args: &str, names: &[&str]) -> Option<u64> {
    let mut pairs = args.split(',').filter_map(|pair| pair.trim_start_matches([' ', '*']).split_once('='));
    number(pairs.find(|(name, _)| names.contains(name))?.1)
}

pub fn stream(args: &str) -> Option<u64> {
    args.contains("tream=").then(|| value(args, &STREAMS)).flatten()
}

/// The size of a HIP copy or fill of one dimension.
pub fn bytes(args: &str) -> Option<u64> {
    value(args, &["sizeBytes"])
}

#[cfg(test)]
mod tests {
    use hiptracer_model::Stream;

    use super::*;

    #[test]
    fn the_column_is_read_back_and_leaves_strings_alone() {
        let args: &str = r#"*ptr=0x10, grid={1, 2, 3}, name="a=\"(b), c=", dim={y=1, x=2}, stream=0x7f00"#;
        let call = Call { args: Some(args), kernel: Some("k(int)"), stream: Some(Stream(2)), ..Call::default() };
        let (mut column, mut back): (String, String) = Default::default();
        write(&mut column, &call);
        let expected: &str =
            r#"( kernel(k(int)) ptr(0x10) grid({1, 2, 3}) name("a=\"(b), c=") dim({y(1) x(2}) stream(2))"#;
        assert_eq!(column, expected);
        assert_eq!(read_hip(&column, &mut back), Some("k(int)"));
        assert_eq!(back, args[1..].replace("0x7f00", "2"));
        assert_eq!((stream(args), bytes("dst=0x1, sizeBytes=24")), (Some(0x7f00), Some(24)));
    }
}
