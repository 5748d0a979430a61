//! The program that the checks run, trace and record. It is the hiptracer binary, started in their folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result};
use hiptracer_selftest::Runtime;
use serde::{Deserialize, Serialize};
use strum::EnumString;

/// The files through which a part and the checks talk.
pub const SURVEY: &str = "survey.json";
pub const TARGET: &str = "target.txt";
pub const CODE: &str = "kernels.hsaco";
/// The status of kernels that ran, and gave wrong results.
pub const WRONG: u8 = 3;

/// What a child process of the checks does, when it is started as `hiptracer doctor --part NAME`.
#[derive(Clone, Copy, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Part {
    /// Describes the runtime in `SURVEY`.
    Survey,
    /// Starts the runtime, and has it fill a buffer with a kernel of its own.
    Touch,
    /// Makes `CODE` for `TARGET`.
    Compile,
    /// Runs and checks the kernels of `CODE`.
    Kernels,
}

/// What a runtime says of itself. It is written as it grows, since the next query may crash the process.
#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    pub files: Vec<PathBuf>,
    pub devices: u32,
    pub version: Option<(u32, u32)>,
    pub has_aqlprofile: bool,
}

impl Survey {
    pub fn read(path: &Path) -> Survey {
        serde_json::from_slice(&fs::read(path).unwrap_or_default()).unwrap_or_default()
    }

    fn save(&self) -> Result<()> {
        Ok(fs::write(SURVEY, serde_json::to_vec(self)?)?)
    }

    fn take(runtime: &Runtime) -> Result<()> {
        let mut survey = Survey { files: runtime.files(), ..Survey::default() };
        survey.save()?;
        survey.devices = runtime.devices().map_err(Error::msg)?;
        survey.version = runtime.version().ok();
        survey.save()?;
        survey.has_aqlprofile = runtime.has_aqlprofile();
        survey.save()
    }
}

impl Part {
    /// Loads ROCm, and does the part in the working folder. Returns the status that the process must end with.
    pub fn run(self) -> Result<u8> {
        let runtime = Runtime::open().map_err(Error::msg)?;
        match self {
            Part::Survey => Survey::take(&runtime)?,
            Part::Touch => runtime.touch().map_err(Error::msg)?,
            Part::Compile => {
                let target: String = fs::read_to_string(TARGET).context(TARGET)?;
                fs::write(CODE, runtime.compile(&target).map_err(Error::msg)?)?
            }
            Part::Kernels => {
                let wrong: Vec<String> = runtime.run(fs::read(CODE).context(CODE)?.leak()).map_err(Error::msg)?;
                if !wrong.is_empty() {
                    hiptracer_collect::say(format_args!("these are wrong: {}", wrong.join(", ")));
                    return Ok(WRONG);
                }
            }
        }
        Ok(0)
    }
}
