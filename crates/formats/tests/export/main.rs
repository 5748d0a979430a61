//! Captures, rocpd and CSV as they are written; the files of rocprofv3, rpd and HIPTracer as they are read; and cuts.

mod capture;
mod common;
mod csv_folder;
mod cut;
mod damage;
mod folders;
mod hiptracer;
mod jobs;
mod kineto;
mod rocpd;
mod rocprof;
mod rocprof_files;
mod rocprof_samples;
mod rocprofv3;
mod rpd;
mod samples;
mod viewer_files;
