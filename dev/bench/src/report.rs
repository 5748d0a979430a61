//! Prints figures beside their targets.

use std::fmt::{self, Display, Formatter};

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
    Under(f64),
}

impl Target {
    fn is_met_by(self, value: f64) -> bool {
        match self {
            Target::AtMost(limit) => value <= limit,
            Target::AtLeast(limit) => value >= limit,
            Target::Under(limit) => value < limit,
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (words, limit): (&str, f64) = match *self {
            Target::AtMost(limit) => ("at most", limit),
            Target::AtLeast(limit) => ("at least", limit),
            Target::Under(limit) => ("under", limit),
        };
        f.pad(&format!("{words} {}", (limit * 100.0).round() / 100.0))
    }
}

#[derive(Default)]
pub struct Report {
    met: u32,
    missed: u32,
}

impl Report {
    /// Says what the figures are measured on.
    pub fn begin((major, minor): (u32, u32)) -> Report {
        let read = |path: &str| std::fs::read_to_string(path).unwrap_or_default();
        let processors: String = read("/proc/cpuinfo");
        let load: String = read("/proc/loadavg");
        let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
        println!(
            "HIP {major}.{minor} on the null device; {}, {} processors, load {}",
            model.map_or("unknown model", |(_, name)| name),
            std::thread::available_parallelism().map_or(1, usize::from),
            load.split(' ').next().unwrap_or_default()
        );
        Report::default()
    }

    pub fn heading(&self, text: &str) {
        println!("\n{text}");
    }

    pub fn figure(&mut self, name: &str, value: f64, target: Option<Target>, detail: &str) {
        let verdict: String = target.map_or_else(String::new, |target| {
            let met: bool = target.is_met_by(value);
            *(if met { &mut self.met } else { &mut self.missed }) += 1;
            format!("{target:<12} {}", if met { "met" } else { "MISSED" })
        });
        println!("{}", format!("  {name:<38} {value:>7.2}  {verdict:<19}  {detail}").trim_end());
    }

    pub fn end(self) {
        println!("\n{} targets met, {} missed", self.met, self.missed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_that_is_no_number_meets_no_target() {
        let targets: [Target; 3] = [Target::AtMost(1.0), Target::AtLeast(1.0), Target::Under(1.0)];
        assert_eq!(targets.map(|target| target.is_met_by(1.0)), [true, true, false]);
        assert_eq!(targets.map(|target| target.is_met_by(f64::NAN)), [false; 3]);
    }
}
