//! One row of rocprof's results, whichever file it is from, and the event that it stands for.

use std::io;

use hiptracer_model::timeline::{Call, Domain, Event, Kernel, Marker, Span, Work, WorkKind};
use hiptracer_model::{Device, Pid, QueueId, Stream, Tid};

use super::join::{self, Joiner};
use crate::rocprof::{LANE_STRIDE, arguments, names};

/// The columns that hold numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Index,
    Begin,
    End,
    Enqueued,
    Pid,
    Tid,
    Device,
    Queue,
    Stream,
    Lane,
    Grid,
    Workgroup,
    Lds,
    Scratch,
    Vgprs,
    Agprs,
    Sgprs,
    Signal,
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Number(Number),
    Name,
    Args,
    Unused,
    /// Any other column of the kernel table.
    Counter,
}

impl Field {
    /// The field of a column, as rocprof of any age names it, or as rocprof-compute renames it.
    pub fn named(name: &str) -> Field {
        // When rocprof-compute joins its passes, it numbers the columns that they share, as in `Kernel_ID_3`.
        let numbered = name.rsplit_once('_').filter(|(_, number)| number.parse::<u32>().is_ok());
        match numbered.map(|(first, _)| Field::named_exactly(first)) {
            None | Some(Field::Counter) => Field::named_exactly(name),
            Some(_) => Field::Unused,
        }
    }

    fn named_exactly(name: &str) -> Field {
        let mut plain: [u8; 24] = [0; 24];
        let letters = name.bytes().filter(u8::is_ascii_alphanumeric);
        let length: usize = plain.iter_mut().zip(letters).map(|(to, from)| *to = from.to_ascii_lowercase()).count();
        Field::Number(match &plain[..length] {
            b"index" | b"dispatchid" => Number::Index,
            b"beginns" | b"starttimestamp" => Number::Begin,
            b"endns" | b"endtimestamp" => Number::End,
            b"dispatchns" => Number::Enqueued,
            b"pid" => Number::Pid,
            b"tid" => Number::Tid,
            b"devid" | b"gpuid" => Number::Device,
            b"queueid" => Number::Queue,
            b"streamid" => Number::Stream,
            b"lane" => Number::Lane,
            b"grd" | b"gridsize" => Number::Grid,
            b"wgr" | b"workgroupsize" => Number::Workgroup,
            b"lds" | b"ldsperworkgroup" => Number::Lds,
            b"scr" | b"scratchperworkitem" => Number::Scratch,
            b"vgpr" | b"archvgpr" => Number::Vgprs,
            b"accumvgpr" => Number::Agprs,
            b"sgpr" => Number::Sgprs,
            b"sig" | b"signal" => Number::Signal,
            b"name" | b"kernelname" => return Field::Name,
            b"args" => return Field::Args,
            b"" | b"data" | b"section" | b"procid" | b"roctxrange" | b"queueindex" | b"wavesize" | b"fbar" | b"obj"
            | b"completens" | b"durationns" | b"correlationid" | b"kernelid" | b"xccindex" | b"guid" | b"node"
            | b"countername" | b"countervalue" => return Field::Unused,
            _ => return Field::Counter,
        })
    }
}

/// What the rows of a table are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rows {
    Markers,
    Calls,
    Operations,
    Dispatches,
}

#[derive(Default)]
pub struct Record {
    numbers: [Option<u64>; Number::Signal as usize + 1],
    pub name: String,
    pub args: String,
    /// Before 2021 `pid` was the section of the timeline, an operation's `tid` its lane, and markers kept their quotes.
    pub is_old: bool,
}

impl std::ops::Index<Number> for Record {
    type Output = Option<u64>;

    fn index(&self, number: Number) -> &Option<u64> {
        &self.numbers[number as usize]
    }
}

impl std::ops::IndexMut<Number> for Record {
    fn index_mut(&mut self, number: Number) -> &mut Option<u64> {
        &mut self.numbers[number as usize]
    }
}

impl Record {
    pub fn clear(&mut self) {
        self.numbers = Default::default();
        self.name.clear();
        self.args.clear();
    }

    pub fn set(&mut self, field: Field, text: &str) {
        match field {
            Field::Number(number) => self[number] = crate::database::number(text),
            Field::Name => text.clone_into(&mut self.name),
            Field::Args => text.clone_into(&mut self.args),
            Field::Unused | Field::Counter => {}
        }
    }

    pub fn small(&self, number: Number) -> Option<u32> {
        self[number]?.try_into().ok()
    }

    fn thread(&self) -> (Pid, Tid) {
        let pid: Option<u32> = self.small(Number::Pid).filter(|_| !self.is_old);
        (Pid(pid.unwrap_or(0)), Tid(self[Number::Tid].unwrap_or(0)))
    }

    fn marker(&self, start: u64) -> Marker<'_> {
        let (pid, tid): (Pid, Tid) = self.thread();
        let is_free: bool = match self[Number::Lane] {
            Some(lane) => lane % LANE_STRIDE == 0 && lane != tid.0,
            None => tid.0 == 0,
        };
        // A mark is given one nanosecond.
        let end: Option<u64> = self[Number::End].map(|end| if end == start.wrapping_add(1) { start } else { end });
        let message: &str = if self.is_old { names::unquoted(&self.name) } else { &self.name };
        Marker { message, pid, tid, start, end, is_free }
    }

    /// The call that it stands for, with its arguments' text in `buffer`.
    pub fn call<'a>(&'a self, buffer: &'a mut String) -> Call<'a> {
        let ((pid, tid), result) = (self.thread(), arguments::with_result(&self.args));
        let start = self[Number::Begin].unwrap_or(0);
        let end = self[Number::End];
        let name = self.name.as_str();
        let domain: Domain = join::domain(name, result.is_some());
        let id = self[Number::Index].and_then(|index| join::call_id(domain, index));
        let mut call = Call { id, domain, name, pid, tid, start, end, ..Call::default() };
        if let Some((args, result)) = result.filter(|_| domain != Domain::Hip) {
            (call.args, call.status) = (Some(args), arguments::status(result));
        } else if !self.args.is_empty() {
            buffer.clear();
            call.kernel = arguments::read_hip(&self.args, buffer);
            call.args = Some(buffer);
        }
        // Its number may be that of a real call.
        call.id = call.id.filter(|_| name != names::DISPATCH_CALL);
        call
    }

    fn work<'a>(&self, kind: WorkKind<'a>) -> Work<'a> {
        let span: Option<Span> = self[Number::Begin].zip(self[Number::End]).map(|(start, end)| Span { start, end });
        Work {
            cause: None,
            pid: self.small(Number::Pid).map(Pid),
            tid: self[Number::Tid].filter(|&tid| tid != 0).map(Tid),
            device: self.small(Number::Device).map(Device),
            queue: self[Number::Queue].map(QueueId),
            stream: self[Number::Stream].filter(|&stream| stream != 0).map(Stream),
            enqueued: self[Number::Enqueued].filter(|&time| time != 0),
            span: span.filter(|span| span.end != 0),
            signal: self[Number::Signal].filter(|&signal| signal != 0),
            kind,
        }
    }

    pub fn operation(&self) -> Work<'_> {
        let cause = self[Number::Index].and_then(|index| join::cause_id(&self.name, index));
        let work = Work { cause, ..self.work(names::operation(&self.name)) };
        if self.is_old { Work { pid: None, tid: None, ..work } } else { work }
    }

    fn dispatch(&self) -> Work<'_> {
        // The table has only the product of the three sides.
        let line = |number: Number| self.small(number).map(|items| [items, 1, 1]);
        self.work(WorkKind::Kernel(Kernel {
            name: names::unquoted(&self.name),
            grid: line(Number::Grid),
            workgroup: line(Number::Workgroup),
            vgprs: self.small(Number::Vgprs),
            agprs: self.small(Number::Agprs),
            sgprs: self.small(Number::Sgprs),
            lds: self.small(Number::Lds),
            scratch: self.small(Number::Scratch),
            ..Kernel::default()
        }))
    }

    /// Yields its event. Says whether it had what that needs.
    pub fn yield_as(&self, rows: Rows, joiner: &mut Joiner) -> io::Result<bool> {
        match (rows, self[Number::Begin]) {
            (Rows::Markers | Rows::Calls, None) => return Ok(false),
            (Rows::Markers, Some(start)) => joiner.sink.event(&Event::Marker(self.marker(start)))?,
            (Rows::Calls, _) => joiner.call(self.call(&mut String::with_capacity(self.args.len())))?,
            (Rows::Operations, _) => joiner.operation(self.operation())?,
            (Rows::Dispatches, _) => joiner.dispatch(self.dispatch(), self[Number::Index])?,
        }
        Ok(true)
    }
}
