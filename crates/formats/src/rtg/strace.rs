//! The lines of `strace -tttT` and `ltrace -tttT`, which the converter shows beside a trace.

use hiptracer_model::Tid;
use hiptracer_model::timeline::Span;
use memchr::{memchr, memmem, memrchr};
use rustc_hash::FxHashMap;

use super::cursor::Cursor;

/// Calls that never return, such as `exit`, are forgotten beyond this many.
const MAX_UNFINISHED: usize = 1 << 16;

/// A call that has returned.
pub struct SystemCall {
    /// With `-f`, the thread.
    pub tid: Option<Tid>,
    /// `NAME(ARGUMENTS)`.
    pub text: Vec<u8>,
    pub span: Span,
    pub was_resumed: bool,
}

/// What a line says.
pub enum Step {
    Unfinished,
    Returned(SystemCall),
}

/// When a call began, and its text.
type Begun = (u64, Vec<u8>);

/// The calls that another has interrupted, by thread and name.
#[derive(Default)]
pub struct Strace(FxHashMap<(Option<Tid>, Vec<u8>), Begun>);

/// The name in `NAME(ARGUMENTS)`.
pub fn name(text: &[u8]) -> &[u8] {
    &text[..memchr(b'(', text).unwrap_or(text.len())]
}

/// Reads `SECONDS.FRACTION` as nanoseconds.
fn seconds(line: &mut Cursor) -> Option<u64> {
    let whole: u64 = line.number()?;
    let digits: &[u8] = line.skip(".")?.take_while(|byte| byte.is_ascii_digit());
    let fraction: u64 = Cursor(digits).number()? * 10u64.pow(9usize.checked_sub(digits.len())? as u32);
    whole.checked_mul(1_000_000_000)?.checked_add(fraction)
}

fn thread(line: &mut Cursor) -> Option<Tid> {
    let mut ahead: Cursor = *line;
    let is_bracketed: bool = ahead.skip("[pid").is_some();
    let tid = Tid(ahead.spaces().number()?);
    *line = *ahead.skip(if is_bracketed { "]" } else { " " })?.spaces();
    Some(tid)
}

impl Strace {
    pub fn line(&mut self, line: &[u8]) -> Option<Step> {
        let mut line = Cursor(line.trim_ascii().strip_suffix(b">")?);
        let tid: Option<Tid> = thread(&mut line);
        let start: u64 = seconds(&mut line)?;
        if let Some(text) = line.skip(" ")?.0.strip_suffix(b" <unfinished ...").map(<[u8]>::trim_ascii) {
            if self.0.len() == MAX_UNFINISHED {
                self.0.clear();
            }
            self.0.insert((tid, name(text).into()), (start, [text, b")"].concat()));
            return Some(Step::Unfinished);
        }
        let call: &[u8] = line.take(memrchr(b'<', line.0)?);
        let duration: u64 = seconds(line.skip("<")?)?;
        let text: &[u8] = call[..memmem::rfind(call, b" = ")?].trim_ascii();
        let resumed: Option<&[u8]> = Cursor(text).skip("<... ").map(|rest| rest.take_while(|byte| byte != b' '));
        let (start, text): (u64, Vec<u8>) = match resumed {
            Some(name) => self.0.remove(&(tid, name.into()))?,
            None => (start, text.into()),
        };
        let span = Span { start, end: start.checked_add(duration)? };
        Some(Step::Returned(SystemCall { tid, text, span, was_resumed: resumed.is_some() }))
    }
}
