//! `manylane devices`.

use manylane::{Cuda, Error};
use serde_json::{Value, json};

use crate::failure::Result;
use crate::report::Report;
use crate::session::Session;

/// One backend, as JSON and as a line for people.
struct Entry(Value, String);

pub fn run(session: &Session) -> Result<Report> {
    let cpu = session.runner().cpu()?;
    let (threads, simd, memory) = (cpu.threads(), cpu.simd(), host_memory());
    let mut entries = vec![Entry(
        json!({"backend": "cpu", "usable": true, "threads": threads, "simd": simd.to_string(), "memory_bytes": memory}),
        format!("{threads} threads, {simd}{}", memory.map_or(String::new(), |bytes| format!(", {}", gibibytes(bytes)))),
    )];
    match Cuda::count() {
        Ok(count) => entries.extend((0..count).map(|ordinal| gpu(ordinal).unwrap_or_else(unusable))),
        Err(error) => entries.push(unusable(error)),
    }

    let mut table = vec![["backend", "usable", "details"].map(String::from).to_vec()];
    table.extend(entries.iter().map(|Entry(json, details)| {
        let usable = if json["usable"] == true { "yes" } else { "no" };
        vec![json["backend"].as_str().unwrap_or_default().to_owned(), usable.to_owned(), details.clone()]
    }));
    let devices: Vec<_> = entries.into_iter().map(|Entry(json, _)| json).collect();
    Ok(Report::new().table(table).field("version", env!("CARGO_PKG_VERSION")).json("devices", devices))
}

fn gpu(ordinal: usize) -> manylane::Result<Entry> {
    let cuda = Cuda::new(ordinal)?;
    let (info, free) = (cuda.info(), cuda.free_memory()?);
    let (name, capability, driver, nvrtc) = (&info.name, info.capability, info.driver, info.nvrtc);
    Ok(Entry(
        json!({
            "backend": "cuda", "usable": true, "ordinal": ordinal, "name": name,
            "compute_capability": capability.to_string(), "driver": driver.to_string(), "nvrtc": nvrtc.to_string(),
            "nvrtc_file": info.nvrtc_file.display().to_string(), "kernel_target": info.kernel_target,
            "memory_bytes": info.memory, "free_bytes": free,
        }),
        format!(
            "{name}, compute capability {capability}, {} of {} free, driver for CUDA {driver}, NVRTC {nvrtc} ({}) for {}",
            gibibytes(free),
            gibibytes(info.memory),
            info.nvrtc_file.display(),
            info.kernel_target,
        ),
    ))
}

fn unusable(error: Error) -> Entry {
    let reason = if let Error::Unavailable { reason, .. } = error { reason } else { error.to_string() };
    Entry(json!({"backend": "cuda", "usable": false, "reason": reason}), reason)
}

fn gibibytes(bytes: usize) -> String {
    format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
}

/// The machine's memory, where the system has `/proc`.
fn host_memory() -> Option<usize> {
    let info = std::fs::read_to_string("/proc/meminfo").ok()?;
    let total = info.lines().find_map(|line| line.strip_prefix("MemTotal:"))?;
    Some(total.trim().strip_suffix(" kB")?.parse::<usize>().ok()? * 1024)
}
