//! Flattens the output of `rocminfo` into the JSON's `otherData`.

use rustc_hash::FxHashMap;

/// Keys such as `Agent2.ISAInfo.ISA1.Name`, and their values, without white space. No key repeats.
pub fn flatten(text: &str) -> Vec<(String, String)> {
    let squeezed = |text: &str| text.split_whitespace().collect::<String>();
    let (mut pairs, mut uses): (Vec<(String, String)>, FxHashMap<String, u32>) = Default::default();
    // Each heading that the line is below, with its indentation.
    let mut headings: Vec<(usize, String)> = Vec::new();
    for line in text.lines().filter(|line| line.trim_start().starts_with(char::is_alphanumeric)) {
        let indent: usize = line.len() - line.trim_start().len();
        let line: &str = line.trim();
        let side = || line.split_once(' ').filter(|(side, _)| ["x", "y", "z"].contains(side));
        let (key, value): (&str, &str) = line.split_once(':').or_else(side).unwrap_or((line, ""));
        // The lines below the first heading are not indented.
        let depth: usize = indent + usize::from(key != line);
        headings.retain(|heading| heading.0 < depth);
        if value.is_empty() {
            headings.push((depth, squeezed(key)));
            continue;
        }
        let key: String = headings.iter().map(|heading| heading.1.clone() + ".").chain([squeezed(key)]).collect();
        let count: u32 = *uses.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1);
        pairs.push((if count == 1 { key } else { format!("{key}#{count}") }, squeezed(value)));
    }
    pairs
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_name_their_headings() {
        let text: &str = "CMD: x\n===\nThe System\nA B: 1\n***\nAgent 1\n  Size:\n    x  2\n  Name: a b\n  Name: c\n";
        let pairs: Vec<String> = super::flatten(text).iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(pairs, ["CMD=x", "TheSystem.AB=1", "Agent1.Size.x=2", "Agent1.Name=ab", "Agent1.Name#2=c"]);
    }
}
