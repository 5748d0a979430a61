//! Splits the lines of one row into cells.

/// The cells of a row, without their quotes and padding.
#[derive(Default)]
pub struct Cells {
    text: String,
    ends: Vec<usize>,
    /// Whether a quoted cell goes on in the next line.
    pub is_open: bool,
    pub ends_in_quote: bool,
}

impl Cells {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.is_open = false;
    }

    /// Adds a line: the row's first, or the next of a quoted cell.
    pub fn add(&mut self, mut line: &str, delimiter: u8) {
        let delimiter: char = delimiter.into();
        if self.is_open {
            self.text.push('\n');
        }
        loop {
            if !self.is_open
                && let Some(inside) = line.trim_start_matches(' ').strip_prefix('"')
            {
                (line, self.is_open) = (inside, true);
            }
            self.ends_in_quote = self.is_open;
            let rest: Option<&str> = if self.is_open {
                let Some(rest) = self.add_quoted(line, delimiter) else { return };
                self.is_open = false;
                rest.strip_prefix(delimiter)
            } else {
                let (cell, rest) = line.split_once(delimiter).map_or((line, None), |(cell, rest)| (cell, Some(rest)));
                self.text.push_str(cell.trim());
                rest
            };
            self.ends.push(self.text.len());
            let Some(rest) = rest else { return };
            line = rest;
        }
    }

    /// Gives what follows the closing quote, if the line has it. A lone quote that ends no cell is part of the text.
    fn add_quoted<'a>(&mut self, mut line: &'a str, delimiter: char) -> Option<&'a str> {
        while let Some((part, rest)) = line.split_once('"') {
            self.text.push_str(part);
            let after: &str = rest.trim_start_matches(' ');
            if after.is_empty() || after.starts_with(delimiter) {
                return Some(after);
            }
            self.text.push('"');
            line = rest.strip_prefix('"').unwrap_or(rest);
        }
        self.text.push_str(line);
        None
    }

    /// The memory that the row takes.
    pub fn bytes(&self) -> usize {
        self.text.len() + self.ends.len()
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// How many cells there are, up to the last that is not empty.
    pub fn filled(&self) -> usize {
        if self.text.is_empty() { 0 } else { self.ends.partition_point(|&end| end < self.text.len()) + 1 }
    }

    /// A cell, which is empty beyond the row's end.
    pub fn get(&self, index: usize) -> &str {
        let start = || index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.ends.get(index).map_or("", |&end| &self.text[start()..end])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.get(index))
    }
}
