//! CPU time and memory, as Linux accounts for them.

use std::fs::read_to_string;

use anyhow::{Context, Result};

fn seconds<'a>(ticks: impl Iterator<Item = &'a str>) -> Result<f64> {
    let ticks = ticks.map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// User and system time.
pub fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = read_to_string(format!("/proc/{pid}/stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("no name in stat")?;
    seconds(after_name.split_whitespace().skip(11).take(2))
}

/// Of all processes, which shows whether anything else was running.
pub fn machine_cpu_seconds() -> Result<f64> {
    seconds(read_to_string("/proc/stat")?.split_whitespace().skip(1).take(3))
}

/// The most that was ever resident, the pages of the binary included.
pub fn peak_mib(pid: u32) -> Result<f64> {
    let status = read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).context("the process has ended")?;
    Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
}
