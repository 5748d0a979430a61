//! The lines of a text file, however its system ends them.

use std::io::Read;

use crate::error::Result;
use crate::input::Input;

/// A longer line is refused. The longest kernel names have some tens of kilobytes.
const MAX_LINE: usize = 16 << 20;
const READ_BYTES: usize = 256 << 10;

/// Splits a file at LF, CRLF or CR.
pub struct Lines<'a> {
    input: &'a Input,
    bytes: Box<dyn Read + 'a>,
    buffer: Vec<u8>,
    /// Where the next line starts in the buffer.
    next: usize,
    at_end: bool,
    number: u64,
}

impl Input {
    /// Its lines.
    pub fn lines(&self) -> Result<Lines<'_>> {
        Ok(Lines::new(self, self.bytes()?))
    }
}

impl<'a> Lines<'a> {
    pub(crate) fn new(input: &'a Input, bytes: Box<dyn Read + 'a>) -> Lines<'a> {
        Lines { input, bytes, buffer: Vec::new(), next: 0, at_end: false, number: 0 }
    }

    /// The next line, without its ending.
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line<'_>>> {
        let (length, ending): (usize, usize) = loop {
            let rest: &[u8] = &self.buffer[self.next..];
            match memchr::memchr2(b'\n', b'\r', rest).map(|length| (length, &rest[length..])) {
                Some((length, [b'\r', b'\n', ..])) => break (length, 2),
                Some((_, [b'\r'])) | None if !self.at_end => self.fill()?,
                Some((length, _)) => break (length, 1),
                None if rest.is_empty() => return Ok(None),
                None => break (rest.len(), 0),
            }
        };
        let start: usize = self.next;
        (self.next, self.number) = (start + length + ending, self.number + 1);
        Ok(Some(Line { bytes: &self.buffer[start..start + length], number: self.number, is_ended: ending != 0 }))
    }

    #[cold]
    fn fill(&mut self) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.next));
        if self.buffer.len() > MAX_LINE {
            let number: u64 = self.number + 1;
            return Err(self.input.error(format!("line {number} has over 16 MiB; check that this is a text trace")));
        }
        let wanted: usize = READ_BYTES.max(self.buffer.len());
        self.buffer.reserve(wanted);
        let read = (&mut self.bytes).take(wanted as u64).read_to_end(&mut self.buffer);
        self.at_end = read.map_err(|error| self.input.error(error))? == 0;
        Ok(())
    }
}

/// One line.
#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// Its bytes.
    pub bytes: &'a [u8],
    /// Its number, from 1.
    pub number: u64,
    /// False for a last line with no ending, whose last number may have been cut.
    pub is_ended: bool,
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn lines_of(bytes: &[u8]) -> Result<Vec<(String, bool)>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let input = Input::open(file.path())?;
        let mut lines = input.lines()?;
        let mut all = Vec::new();
        while let Some(line) = lines.next_line()? {
            all.push((line.bytes.escape_ascii().to_string(), line.is_ended));
        }
        Ok(all)
    }

    #[test]
    fn endings_marks_and_gzip_make_no_difference() {
        let expected = [("a\\xff", true), ("", true), ("b", false)].map(|(text, ended)| (text.to_string(), ended));
        let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        gzip.write_all(b"a\xff\n\nb").unwrap();
        for bytes in [&b"a\xff\n\nb"[..], b"\xef\xbb\xbfa\xff\r\n\r\nb", b"a\xff\r\rb", &gzip.finish().unwrap()] {
            assert_eq!(lines_of(bytes).unwrap(), expected);
        }
        assert_eq!(lines_of(b"\xff\xfea\0\r\0\n\0").unwrap(), [("a".into(), true)]);
    }

    #[test]
    fn an_ending_split_between_two_reads_is_one_ending() {
        assert_eq!(lines_of(&[&vec![b'x'; READ_BYTES - 1][..], b"\r\ny\n"].concat()).unwrap().len(), 2);
    }

    #[test]
    fn an_endless_line_is_refused() {
        assert!(lines_of(&vec![b'x'; 3 * MAX_LINE]).unwrap_err().to_string().contains("line 1 has over 16 MiB"));
    }
}
