//! Reads files once for the answers of `report` or `diff`.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use anyhow::Result;
use hiptracer_analysis::run::{Analysis, Answers, Options, Scope};
use hiptracer_codeobj::TargetId;
use hiptracer_formats::{Cut, Source};
use hiptracer_model::settings::Filter;
use hiptracer_model::timeline::{Event, Kernel, Sink};
use hiptracer_model::{DispatchId, Numbers, Pid};

use crate::cut::CutArgs;
use crate::outputs::Outputs;
use crate::source;

pub struct Question<'a> {
    pub cut: &'a CutArgs,
    pub dispatches: Option<&'a Numbers>,
    pub compute_units: Option<u32>,
    pub target: Option<&'a TargetId>,
    pub least_share: Option<f64>,
    pub wants_overview: bool,
}

/// Which dispatches the tables of kernels are about.
pub struct Choice<'a> {
    names: Filter,
    ids: Option<&'a Numbers>,
}

pub struct Reply<'a> {
    pub answers: Answers,
    pub source: Source,
    pub choice: Choice<'a>,
    pub has_counters: bool,
}

impl Choice<'_> {
    fn is_set(&self) -> bool {
        self.names.is_set() || self.ids.is_some()
    }

    pub fn has(&self, names: [&str; 2], id: DispatchId) -> bool {
        self.ids.is_none_or(|ids| ids.contains(id.0)) && self.names.keeps(&names)
    }

    pub fn has_kernel(&self, kernel: &Kernel) -> bool {
        self.has([kernel.name, kernel.mangled.unwrap_or(kernel.name)], kernel.id.unwrap_or_default())
    }
}

impl<'a> Question<'a> {
    pub fn ask(&self, files: &[PathBuf], output: Option<&Outputs>) -> Result<Reply<'a>> {
        // A kernel that is not asked about still keeps its GPU busy, so it is not cut out.
        let mut cut: Cut = self.cut.cut();
        let choice: Choice = Choice { names: std::mem::take(&mut cut.kernel), ids: self.dispatches };
        let source: Source = source::open(files, output)?.briefly().on_one_clock().cut(cut)?;
        let has_dispatch = Cell::new(false);
        let is_chosen = |kernel: &Kernel| {
            let is_chosen: bool = choice.has_kernel(kernel);
            has_dispatch.set(has_dispatch.get() || is_chosen);
            is_chosen
        };
        let scope =
            |pid: Pid| source.kept_times(pid).map_or_else(Scope::default, |(window, ranges)| Scope { window, ranges });
        let file = |pid: Pid| source.file_of(pid).map(|path| path.display().to_string());
        let analysis: RefCell<Analysis> = RefCell::new(Analysis::new(Options {
            is_chosen: if choice.is_set() { Some(&is_chosen) } else { None },
            scope: Some(&scope),
            file: Some(&file),
            origin: source.origin(),
            compute_units: self.compute_units,
            wants_overview: self.wants_overview,
            target: self.target,
            least_share: self.least_share,
        }));
        let mut beside = |event: &Event| analysis.borrow_mut().beside(event);
        source.read_beside(&mut |event: &Event| analysis.borrow_mut().event(event), Some(&mut beside))?;
        let analysis: Analysis = analysis.into_inner();
        let (has_counters, answers): (bool, Answers) = (analysis.has_counters(), analysis.answers());
        anyhow::ensure!(
            has_dispatch.get() || !choice.is_set(),
            "no dispatch passes --kernel and --dispatch; without them, the report lists all"
        );
        Ok(Reply { answers, source, choice, has_counters })
    }
}
