//! Splits a call's text into the arguments that rocpd has a row for. Joining them gives the text again.

/// The name, which may be empty, and the value of each argument.
pub fn split(mut rest: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (mut depth, mut in_quotes, mut is_escaped): (i32, bool, bool) = Default::default();
        let bytes: &[u8] = Some(rest.as_bytes()).filter(|bytes| !bytes.is_empty())?;
        let end: Option<usize> = (0..bytes.len()).find(|&index| {
            match bytes[index] {
                _ if is_escaped => is_escaped = false,
                b'\\' => is_escaped = in_quotes,
                b'"' => in_quotes = !in_quotes,
                _ if in_quotes => {}
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth -= 1,
                b',' => return depth == 0 && index > 0 && matches!(bytes[index + 1..], [b' ', _, ..]),
                _ => {}
            }
            false
        });
        let piece: &str;
        (piece, rest) = end.map_or((rest, ""), |end| (&rest[..end], &rest[end + 2..]));
        let is_name = |name: &str| {
            !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_*.".contains(&byte))
        };
        Some(piece.split_once('=').filter(|(name, _)| is_name(name)).unwrap_or(("", piece)))
    })
}
