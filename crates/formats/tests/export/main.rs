//! Captures, rocpd and CSV as they are written; the databases and files of rocprofv3, rpd and HIPTracer as they are read.

mod capture;
mod common;
