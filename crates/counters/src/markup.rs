//! rocprof's `.xml` files, which no XML parser reads: there is no root, quotes are optional, and `#` starts a comment.

use crate::Result;
use crate::error::fail;

/// The names of attributes, in lower case, with their values.
pub type Attributes = Vec<(String, String)>;

/// One piece of a file.
#[derive(Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// A tag that opens an element: its name in lower case, and its attributes.
    Open(String, Attributes),
    /// The end of the element of this name, in lower case.
    Close(String),
    /// `#include`, with its file.
    Include(&'a str),
}

fn line_end(text: &str) -> usize {
    text.find('\n').unwrap_or(text.len())
}

fn unescape(text: &str) -> String {
    let entities: [(&str, &str); 5] = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    entities.into_iter().fold(text.into(), |text: String, (entity, sign)| text.replace(entity, sign))
}

/// Takes a quoted text or a bare word from the front of a tag.
fn word<'a>(rest: &mut &'a str) -> Result<&'a str> {
    let word: &str;
    if let Some(quote) = rest.chars().next().filter(|letter| ['"', '\''].contains(letter)) {
        let Some(parts) = rest[1..].split_once(quote) else { fail!("a {quote} is not closed; add one") };
        (word, *rest) = parts;
    } else {
        let end: usize =
            rest.find(|letter: char| letter.is_whitespace() || "<=>#".contains(letter)).unwrap_or(rest.len());
        (word, *rest) = rest.split_at(end - usize::from(rest[..end].ends_with('/') && rest[end..].starts_with('>')));
    }
    Ok(word)
}

/// Reads what follows a `<`, and says whether the tag closes itself.
fn tag(rest: &mut &str) -> Result<(String, Attributes, bool)> {
    let name: String = word(rest)?.to_lowercase();
    let mut attributes: Attributes = Vec::new();
    loop {
        *rest = rest.trim_start();
        if let Some(after) = rest.strip_prefix('>').or(rest.strip_prefix("/>")) {
            return Ok((name, attributes, std::mem::replace(rest, after).starts_with('/')));
        } else if rest.starts_with('#') {
            *rest = &rest[line_end(rest)..];
            continue;
        } else if rest.is_empty() || rest.starts_with('<') {
            fail!("the tag <{name:.40} has no \">\"; add one");
        }
        let next: &str = word(rest)?;
        match (rest.trim_start().strip_prefix('='), attributes.last_mut()) {
            (Some(after), _) => {
                *rest = after;
                attributes.push((next.to_lowercase(), String::new()));
            }
            // A value with no quotes goes on up to the next attribute, spaces and all.
            (None, Some((_, value))) => value.extend([if value.is_empty() { "" } else { " " }, &unescape(next)]),
            (None, None) => fail!("\"{next:.40}\" in the tag <{name:.40}> has no value; write NAME=VALUE"),
        }
    }
}

/// The items of a file, each with the number of its first line.
pub fn parse(text: &str) -> Result<Vec<(usize, Item<'_>)>> {
    let mut rest: &str = text;
    let mut items: Vec<(usize, Item)> = Vec::new();
    let mut line: usize = 1;
    let mut counted: usize = 0;
    while let Some(at) = rest.find(['<', '#']) {
        rest = &rest[at..];
        line += text[counted..text.len() - rest.len()].matches('\n').count();
        counted = text.len() - rest.len();
        if rest.starts_with('#') {
            let comment: &str;
            (comment, rest) = rest.split_at(line_end(rest));
            let file =
                comment.strip_prefix("#include").and_then(|file| file.trim().strip_prefix('"')?.split('"').next());
            items.extend(file.map(|file| (line, Item::Include(file))));
        } else if let Some((_, end)) = [("<!--", "-->"), ("<?", "?>")].iter().find(|mark| rest.starts_with(mark.0)) {
            let Some((_, after)) = rest.split_once(end) else { fail!("line {line}: there is no \"{end}\"; add one") };
            rest = after;
        } else {
            rest = rest[1..].trim_start();
            let (name, attributes, closes) = tag(&mut rest).map_err(|error| error.within(format!("line {line}")))?;
            if let Some(closed) = name.strip_prefix('/') {
                items.push((line, Item::Close(closed.into())));
            } else {
                items.push((line, Item::Open(name.clone(), attributes)));
                items.extend(closes.then_some((line, Item::Close(name))));
            }
        }
    }
    Ok(items)
}
