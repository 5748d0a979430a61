//! Reads files once, into the summary that `report` and `diff` start from.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;

use anyhow::Result;
use hiptracer_analysis::run::{self, Analysis, RunSummary, Scope};
use hiptracer_formats::{Cut, Source};
use hiptracer_model::settings::Filter;
use hiptracer_model::timeline::{Event, Kernel, Sink};
use hiptracer_model::{DispatchId, Numbers, Pid};

use super::Options;
use crate::outputs::{Outputs, PAGE};
use crate::source;

/// Which dispatches the tables of kernels are about.
pub struct KernelFilter<'a> {
    names: Filter,
    ids: Option<&'a Numbers>,
}

/// A run's summary, and what is needed to read its counters and probes too.
pub struct Analysed<'a> {
    pub run: RunSummary,
    pub source: Source,
    pub filter: KernelFilter<'a>,
    pub has_counters: bool,
}

impl KernelFilter<'_> {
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

impl Options {
    pub(crate) fn analyse(&self, files: &[PathBuf]) -> Result<Analysed<'_>> {
        let page: Option<Outputs> = self.html.as_deref().map(|path| Outputs::file(path, PAGE, self.force));
        // A kernel that is not asked about still keeps its GPU busy, so it is not cut out.
        let mut cut: Cut = self.cut.clone();
        let filter = KernelFilter { names: std::mem::take(&mut cut.kernel), ids: self.dispatches.as_ref() };
        let source: Source = source::open(files, page.as_ref())?.briefly().on_one_clock().cut(cut)?;
        let has_dispatch = Cell::new(false);
        let is_chosen = |kernel: &Kernel| {
            let is_chosen: bool = filter.has_kernel(kernel);
            has_dispatch.set(has_dispatch.get() || is_chosen);
            is_chosen
        };
        let scope =
            |pid: Pid| source.kept_times(pid).map_or_else(Scope::default, |(window, ranges)| Scope { window, ranges });
        let file = |pid: Pid| source.file_of(pid).map(|path| path.display().to_string());
        let analysis: RefCell<Analysis> = RefCell::new(Analysis::new(run::Options {
            is_chosen: if filter.is_set() { Some(&is_chosen) } else { None },
            scope: Some(&scope),
            file: Some(&file),
            origin: source.origin(),
            compute_units: self.compute_units,
            wants_overview: self.html.is_some(),
            target: self.target.as_ref(),
            least_share: self.least_share,
        }));
        let mut excluded = |event: &Event| analysis.borrow_mut().excluded(event);
        source.read_beside(&mut |event: &Event| analysis.borrow_mut().event(event), Some(&mut excluded))?;
        let analysis: Analysis = analysis.into_inner();
        let has_counters: bool = analysis.has_counters();
        anyhow::ensure!(
            has_dispatch.get() || !filter.is_set(),
            "no dispatch passes --kernel and --dispatch; without them, the report lists all"
        );
        Ok(Analysed { run: analysis.summary(), source, filter, has_counters })
    }
}
